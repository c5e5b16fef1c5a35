"""Generated profiles: which plugins run, in what order, with what weights and args."""

from tests.parity import rules
from tests.parity.dice import EXTENDED, HUGEPAGES

# NodeResourcesFit is never disabled: with no score plugin, kube-scheduler stops at the first node that fits.
SCORERS = [
    "TaintToleration",
    "NodeAffinity",
    "PodTopologySpread",
    "InterPodAffinity",
    "NodeResourcesBalancedAllocation",
    "ImageLocality",
]
# Nor is NodePorts, so that no two pods come to share a host port.
FILTERS = ["NodeUnschedulable", "TaintToleration", "NodeAffinity", "PodTopologySpread", "InterPodAffinity"]


def profile(dice, name, node_names):
    def resources(heaviest):
        names = dice.some(["cpu", "memory", "ephemeral-storage", HUGEPAGES, *EXTENDED], 4)
        names += [name for name in ("cpu", "memory") if name not in names and dice.chance(0.7)]
        return [{"name": name, "weight": dice.randint(1, heaviest)} for name in names]

    def strategy():
        kind = dice.choice(["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"])
        fields = {"type": kind, **dice.fields(resources=(0.7, lambda: resources(9)))}
        if kind == "RequestedToCapacityRatio":
            points = sorted(dice.some(range(101), 4))
            shape = [{"utilization": point, "score": dice.randint(0, 10)} for point in points]
            fields["requestedToCapacityRatio"] = {"shape": shape}
        return fields

    def default_constraints():
        constraints = rules.spread_constraints(dice, defaults=True) if dice.chance(0.85) else []
        return {"defaultingType": "List", "defaultConstraints": constraints}

    def fit():
        return dice.fields(
            scoringStrategy=(0.9, strategy),
            ignoredResources=(0.3, lambda: dice.some(["cpu", *EXTENDED], 2)),
            ignoredResourceGroups=(0.2, lambda: [dice.choice(["example.com", "vendor.io"])]),
        )

    def inter_pod():
        return dice.fields(
            hardPodAffinityWeight=(0.7, lambda: dice.choice([0, 1, 7, 100])),
            ignorePreferredTermsOfExistingPods=(0.5, lambda: True),
        )

    def added():
        return {"addedAffinity": rules.node_affinity(dice, node_names, required=0.4, odd_terms=False)}

    args = dice.fields(
        NodeResourcesFit=(0.9, fit),
        NodeResourcesBalancedAllocation=(0.5, lambda: {"resources": resources(1)}),
        InterPodAffinity=(0.5, inter_pod),
        PodTopologySpread=(0.5, default_constraints),
        NodeAffinity=(0.3, added),
    )
    plugin_config = [{"name": plugin, "args": value} for plugin, value in args.items()]
    return {"schedulerName": name, "plugins": _plugins(dice), "pluginConfig": plugin_config}


def _plugins(dice):
    def weighted(names):
        return [{"name": name, **dice.fields(weight=(0.85, lambda: dice.randint(0, 9)))} for name in names]

    def named(names):
        return [{"name": name} for name in names]

    def point(choices, enable):
        return dice.fields(
            enabled=(0.7, lambda: enable(dice.some([*choices, "NodeResourcesFit"], 3))),
            disabled=(0.3, lambda: named(dice.some(choices, 2))),
        )

    plugins = dice.fields(
        multiPoint=(0.5, lambda: point(SCORERS, weighted)),
        score=(0.5, lambda: point(SCORERS, weighted)),
        filter=(0.3, lambda: point(FILTERS, named)),
    )
    # A Filter or Score whose PreFilter or PreScore is off fails in kube-scheduler.
    off = [each["name"] for each in plugins.get("multiPoint", {}).get("disabled", [])]
    for entries in plugins.values():
        entries["enabled"] = [each for each in entries.get("enabled", []) if each["name"] not in off]
    return plugins
