"""Changes to a pod or to what it refers to, each of which lifts one constraint."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from scheduler.explanation.labels import AbsentLabel, node_terms
from scheduler.framework import Node
from scheduler.model import declared_features
from scheduler.model.quantity import parse_amounts
from scheduler.model.resource import Object, Resource
from scheduler.model.selectors import WireNodeSelectorTerm
from scheduler.model.taints import Taint
from scheduler.simulation.objects import Manifest, dig
from scheduler.simulation.schemas import REQUIRED


@dataclass(frozen=True)
class Edit:
    subject: str
    """Edits with one subject differ only in degree."""
    text: str = field(compare=False)
    apply: Callable[[Manifest], object] = field(default=lambda pod: None, compare=False)
    """Changes the pod's manifest in place."""
    objects: tuple[tuple[Resource[Any], Object], ...] = field(default=(), compare=False)
    """Changed versions of other objects."""
    without_plugin: str = ""
    only_on: Callable[[Node], bool] = field(default=lambda node: True, compare=False)
    is_correction: bool = False
    """It mends a likely slip, and gives nothing up."""


def on_spec(text: str, apply: Callable[[Manifest], object], subject: str = "") -> Edit:
    return Edit(subject or text, text, lambda pod: apply(pod["spec"]))


def on_metadata(text: str, key: str, entries: Manifest) -> Edit:
    return Edit(text, text, lambda pod: pod["metadata"].update({key: dig(pod, "metadata", key) | entries}))


def on_objects(text: str, resource: Resource[Any], changed: Iterable[Object]) -> Edit:
    return Edit(text, text, objects=tuple((resource, each) for each in changed))


def outrank(priority: int) -> Edit:
    text = f"have a priority above {priority}, that of the pod for which the room is reserved"
    return on_spec(text, lambda spec: spec.update(priority=priority + 1))


def ungate(gates: tuple[str, ...]) -> Edit:
    text = f"remove the scheduling gate{'s' if len(gates) > 1 else ''} {', '.join(gates)}"
    return on_spec(text, lambda spec: spec.pop("schedulingGates"))


def tolerate(taint: Taint) -> Edit:
    toleration = {"key": taint.key, "value": taint.value, "effect": taint.effect}
    return on_spec(f"tolerate {taint}", lambda spec: spec.setdefault("tolerations", []).append(toleration))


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
    return on_spec(text, apply)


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
    text = f"ask for {quantity} {resource} or less" if amount > 0 else f"ask for no {resource}"
    return on_spec(text, lambda spec: _set_request(spec, resource, quantity), resource)


def wait_for(resource: str, amount: int) -> Edit:
    """It is tried by leaving the request out, on the nodes that have that much in all."""
    edit = on_spec(
        f"wait for {amount} {resource} to come free", lambda spec: _set_request(spec, resource, "0")
    )
    return replace(edit, only_on=lambda node: node.allocatable.get(resource, 0) >= amount)


def rename_resource(written: str, meant: str) -> Edit:
    def apply(spec: Manifest) -> None:
        for amounts in _amounts(spec):
            if written in amounts:
                amounts[meant] = amounts.pop(written)

    return replace(on_spec(f"ask for {meant} in place of {written}", apply), is_correction=True)


def _set_request(spec: Manifest, resource: str, quantity: str) -> None:
    for amounts in _amounts(spec):
        amounts.pop(resource, None)
    resources = [*_containers(spec), spec][0].setdefault("resources", {})
    resources["requests"] = dig(resources, "requests") | {resource: quantity}


def _amounts(spec: Manifest) -> list[Manifest]:
    return [
        dig(each, "resources", side) for each in (spec, *_containers(spec)) for side in ("requests", "limits")
    ]


def spell_amount(resource: str, amount: int) -> str:
    """As a quantity. Bytes are rounded down to whole mebibytes."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount >= 2**20 and (resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")):
        mebibytes = amount >> 20
        return f"{mebibytes}Mi" if mebibytes % 1024 else f"{mebibytes >> 10}Gi"
    return str(amount)


def unselect(
    spec: Manifest, node: Node, absent: Mapping[tuple[str, tuple[str, ...]], AbsentLabel]
) -> list[Edit]:
    """Drop what the node lacks of the nodeSelector, and of the affinity term that it comes nearest to.

    A label that no node has is corrected instead, if this node has the nearest one.
    """

    def corrected(key: str, values: Iterable[str], drop: Edit) -> Edit:
        label = absent.get((key, tuple(values)))
        if not (label and label.nearest and node.labels.get(label.nearest[0]) == label.nearest[1]):
            return drop
        meant = dict([label.nearest])

        def apply(pod: Manifest) -> None:
            drop.apply(pod)
            pod["spec"]["nodeSelector"] = dig(pod, "spec", "nodeSelector") | meant

        text = f"select {'='.join(label.nearest)} in place of {key}={'|'.join(label.values)}"
        return Edit(text, text, apply, is_correction=True)

    edits = [
        corrected(key, [value], _drop_selector(key, value))
        for key, value in dig(spec, "nodeSelector").items()
        if node.labels.get(key) != value
    ]
    unmet = [
        [
            corrected(
                requirement["key"], requirement.get("values", ()), _drop_requirement(index, part, requirement)
            )
            for part in ("matchExpressions", "matchFields")
            for requirement in term.get(part, ())
            if not msgspec.convert({part: [requirement]}, WireNodeSelectorTerm)
            .to_term()
            .matches(node.name, node.labels)
        ]
        for index, term in enumerate(node_terms(spec))
    ]
    return edits + min(unmet, key=len, default=[])


def _drop_selector(key: str, value: str) -> Edit:
    return on_spec(f"drop the nodeSelector {key}={value}", lambda spec: spec["nodeSelector"].pop(key))


def _drop_requirement(index: int, part: str, requirement: Manifest) -> Edit:
    def apply(spec: Manifest) -> None:
        for term in node_terms(spec)[index : index + 1]:
            term[part] = [each for each in term[part] if each != requirement]
            if not any(term.values()):  # An empty term would match no node.
                del spec["affinity"]["nodeAffinity"][REQUIRED]

    values = f" ({', '.join(requirement['values'])})" if requirement.get("values") else ""
    return on_spec(f"drop the node affinity {requirement['key']} {requirement['operator']}{values}", apply)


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

    return on_spec(f"give up hostPort {number}", apply)


def _soften_spread(key: str) -> Edit:
    def apply(spec: Manifest) -> None:
        for each in spec["topologySpreadConstraints"]:
            if each["topologyKey"] == key:
                each["whenUnsatisfiable"] = "ScheduleAnyway"

    return on_spec(f"make the spread over {key} ScheduleAnyway", apply)


def _drop_pod_terms(spec: Manifest) -> Iterator[Edit]:
    def drop(side: str, key: str) -> Edit:
        def apply(spec: Manifest) -> None:
            terms = spec["affinity"][side]
            terms[REQUIRED] = [term for term in terms[REQUIRED] if term["topologyKey"] != key]

        return on_spec(f"drop the required {side} over {key}", apply)

    for side in ("podAffinity", "podAntiAffinity"):
        for key in sorted({term["topologyKey"] for term in dig(spec, "affinity", side).get(REQUIRED, ())}):
            yield drop(side, key)


def _containers(spec: Manifest) -> list[Manifest]:
    return [*spec.get("containers", ()), *spec.get("initContainers", ())]
