"""The console on a cluster, where a link and its login pass through different replicas."""

import contextlib

import pytest
from playwright.sync_api import expect

from support.cluster import NODES, Cluster


@pytest.mark.slow
def test_a_worker_is_drained_and_undrained(console):
    # One of its own, whose balancer listens in the browser's network.
    with contextlib.closing(Cluster("--pool", 0)) as cluster:
        cluster.start()
        name = cluster.workers[0].name

        def draining():
            return [node["name"] for node in cluster.api.items(NODES) if node["draining"]]

        page = console.log_in(cluster.api, "/nodes")
        expect(console.row("ready")).to_have_count(2)
        console.answer(f"Drain {name}", "Drain")
        expect(console.row(name)).to_contain_text("drained")
        assert draining() == [name]
        console.screenshot("nodes-cluster")
        page.get_by_role("button", name=f"Undrain {name}").click()
        expect(page.get_by_role("button", name=f"Drain {name}", exact=True)).to_be_visible()
        assert draining() == []
        page.close()
