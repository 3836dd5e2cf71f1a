"""A real Prometheus scrapes gputally, and runs every query that is shipped."""

import json
import re
from contextlib import closing

import pytest

import parts
import wire
from harness import ALICE, Job, wait_for
from lessees import Lessees
from scraping import Prometheus, fetch, lint, samples

pytestmark = pytest.mark.xdist_group("prometheus")

HOSTILE = '=a"} 1 \\ <b>'


def shipped_queries():
    """Those of the dashboard's panels and variables, and of the manual."""
    dashboard = json.loads((parts.REPO / "packaging/grafana/gputally.json").read_text())
    found = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for variable in dashboard["templating"]["list"][1:]:
        found.append("count by ({1}) ({0})".format(
            *re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()))
    found += re.findall(r"```promql\n(.*)\n```",
                        (parts.REPO / "docs/admins/metrics.md").read_text())
    return [re.sub(r"\$__(rate_interval|range)", "1m", query).replace("$node", ".*")
            for query in found]


def test_every_shipped_query_finds_data_and_a_lost_node_raises_an_alert(site, folder):
    config = "[verdict]\nidle_after = 1s\n"
    sim, daemon = site.node(2, config)
    _, doomed = site.node(1)
    hub = site.hub(config=config)
    daemon.ready().begin(HOSTILE, "0")
    Job(daemon, sim, "busy", "util=80,mem=1G,for=forever", gpus="1")
    hub.wait_for_node(doomed)
    doomed.kill()
    targets = {"gputally": wire.tcp_address(daemon), "gputally-hub": wire.tcp_address(hub)}
    # Each has one panel that the other lacks.
    left = {query.replace("$job", job) for query in shipped_queries()
            for job, lacks in (("gputally", "_hub_"), ("gputally-hub", "_driver_"))
            if lacks not in query}
    with Prometheus(folder, targets) as prometheus, closing(Lessees(sim, daemon)) as lessees:
        def all_have_data():
            left.difference_update([query for query in left if prometheus.query(query)])
            return not left

        lessees.queue("--gpus", 2)
        try:
            wait_for(all_have_data, interval=1)
        finally:
            print("without data:", left)
        held = [series["metric"] for series in prometheus.query('gputally_job_holds{gpu="0"}')]
        assert [(labels["job_id"], labels["user"]) for labels in held] == [(HOSTILE, ALICE)] * 2
        alert, = wait_for(lambda: prometheus.query("ALERTS{node='n2'}"), "an alert")
        assert alert["metric"]["alertname"] == "GputallyNodeStale"
        rules = [rule for group in prometheus.get("rules")["groups"] for rule in group["rules"]]
        assert rules and {rule["health"] for rule in rules} == {"ok"}
    text = fetch(hub.socket)
    lint(text)
    assert samples(text, "gpu_state", node="n2", state="stale") == [1]
    assert samples(text, "gpu_memory_used_bytes", node="n2") == []
