"""Nodes that another scheduler fills too."""

import pytest

from tests.faults.support import BINDING, QUICK_RETRIES, add_nodes, add_pods, load, logged
from tests.harness.objects import pod
from tests.harness.waiting import eventually

CHANGES = {
    "Insufficient cpu": lambda cluster: add_pods(cluster, 1, "foreign", nodeName="n0"),
    "were unschedulable": lambda cluster: cluster.patch({"node": "n0"}, {"spec": {"unschedulable": True}}),
    "was deleted": lambda cluster: cluster.delete({"node": "n0"}),
}


@pytest.mark.parametrize("reason", CHANGES)
def test_the_node_is_checked_again_before_each_send(cluster, berth, relay, reason):
    add_nodes(cluster, 1, cpu=1)
    scheduler = berth(QUICK_RETRIES, kubeconfig=relay.kubeconfig())
    throttling = relay.respond(429, "POST", f"/p0{BINDING}", retry_after=1)
    add_pods(cluster, 1)
    eventually(lambda: throttling.hits)
    CHANGES[reason](cluster)
    assert reason in logged(scheduler, "not scheduled", pod="default/p0")[0]["message"]

    throttling.remove()
    cluster.create({"node": "n1", "cpu": 1})
    assert eventually(lambda: cluster.node_of("p0")) == "n1"


def test_a_kubelets_rejection_is_counted_and_its_node_is_a_last_resort(cluster, berth):
    cluster.create({"node": "roomy", "cpu": 64}, {"node": "small", "cpu": 1})
    scheduler = berth()
    cluster.create(pod("rejected", requests={"cpu": 1}))
    assert eventually(lambda: cluster.node_of("rejected")) == "roomy"
    verdict = {"status": {"phase": "Failed", "reason": "OutOfcpu"}}
    cluster.patch({"pod": "rejected"}, verdict, subresource="status")
    eventually(lambda: scheduler.metric("berth_kubelet_rejections_total", reason="OutOfcpu") == 1)

    add_pods(cluster, 2)
    eventually(lambda: load(cluster).total() == 3)
    assert load(cluster) == {"small": 1, "roomy": 2}
