"""One history, played through `berth run` and through the core in memory, ends in the same placements."""

from collections import Counter
from functools import partial

import pytest

from scheduler.core.decisions import Placement
from tests.core.offline import OfflineCluster, drain
from tests.gangs.support import X_K8S, definition, with_args
from tests.harness.api import scheduled_condition
from tests.harness.waiting import eventually
from tests.oracle.histories import PRIORITIES, TEAMS, History

# No backoff ends during a run, so the order of retries does not depend on the machine's speed.
CONFIG = with_args("Coscheduling", holdAfterSeconds=0) | {
    "podInitialBackoffSeconds": 3600,
    "podMaxBackoffSeconds": 3600,
}


class Both:
    """Makes each change on the API server and in memory, and waits until the daemon has done the same."""

    def __init__(self, cluster):
        self.live, self.offline = cluster, OfflineCluster(CONFIG)
        self.history, self.is_running = None, False
        self.seen, self.victims = Counter(), []
        self._reasons = {}

    def apply(self, manifest):
        # The reply, because a second request might find the pod bound already.
        self.offline.apply(self.live.create(manifest))
        self._compare(newcomer=manifest["metadata"]["name"])

    def delete(self, manifest):
        # Even with no grace period the watch first shows a pod terminating, and the daemon may act on that.
        if self.live.get(manifest)["spec"].get("nodeName"):
            self.offline.apply(self.live.terminate(manifest))
            self._compare()
        self.offline.delete(self.live.delete(manifest))
        self._compare()

    def _compare(self, newcomer=None):
        """Only at rest, since the daemon may pass through any other state between two looks."""
        while victims := self._decide_offline():
            for victim in victims:  # The watch shows them terminating, and that may wake other pods.
                self.offline.apply(eventually(partial(self._terminating, victim), interval=0.01))
        cache = self.offline.cache
        expected = {
            pod.name: (pod.node_name, cache.is_leaving(pod))
            if pod.node_name
            else (cache.nominated_node(pod), _settled(self._reasons[pod.name], pod.name == newcomer))
            for pod in cache.pods
        }

        def is_the_same():
            assert {
                pod["metadata"]["name"]: _state(pod, newcomer) for pod in self.live.list("Pod")
            } == expected
            return True

        if self.is_running:
            eventually(is_the_same, interval=0.01)

    def _terminating(self, victim):
        pod = self.live.pod(victim.name, victim.namespace)
        assert "deletionTimestamp" in pod["metadata"], f"the daemon has not evicted {victim.key}"
        return pod

    def _decide_offline(self):
        """Returns the victims."""
        pods, victims = self.history.world.pods, []
        for outcome in drain(self.offline):
            if isinstance(outcome, Placement):
                pods[outcome.pod.name].node = outcome.node.name
                self.seen["members" if pods[outcome.pod.name].gang else "pods"] += 1
            else:
                self._reasons[outcome.pod.name] = outcome.reason
                victims += [victim for victim in outcome.victims if not victim.terminating]
        self.victims += [pods[victim.name] for victim in victims]
        self.seen["victims"] += len(victims)
        return victims


def _state(pod, newcomer):
    if node := pod["spec"].get("nodeName"):
        return node, "deletionTimestamp" in pod["metadata"]
    reason = _settled(scheduled_condition(pod).get("reason"), pod["metadata"]["name"] == newcomer)
    return pod["status"].get("nominatedNodeName", ""), reason


def _settled(reason, is_new):
    """A pod that lacks both room and quota names what it lacked when it was last tried.

    For a pod that has waited, that depends on whether the daemon retried it before or after the next change.
    """
    return "room or quota" if not is_new and reason in ("Unschedulable", "QuotaExceeded") else reason


@pytest.mark.parametrize("seed", [1, 2, 5])
def test_the_daemon_and_the_core_in_memory_place_alike(cluster, berth, seed):
    classes = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    cluster.create(
        definition(X_K8S, "PodGroup"),
        definition(X_K8S, "ElasticQuota"),
        *({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": team}} for team in TEAMS),
        *({**classes, "metadata": {"name": name}, "value": value} for value, name in PRIORITIES.items()),
    )
    both = Both(cluster)
    both.history = history = History(seed, both, claims=False)
    history.begin()
    berth(CONFIG)
    both.is_running = True
    for _ in range(40):
        history.dice.choice([history.submit, history.submit, history.lose_pod, history.end_job])()
        while both.victims:
            if (victim := both.victims.pop()).name in history.world.pods:  # Its job may have ended meanwhile.
                history.remove(victim)
    assert min(both.seen[kind] for kind in ("pods", "members", "victims")) > 0, both.seen
