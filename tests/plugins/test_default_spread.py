import pytest

from tests.core.offline import offline
from tests.harness.objects import node, pod


@pytest.mark.parametrize(
    ("api_version", "kind", "selector", "score_of_a"),
    [
        ("v1", "ReplicationController", {"app": "other"}, 132),
        ("apps/v1", "ReplicaSet", {"matchLabels": {"app": "other"}}, 200),
    ],
)
def test_a_replication_controllers_labels_replace_a_services_and_a_replica_sets_add_to_them(
    api_version, kind, selector, score_of_a
):
    metadata = {"name": "owner", "namespace": "default"}
    scheduler = offline(
        node("a"),
        node("b"),
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"selector": {"app": "web"}}},
        {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": {"selector": selector}},
        pod("resident", labels={"app": "other"}, nodeName="a"),
    )
    owner = {"apiVersion": api_version, "kind": kind, "name": "owner", "controller": True}
    scores = scheduler.evaluate(pod("p", labels={"app": "web"}, metadata={"ownerReferences": [owner]})).scores
    assert (scores["a"]["PodTopologySpread"], scores["b"]["PodTopologySpread"]) == (score_of_a, 200)
