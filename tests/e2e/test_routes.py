"""Each route of a node and of a hub refuses whom it should, and lets the others reach it."""

import pytest

import wire
from harness import ALICE
from test_privacy import ask, by_proxy, private

# The status for: a stranger on loopback, a login through the proxy, a user on the socket, and root
# there. The site is private. None is whatever the handler says to such an empty request.
ANYONE = (None, None, None, None)
READER = (401, None, None, None)
ADMIN = (401, 403, 403, None)
KNOWN = (401, 403, None, None)
SOCKET = (403, 403, None, None)
OWNER = (403, 403, 403, None)

SHARED = [
    ("GET", ANYONE, "/ /index.html /page.css /metrics health"),
    ("GET", READER, "status summary queue leases jobs jobs/1 job/1 report history events"),
    ("GET", READER, "policy/log arrays/1"),
    ("GET", ADMIN, "policy/replay policy/digest"),
    ("POST", KNOWN, "policy/snooze"),
    ("POST", OWNER, "forget"),
]
OF_NODE = [
    ("POST", SOCKET, "begin end lease extend release condor/prepare condor/exit"),
    ("POST", OWNER, "gpu/withdraw gpu/restore gpu/detach gpu/attach condor/poll"),
    ("POST", (403, 403, 403, 403), "pull"),  # none of them has a MUNGE credential
]


@pytest.mark.parametrize("role", ["node", "hub"])
def test_each_route_refuses_whom_it_should(site, uids, folder, role):
    server = (site.node(1, private(folder))[1].ready() if role == "node" else
              site.hub(nodes=[], config=private(folder)))
    tcp = wire.tcp_address(server)
    callers = [(tcp, [], 0), (tcp, by_proxy(ALICE), 0), (server.socket, [], uids[0]),
               (server.socket, [], 0)]
    for method, wanted, paths in SHARED + (OF_NODE if role == "node" else []):
        body, other = ({}, None) if method == "POST" else (None, {})
        for path in paths.split():
            answers = [ask(address, path, headers, uid, body) for address, headers, uid in callers]
            assert tuple(status if status in (401, 403, 405) or "no route" in text else None
                         for status, text in answers) == wanted, (path, answers)
            status, text = ask(server.socket, path, body=other)
            assert status == 405 and "takes " + method in text, path

    absent = "/nothing /api/v1/ statuses policy/ gpu/reset condor/other post-digests".split()
    for path in absent + [path for row in OF_NODE if role == "hub" for path in row[2].split()]:
        for body in None, {}:
            status, text = ask(server.socket, path, body=body)
            assert status == 404 and "no route" in text, path
