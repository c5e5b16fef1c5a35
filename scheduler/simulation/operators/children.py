"""Adding the objects that an operator creates for a workload."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec

from scheduler.config.errors import FieldError, FieldPath
from scheduler.framework import PODS
from scheduler.model.resource import Resource
from scheduler.simulation.objects import Entry, Manifest, Objects, blank, dig, owned_by
from scheduler.simulation.rollouts.templates import departs, differ
from scheduler.simulation.schemas import REQUIRED, conform
from scheduler.simulation.workloads import MAX_BYTES, MAX_PODS

_TIMES = ("berth.scheduler/submit", "berth.scheduler/duration", "berth.scheduler/end")


class Children:
    def __init__(self, objects: Objects) -> None:
        self.objects = objects
        self._count = self._bytes = 0

    def allow(self, workload: Entry, count: int) -> None:
        """Before they are made. Raises `InputError`."""
        self._count += count
        self._bytes += count * len(msgspec.json.encode(workload.spec))
        if self._count > MAX_PODS or self._bytes > MAX_BYTES:
            limit = f"{MAX_PODS:,} objects" if self._count > MAX_PODS else f"{MAX_BYTES:,} bytes"
            raise workload.origin.error(f"with {workload}, workloads expand past the limit of {limit}")

    def warn_of_kept_pods(self, workload: Entry) -> None:
        warning = (
            f"{workload} exists already, and what its operator does about changed pods is not simulated. "
            "To place its pods anew, give it another name."
        )
        if warning not in self.objects.warnings:
            self.objects.warn(warning)

    def add(self, kind: Resource[Any], name: str, owner: Entry, template: Manifest) -> Entry:
        """From the metadata and spec of a template, unless there is an object of that name already."""
        if existing := self.objects.get(kind, name, owner.namespace):
            is_only_evidence = kind == PODS and existing.stored and not (owner.stored or owner.before)
            if is_only_evidence and departs(existing, template):
                self.warn_of_kept_pods(owner)
            return existing
        # A replay gives pods the times of the workload whose origin they share.
        origin = owner.origin if kind == PODS else replace(owner.origin)
        times = {key: text for key, text in dig(owner.metadata, "annotations").items() if key in _TIMES}
        manifest = blank(
            kind,
            name,
            owner.namespace,
            labels=dict(dig(template, "metadata", "labels")),
            annotations=times | dig(template, "metadata", "annotations"),
            ownerReferences=owned_by(owner),
        )
        self.objects.put(child := Entry(manifest | {"spec": dig(template, "spec")}, origin))
        return child


def labelled(template: Manifest, labels: Manifest, annotations: Manifest | None = None) -> Manifest:
    metadata = {
        "labels": dig(template, "metadata", "labels") | labels,
        "annotations": dig(template, "metadata", "annotations") | (annotations or {}),
    }
    return {"metadata": metadata, "spec": dig(template, "spec")}


def required(workload: Entry, template: Manifest | None, role: str) -> Manifest:
    """A pod template. Raises `InputError`."""
    if not (template and isinstance(template.get("spec"), dict) and template["spec"].get("containers")):
        raise workload.origin.error(f'{workload}: "{role}" needs a pod template with containers')
    return template


def check_templates(workload: Entry) -> None:
    """Null fields go, as in the API server, and templates are checked as pods are. Raises `InputError`."""
    for path, template, kind in list(_templates(workload.manifest, ())):
        try:
            conform(template, kind, workload.origin.document, stored=workload.stored)
        except FieldError as error:
            raise workload.origin.error(error.cause, (*path, *error.path)) from None


def has_changed_pods(workload: Entry) -> bool:
    """Whether a pod template differs from that of the dump under it. Raises `InputError`."""
    dump = Entry(workload.before or {}, workload.origin, stored=True)
    check_templates(dump)
    old, new = (
        {
            path: dig(template, "spec", "template") if kind == "Job" else template
            for path, template, kind in _templates(each.manifest, ())
            if kind in ("Job", "Pod")
        }
        for each in (dump, workload)
    )
    return any(differ(old[path], new[path]) for path in old.keys() & new.keys())


def _templates(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Manifest, str]]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _templates(item, (*path, index))
    elif isinstance(value, dict):
        spec = value.get("spec")
        if path[-3:-2] == ("replicatedJobs",) and path[-1] == "template":
            yield path, value, "Job"
        elif path[-2:-1] == ("volumeClaimTemplates",):
            yield path, value, "PersistentVolumeClaim"
        elif path[-1:] in (("resourcesPerNode",), ("autoscalerOptions",)):
            yield path, value, "ResourceRequirements" if path[-1] == "resourcesPerNode" else "Container"
        elif path and isinstance(spec, dict) and "containers" in spec:
            yield path, value, "Pod"
        elif path != ("metadata",):
            for key, inner in list(value.items()):
                if inner is None:
                    del value[key]
                yield from _templates(inner, (*path, key))


def keep_exclusive(pod: Entry, label: str, topology_key: str, *, is_leader: bool, **scope: Any) -> None:
    """Pods that share the label's value get a domain to themselves.

    In a cluster the followers are given their leader's domain as a node selector, once it has a node.
    """

    def term(*expressions: Manifest) -> Manifest:
        return {
            "topologyKey": topology_key,
            "labelSelector": {"matchExpressions": list(expressions)},
            **scope,
        }

    affinity, own = pod.own()["spec"].setdefault("affinity", {}), [pod.metadata["labels"][label]]
    together = term({"key": label, "operator": "In", "values": own})
    affinity.setdefault("podAffinity", {}).setdefault(REQUIRED, []).append(together)
    if is_leader:
        apart = term({"key": label, "operator": "Exists"}, {"key": label, "operator": "NotIn", "values": own})
        affinity.setdefault("podAntiAffinity", {}).setdefault(REQUIRED, []).append(apart)
