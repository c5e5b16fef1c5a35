"""berth without a cluster, with the steps of a decision in the test's hands."""

from scheduler.core.decisions import Placement, place
from scheduler.framework.status_error import StatusError
from scheduler.runtime.cycle import SchedulingCycle
from scheduler.simulation.memory import MemoryCluster
from tests.harness import objects


class Offline(MemoryCluster):
    def add(self, *forms):
        for form in forms:
            self.apply(objects.manifest(form))
        return self

    def outcome(self, pod):
        """The feasible nodes, or the message of the refusal or the error."""
        try:
            evaluation = self.evaluate(pod)
        except StatusError as failure:
            return str(failure)
        return sorted(evaluation.feasible) or evaluation.message

    def drain(self):
        """Decide on every queued pod once. Returns each one's node, or else its message."""
        outcomes = {}
        for _ in list(self.queue):
            for each in self.step():
                outcomes[each.pod.name] = each.node.name if isinstance(each, Placement) else each.message
        return outcomes

    def attempt(self, pod):
        self.apply(pod)
        stored = self.cache.pods.get(pod["metadata"]["name"], "default")
        return SchedulingCycle(self.engine.profiles[stored.scheduler_name], self.cache, stored)

    def reserve(self, pod, node_name):
        """Assume and Reserve, as for a member of a gang. Returns the Placement."""
        attempt = self.attempt(pod)
        (node,) = attempt.feasible([node_name])
        return place(attempt, self.cache, node)

    def assumed(self, claim_name):
        """The `status.allocation` that PreBind would write, or None."""
        plugin = next(iter(self.engine.profiles.values())).plugins["DynamicResources"]
        assumption = plugin._ledger.assumption(plugin._claims.get(claim_name, "default"))
        return assumption and assumption.document

    def devices_of(self, claim_name):
        return [result["device"] for result in self.assumed(claim_name)["devices"]["results"]]
