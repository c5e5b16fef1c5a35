"""Generated placement rules: node affinity, pod affinity, spread constraints, taints and tolerations."""

from tests.parity.dice import (
    EFFECTS,
    HOSTNAME,
    KEYED_LABELS,
    NAMESPACE_LABELS,
    NAMESPACES,
    NODE_LABELS,
    POD_LABELS,
    TAINT_KEYS,
    TAINT_VALUES,
    TOPOLOGY_KEYS,
)

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def taints(dice):
    return [
        {"key": key, "value": dice.choice(TAINT_VALUES), "effect": dice.choice([*EFFECTS, EFFECTS[1]])}
        for key in dice.some(TAINT_KEYS, 3)
    ]


def toleration(dice):
    effect = dice.fields(effect=(0.5, lambda: dice.choice(EFFECTS)))
    if dice.chance(0.15):
        return {"operator": "Exists", **effect}
    key = dice.choice([*TAINT_KEYS, "node.kubernetes.io/unschedulable"])
    if dice.chance(0.5):
        return {"key": key, "operator": "Exists", **effect}
    operator = dice.fields(operator=(0.5, lambda: "Equal"))
    return {"key": key, "value": dice.choice(TAINT_VALUES), **operator, **effect}


def node_affinity(dice, node_names, *, required=0.6, odd_terms=True):
    """`odd_terms` lets required terms be empty or unparsable, which a pod's may be and a profile's not."""

    def expression(bounds):
        if dice.chance(0.25):
            return {"key": "gen", "operator": dice.choice(["Gt", "Lt"]), "values": [dice.choice(bounds)]}
        return dice.requirement({**NODE_LABELS, HOSTNAME: node_names})

    def by_name():
        operator = dice.choice(["In", "In", "In", "NotIn"])
        return {"key": "metadata.name", "operator": operator, "values": [dice.choice([*node_names, "gone"])]}

    def term(odd):
        if odd and dice.chance(0.05):
            return {}
        bounds = ["1", "2", "9", "10", *(["1.5"] if odd else [])]
        fields = dice.fields(matchFields=(0.25, lambda: dice.several(by_name, dice.choice([1, 1, 2]))))
        if not fields or dice.chance(0.3):
            fields["matchExpressions"] = dice.several(lambda: expression(bounds), 2)
        return fields

    def preference():
        return {"weight": dice.randint(1, 100), "preference": term(odd=False)}

    return dice.fields(
        **{
            REQUIRED: (required, lambda: {"nodeSelectorTerms": dice.several(lambda: term(odd_terms), 3)}),
            PREFERRED: (0.7, lambda: dice.several(preference, 4)),
        }
    )


def pod_affinity(dice, *, placed):
    """The value of podAffinity or of podAntiAffinity."""

    def namespace_selector():
        selector = dice.selector(NAMESPACE_LABELS)
        operators = {each["operator"] for each in selector.get("matchExpressions", [])}
        if not placed and operators and "matchLabels" not in selector and not operators & {"In", "Exists"}:
            # kube-scheduler lets an incoming pod's purely negative selector match every namespace.
            selector["matchExpressions"].append({"key": "team", "operator": "Exists"})
        return selector

    def term():
        fields = dice.fields(
            labelSelector=(0.96, lambda: dice.selector(POD_LABELS)),
            namespaces=(0.25, lambda: dice.some(NAMESPACES, 2)),
            namespaceSelector=(0.3, namespace_selector),
        )
        if "labelSelector" in fields:
            fields |= dice.fields(
                matchLabelKeys=(0.15, lambda: ["rev"]), mismatchLabelKeys=(0.1, lambda: ["tenant"])
            )
        return {"topologyKey": dice.choice([HOSTNAME, *TOPOLOGY_KEYS]), **fields}

    def preference():
        return {"weight": dice.randint(1, 100), "podAffinityTerm": term()}

    return dice.fields(
        **{
            REQUIRED: (0.4, lambda: dice.several(term, dice.choice([1, 2]))),
            PREFERRED: (0.7, lambda: dice.several(preference, 3)),
        }
    )


def spread_constraints(dice, *, defaults=False):
    """A pod's constraints, or with `defaults` a profile's, which have no selector."""

    def constraint(key, action):
        def policy():
            return dice.choice(["Honor", "Ignore"])

        fields = dice.fields(nodeAffinityPolicy=(0.4, policy), nodeTaintsPolicy=(0.4, policy))
        if action == "DoNotSchedule" and dice.chance(0.3):
            fields["minDomains"] = dice.randint(1, 6)
        if not defaults and dice.chance(0.96):
            fields["labelSelector"] = dice.selector(POD_LABELS)
            fields |= dice.fields(matchLabelKeys=(0.25, lambda: dice.some(KEYED_LABELS, 2)))
        return {
            "maxSkew": dice.choice([1, 1, 2, 5]),
            "topologyKey": key,
            "whenUnsatisfiable": action,
            **fields,
        }

    kinds = [(key, action) for key in TOPOLOGY_KEYS for action in ("DoNotSchedule", "ScheduleAnyway")]
    return [constraint(*kind) for kind in dice.some(kinds, 3)]
