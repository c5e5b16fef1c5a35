"""What the API server does to a pod or a PodGroup that it is asked to create."""

from collections.abc import Iterator

import msgspec

from scheduler.framework import PODS
from scheduler.model.quantity import NANO, parse_nanos
from scheduler.simulation.kinds import LIMIT_RANGES, PRIORITY_CLASSES, RUNTIME_CLASSES
from scheduler.simulation.objects import Entry, Manifest, Objects, dig
from scheduler.simulation.schemas import PREFERRED, REQUIRED, fraction_problem

_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_TOLERATED_FOR_A_WHILE = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_MILLI = NANO // 1000


class Admission:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        defaults = [each for each in objects.of(PRIORITY_CLASSES) if each.manifest.get("globalDefault")]
        self._default_class = min(defaults, key=lambda each: each.manifest.get("value", 0), default=None)
        self._limits: dict[str, list[Manifest]] = {}
        for limit_range in objects.of(LIMIT_RANGES):
            limits = [each for each in limit_range.spec.get("limits", ()) if each.get("type") == "Container"]
            self._limits.setdefault(limit_range.namespace, []).extend(limits)

    def admit(self, pod: Entry) -> None:
        """Sets the pod's `refusal` if it would be turned away. A pod that has a node is taken as a fact."""
        if pod.stored and pod.node_name and pod.field("spec", "priority") is not None:
            return
        spec = pod.own().setdefault("spec", {})
        containers = [*spec.get("initContainers", ()), *spec.get("containers", ())]
        for container in containers:
            _default_container(container, host_network=spec.get("hostNetwork", False))
        _default_pod_requests(spec)
        refusals = [self._set_priority(spec, stored=pod.stored)]
        if not pod.stored:  # Classes and limits may have changed since it was admitted.
            refusals += [_limit(each, self._limits.get(pod.namespace, [])) for each in containers]
            refusals.append(self._apply_runtime_class(spec))
            _tolerate_outages(spec)
            _merge_label_keys(spec, dig(pod.metadata, "labels"))
        if not spec.get("nodeName"):
            pod.refusal = next(filter(None, refusals), "")

    def admit_group(self, group: Entry) -> None:
        """A native PodGroup gets its class's priority. Only some releases give one to a group without."""
        if not group.spec.get("priorityClassName") or "priority" in group.spec:
            return
        if refusal := self._set_priority(group.own()["spec"], stored=False):
            raise group.origin.error(f"{group}: {refusal}")

    def _set_priority(self, spec: Manifest, *, stored: bool) -> str:
        if "priority" in spec and stored:
            return ""
        name = spec.get("priorityClassName", "")
        found = self._objects.get(PRIORITY_CLASSES, name) if name else self._default_class
        if name and not found and name not in _SYSTEM_PRIORITIES and "priority" not in spec:
            return f'PriorityClass "{name}" is not in the input'
        known = found.manifest if found else {"value": _SYSTEM_PRIORITIES.get(name, 0)}
        spec.setdefault("priority", known.get("value", 0))
        spec.setdefault("preemptionPolicy", known.get("preemptionPolicy", "PreemptLowerPriority"))
        if found:
            spec["priorityClassName"] = found.name
        return ""

    def _apply_runtime_class(self, spec: Manifest) -> str:
        if not (name := spec.get("runtimeClassName")):
            return ""
        found = self._objects.get(RUNTIME_CLASSES, name)
        if found is None:
            return f'RuntimeClass "{name}" is not in the input'
        if overhead := dig(found.manifest, "overhead", "podFixed"):
            spec["overhead"] = overhead
        scheduling = dig(found.manifest, "scheduling")
        for key, value in dig(scheduling, "nodeSelector").items():
            if spec.setdefault("nodeSelector", {}).setdefault(key, value) != value:
                return f'its nodeSelector conflicts with {key}={value} of RuntimeClass "{name}"'
        own = spec.setdefault("tolerations", [])
        own += [each for each in scheduling.get("tolerations", ()) if each not in own]
        return ""


def _default_container(container: Manifest, *, host_network: bool) -> None:
    resources = container.setdefault("resources", {})
    if requests := dig(resources, "limits") | dig(resources, "requests"):
        resources["requests"] = {name: _to_milli(amount) for name, amount in requests.items()}
    for port in container.get("ports", ()) if host_network else ():
        port["hostPort"] = port.get("hostPort") or port.get("containerPort", 0)


def _to_milli(quantity: str) -> str:
    millis, rest = divmod(parse_nanos(quantity), _MILLI)
    return f"{millis + 1}m" if rest else quantity


def _default_pod_requests(spec: Manifest) -> None:
    """With pod-level limits, a missing request is what the containers ask for, or else the limit."""
    if not (limits := dig(spec, "resources", "limits")):
        return
    containers = {key: spec.get(key) for key in ("containers", "initContainers")}
    totals = PODS.decode(msgspec.json.encode({"metadata": {"name": ""}, "spec": containers})).requests
    summed = {
        name: f"{totals[name]}{unit}" for name, unit in (("cpu", "m"), ("memory", "")) if name in totals
    }
    spec["resources"]["requests"] = limits | summed | dig(spec, "resources", "requests")


def _limit(container: Manifest, ranges: list[Manifest]) -> str:
    resources = container["resources"]
    for each in ranges:
        ceiling = dig(each, "max") | dig(each, "default")
        for side, defaults in (
            ("limits", ceiling),
            ("requests", dig(each, "min") | ceiling | dig(each, "defaultRequest")),
        ):
            if defaults:
                resources[side] = defaults | dig(resources, side)
    requests, limits = dig(resources, "requests"), dig(resources, "limits")
    for name, quantity in (*requests.items(), *limits.items()) if ranges else ():
        if problem := fraction_problem(name, quantity):
            return f'for {name} of container "{container.get("name", "")}", {problem}'
    orders = [("request", requests, "limit", limits)]
    for each in ranges:
        orders.append(("LimitRange's minimum", dig(each, "min"), "request", requests))
        orders.append(("limit", limits, "LimitRange's maximum", dig(each, "max")))
    for low_name, low, high_name, high in orders:
        for name in sorted(low.keys() & high.keys()):
            if parse_nanos(_to_milli(low[name])) > parse_nanos(_to_milli(high[name])):
                return (
                    f'for {name} of container "{container.get("name", "")}", the {low_name} '
                    f"({low[name]}) is above the {high_name} ({high[name]})"
                )
    return ""


def _tolerate_outages(spec: Manifest) -> None:
    own = spec.setdefault("tolerations", [])
    for key in _TOLERATED_FOR_A_WHILE:
        if not any(
            each.get("key", "") in ("", key) and each.get("effect", "") in ("", "NoExecute") for each in own
        ):
            own.append({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300})


def _merge_label_keys(spec: Manifest, labels: Manifest) -> None:
    for term in _selecting_terms(spec):
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
            for key in term.get(field, ()):
                if key in labels and "labelSelector" in term:
                    requirement = {"key": key, "operator": operator, "values": [labels[key]]}
                    term["labelSelector"].setdefault("matchExpressions", []).append(requirement)


def _selecting_terms(spec: Manifest) -> Iterator[Manifest]:
    yield from spec.get("topologySpreadConstraints", ())
    for side in ("podAffinity", "podAntiAffinity"):
        terms = dig(spec, "affinity", side)
        yield from terms.get(REQUIRED, ())
        yield from (dig(each, "podAffinityTerm") for each in terms.get(PREFERRED, ()))
