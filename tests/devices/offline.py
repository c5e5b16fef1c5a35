"""berth without a cluster, with the steps of a decision in the test's hands."""

import math

from scheduler.clock import VirtualClock
from scheduler.core.decisions import Placement
from scheduler.core.schedule_one import place
from scheduler.framework.budget import Budget
from scheduler.model.device_claims import to_allocation
from scheduler.plugins.devices.limits import StepLimit
from scheduler.runtime.cycle import SchedulingCycle
from tests.core.offline import OfflineCluster
from tests.harness import objects


def steps(most=math.inf):
    return StepLimit(Budget(VirtualClock()), most)


def with_args(**args):
    return {"profiles": [{"pluginConfig": [{"name": "DynamicResources", "args": args}]}]}


class Offline(OfflineCluster):
    def add(self, *forms):
        for form in forms:
            self.apply(objects.manifest(form))
        return self

    def outcome(self, pod):
        """The feasible nodes, or the message of the refusal or the error."""
        evaluation = self.evaluate(pod)
        return sorted(evaluation.feasible) or evaluation.message

    @property
    def spent(self):
        """The steps of the latest decision."""
        return self.scheduler.shared.budget.spent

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
        return SchedulingCycle(self.frameworks[stored.scheduler_name], stored)

    def reserve(self, pod, node_name):
        """Assume and Reserve, as for a member of a gang. Returns the Placement."""
        attempt = self.attempt(pod)
        (node,) = attempt.feasible([node_name])
        return place(attempt, node)

    def assumed(self, claim_name):
        """The `status.allocation` that PreBind would write, or None."""
        plugin = next(iter(self.frameworks.values())).plugins["DynamicResources"]
        assumption = plugin._assume_cache.assumption(plugin._pod_claims._claims.get(claim_name, "default"))
        return assumption and assumption.document

    def devices_of(self, claim_name):
        return [result["device"] for result in self.assumed(claim_name)["devices"]["results"]]

    def has_conflict(self, claim_name):
        """Whether PreBind would find that the assumed allocation no longer fits."""
        plugin = next(iter(self.frameworks.values())).plugins["DynamicResources"]
        return plugin._tracker.has_conflict(to_allocation(self.assumed(claim_name)))
