"""Pods that berth sees before their Job. With no garbage collector, a pod may name an absent Job."""

from tests.harness.waiting import eventually


def test_a_pod_waits_for_its_job_but_not_for_ever(cluster, berth):
    berth()
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "gone", "uid": "1", "controller": True}
    cluster.create({"node": "a"}, {"pod": "orphan", "metadata": {"ownerReferences": [owner]}})

    eventually(lambda: cluster.node_of("orphan") == "a")

    waited = 'waiting to learn whether Job "default/gone" is a gang'
    eventually(lambda: any(waited in event["note"] for event in cluster.events("orphan")))
