"""The summary, the queue and the filters of status, on a node."""

import pytest

import wire
from harness import ALICE, BOB, wait_for

pytestmark = pytest.mark.xdist_group("summary")


def test_the_user_who_holds_gpus_idle_comes_first_beside_the_one_who_waits(leasing, uids):
    sim, daemon, lessees = leasing(3, "[verdict]\nidle_after = 1s\n")
    daemon.ready()
    daemon.begin("7", "0,1", user=ALICE)
    daemon.begin("8", "2", sim.load("util=100,for=forever", gpu=2).pid, user="root")

    def get(target):
        status, answer = wire.request(daemon.socket, "/api/v1/" + target)
        assert status == 200, answer
        return answer

    assert get("queue")["users"] == []
    lessees.queue("--gpus", 2, uid=uids[1])
    row, = wait_for(lambda: get("queue")["users"], "a request to wait")
    assert (row["user"], row["jobs"], row["gpus"], row["blocked_jobs"]) == (BOB, 1, 2, 0)
    assert row["since"] == get("leases")["waiting"][0]["since"]

    wait_for(lambda: get("summary")["gpus"]["idle"] == 2, "two GPUs to be idle")
    summary = get("summary")
    assert (summary["role"], summary["name"], summary["private"]) == ("node", "n1", False)
    assert summary["gpus"] == summary["nodes"][0]["gpus"] == {
        "total": 3, "free": 0, "held": 3, "outsider": 0, "failed": 0, "stale": 0, "idle": 2,
        "wasteful": 0}
    assert [(user["user"], user["jobs"], user["gpus"], user["idle_gpus"], user["waiting_gpus"])
            for user in summary["users"]] == [
        (ALICE, 1, 2, 2, 0), ("root", 1, 1, 0, 0), (BOB, 0, 0, 0, 2)]
    assert summary["users"][0]["longest_idle_seconds"] >= 1
    assert summary["users"][2]["longest_idle_seconds"] is None

    def indices(query):
        return [gpu["index"] for gpu in get("status?" + query)["gpus"]]

    assert indices("user=" + ALICE) == [0, 1]
    assert indices("node=n%5B1-4%5D&user=root") == [2]
    assert indices("node=n2") == indices("user=" + BOB) == []
    for target, cause in [("status?nodes=n1", "unknown parameter"),
                          ("status?node=n%5B1-", "without its ]"),
                          ("status?node=n%5B1-99999%5D", "limit of 10000"),
                          ("summary?user=x", "no parameters")]:
        status, answer = wire.request(daemon.socket, "/api/v1/" + target)
        assert status == 400 and cause in answer["error"]
