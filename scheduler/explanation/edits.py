"""Changes to a pod's spec, each of which lifts one constraint."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import msgspec

from scheduler.framework import Node
from scheduler.model import declared_features
from scheduler.model.quantity import parse_amounts
from scheduler.model.selectors import WireNodeSelectorTerm
from scheduler.model.taints import Taint
from scheduler.simulation.objects import Manifest, dig
from scheduler.simulation.schemas import REQUIRED


@dataclass(frozen=True)
class Edit:
    subject: str
    """Edits with one subject differ only in degree."""
    text: str = field(compare=False)
    apply: Callable[[Manifest], object] = field(compare=False)
    """Changes a spec in place."""


def _edit(text: str, apply: Callable[[Manifest], object]) -> Edit:
    return Edit(text, text, apply)


def ungate(gates: tuple[str, ...]) -> Edit:
    text = f"remove the scheduling gate{'s' if len(gates) > 1 else ''} {', '.join(gates)}"
    return _edit(text, lambda spec: spec.pop("schedulingGates"))


def tolerate(taint: Taint) -> Edit:
    toleration = {"key": taint.key, "value": taint.value, "effect": taint.effect}
    return _edit(f"tolerate {taint}", lambda spec: spec.setdefault("tolerations", []).append(toleration))


def do_without(feature: str) -> Edit:
    """Drop what makes the pod need a feature that nodes declare."""
    text, apply = {
        declared_features.RESTART_ALL_CONTAINERS: (
            "drop the RestartAllContainers rules",
            _drop_restart_rules,
        ),
        declared_features.BIND_MOUNT_OPTIONS: ("drop the bindMountOptions", _drop_mount_options),
        declared_features.USER_NAMESPACES_WITH_HOST_NETWORK: ("drop hostUsers: false", _drop_host_users),
    }[feature]
    return _edit(text, apply)


def _drop_restart_rules(spec: Manifest) -> None:
    for each in _containers(spec):
        rules = each.get("restartPolicyRules", ())
        each["restartPolicyRules"] = [rule for rule in rules if rule.get("action") != "RestartAllContainers"]


def _drop_mount_options(spec: Manifest) -> None:
    for each in _containers(spec):
        for mount in each.get("volumeMounts", ()):
            mount.pop("bindMountOptions", None)


def _drop_host_users(spec: Manifest) -> None:
    del spec["hostUsers"]


def shrink(spec: Manifest, resource: str, free: int) -> Edit | None:
    """Ask for no more than is free. None if no pod could be that small."""
    amount = free - parse_amounts(dig(spec, "overhead")).get(resource, 0)
    if amount <= 0 and resource in ("cpu", "memory"):
        return None
    quantity = spell_amount(resource, max(0, amount))

    def apply(spec: Manifest) -> None:
        for holder in (spec, *_containers(spec)):
            for side in ("requests", "limits"):
                dig(holder, "resources", side).pop(resource, None)
        resources = [*_containers(spec), spec][0].setdefault("resources", {})
        resources["requests"] = dig(resources, "requests") | {resource: quantity}

    text = f"ask for {quantity} {resource} or less" if amount > 0 else f"ask for no {resource}"
    return Edit(resource, text, apply)


def spell_amount(resource: str, amount: int) -> str:
    """As a quantity. Bytes are rounded down to whole mebibytes."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount >= 2**20 and (resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")):
        mebibytes = amount >> 20
        return f"{mebibytes}Mi" if mebibytes % 1024 else f"{mebibytes >> 10}Gi"
    return str(amount)


def unselect(spec: Manifest, node: Node) -> list[Edit]:
    """Drop what the node lacks of the nodeSelector, and of the affinity term that it comes nearest to."""
    edits = [
        _drop_selector(key, value)
        for key, value in dig(spec, "nodeSelector").items()
        if node.labels.get(key) != value
    ]
    unmet = [
        [
            _drop_requirement(index, part, requirement)
            for part in ("matchExpressions", "matchFields")
            for requirement in term.get(part, ())
            if not msgspec.convert({part: [requirement]}, WireNodeSelectorTerm)
            .to_term()
            .matches(node.name, node.labels)
        ]
        for index, term in enumerate(_node_terms(spec))
    ]
    return edits + min(unmet, key=len, default=[])


def _drop_selector(key: str, value: str) -> Edit:
    return _edit(f"drop the nodeSelector {key}={value}", lambda spec: spec["nodeSelector"].pop(key))


def _drop_requirement(index: int, part: str, requirement: Manifest) -> Edit:
    def apply(spec: Manifest) -> None:
        for term in _node_terms(spec)[index : index + 1]:
            term[part] = [each for each in term[part] if each != requirement]
            if not any(term.values()):  # An empty term would match no node.
                del spec["affinity"]["nodeAffinity"][REQUIRED]

    values = f" ({', '.join(requirement['values'])})" if requirement.get("values") else ""
    return _edit(f"drop the node affinity {requirement['key']} {requirement['operator']}{values}", apply)


def _node_terms(spec: Manifest) -> list[Manifest]:
    return list(dig(spec, "affinity", "nodeAffinity", REQUIRED).get("nodeSelectorTerms", ()))


def relaxations(spec: Manifest) -> dict[str, list[Edit]]:
    """By plugin, the edits whose effect on a node only the core can tell."""
    ports = {port.get("hostPort") for each in _containers(spec) for port in each.get("ports", ())}
    spread = spec.get("topologySpreadConstraints", ())
    hard = {each["topologyKey"] for each in spread if each["whenUnsatisfiable"] == "DoNotSchedule"}
    return {
        "NodePorts": [_drop_port(port) for port in sorted(filter(None, ports))],
        "PodTopologySpread": [_soften_spread(key) for key in sorted(hard)],
        "InterPodAffinity": list(_drop_pod_terms(spec)),
    }


def _drop_port(number: int) -> Edit:
    def apply(spec: Manifest) -> None:
        for each in _containers(spec):
            each["ports"] = [port for port in each.get("ports", ()) if port.get("hostPort") != number]

    return _edit(f"give up hostPort {number}", apply)


def _soften_spread(key: str) -> Edit:
    def apply(spec: Manifest) -> None:
        for each in spec["topologySpreadConstraints"]:
            if each["topologyKey"] == key:
                each["whenUnsatisfiable"] = "ScheduleAnyway"

    return _edit(f"make the spread over {key} ScheduleAnyway", apply)


def _drop_pod_terms(spec: Manifest) -> Iterator[Edit]:
    def drop(side: str, key: str) -> Edit:
        def apply(spec: Manifest) -> None:
            terms = spec["affinity"][side]
            terms[REQUIRED] = [term for term in terms[REQUIRED] if term["topologyKey"] != key]

        return _edit(f"drop the required {side} over {key}", apply)

    for side in ("podAffinity", "podAntiAffinity"):
        for key in sorted({term["topologyKey"] for term in dig(spec, "affinity", side).get(REQUIRED, ())}):
            yield drop(side, key)


def _containers(spec: Manifest) -> list[Manifest]:
    return [*spec.get("containers", ()), *spec.get("initContainers", ())]
