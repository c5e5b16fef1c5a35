"""Says which objects of the kinds that berth does not read may make pods."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from scheduler.config.errors import show
from scheduler.simulation.objects import Entry, Objects, some

# A custom resource that has one of these, at any depth, most likely describes something that runs.
_SIGNS_OF_PODS = frozenset(
    {
        "chart",
        "chartRef",
        "container",
        "containers",
        "image",
        "instances",
        "jobTargetRef",
        "nodeSets",
        "pipelineRef",
        "podTemplate",
        "predictor",
        "repoURL",
        "replicas",
        "sourceRef",
        "taskRef",
        "workflowTemplateRef",
    }
)
_WORKLOAD_ENDINGS = ("Job", "Cluster", "Deployment", "Application", "Workflow", "Run")
_SCALERS = ("HorizontalPodAutoscaler", "ScaledObject")
_ONLY_TEMPLATES = ("ControllerRevision", "CustomResourceDefinition", "PodTemplate")
_GROUPS_WITHOUT_PODS = (
    "cert-manager.io",
    "external-secrets.io",
    "kyverno.io",
    "networking.istio.io",
    "security.istio.io",
    "telemetry.istio.io",
    "traefik.io",
)
# Not every group under k8s.io is Kubernetes' own: the Spark operator's is sparkoperator.k8s.io.
_BUILT_IN_GROUP = re.compile(
    r"[^.]*|(.+\.)?(admissionregistration|api(extensions|registration|server)|auth(entication|orization)"
    r"|certificates|coordination|discovery|events|networking|node|resource|scheduling|storage(migration)?)"
    r"\.k8s\.io"
)
_KINDS_WITHOUT_PODS = ("PodGroup", "PodMonitor", "PrometheusRule", "SealedSecret", "ServiceMonitor")


def report_unread(unread: Sequence[Entry], objects: Objects) -> None:
    """An object that owns another of the input has made its pods already."""
    likely: dict[str, list[Entry]] = {}
    unknown: set[str] = set()
    quotas: list[str] = []
    owners: set[str] | None = None
    for entry in unread:
        api_version, kind = entry.manifest["apiVersion"], entry.kind
        if _is_misspelt_list(entry):
            objects.warn(
                f"Passed over the {show(kind)} at {entry.origin.place()}, with all that it holds. "
                "A list has the kind List, and its objects under items."
            )
        elif kind == "Kustomization" and api_version.startswith("kustomize.config."):
            objects.warn(
                f"Passed over the Kustomization at {entry.origin.place()}, with its patches and bases. "
                "Give berth the output of kubectl kustomize."
            )
        elif kind == "ResourceQuota":
            quotas.append(str(_metadata(entry).get("name", "with no name")))
        elif kind in _SCALERS:
            unknown.add(kind)
        elif not _never_makes_pods(entry):
            if uid := _metadata(entry).get("uid"):
                owners = set(_owner_uids(objects)) if owners is None else owners
                if str(uid) in owners:
                    continue
            if kind.endswith(_WORKLOAD_ENDINGS) or _has_signs_of_pods(entry.manifest):
                likely.setdefault(f"{api_version} {kind}", []).append(entry)
            else:
                unknown.add(kind)
    for kind, entries in sorted(likely.items()):
        names = sorted(str(_metadata(each).get("name", "with no name")) for each in entries)
        objects.warn(
            f"Passed over {kind} {some(names)}. berth does not know this kind, "
            "so any pods that it makes are NOT in this answer."
        )
    if quotas:
        objects.notes.append(
            f"ResourceQuotas are not applied, and may refuse new pods: {some(sorted(set(quotas)))}."
        )
    if unknown:
        objects.notes.append(
            f"Passed over objects of other kinds that may add pods: {some(sorted(unknown))}."
        )


def _is_misspelt_list(entry: Entry) -> bool:
    manifest = entry.manifest
    lists = (value for value in manifest.values() if isinstance(value, list))
    holds_objects = any(isinstance(item, dict) and "metadata" in item for each in lists for item in each)
    return holds_objects or manifest["kind"].casefold() == "list"


def _never_makes_pods(entry: Entry) -> bool:
    group, kind = entry.manifest["apiVersion"].rpartition("/")[0], entry.kind
    if kind in _ONLY_TEMPLATES or kind in _KINDS_WITHOUT_PODS or group.endswith(_GROUPS_WITHOUT_PODS):
        return True
    is_built_in = bool(_BUILT_IN_GROUP.fullmatch(group))
    return is_built_in and not _has_signs_of_pods(entry.manifest.get("spec"), frozenset({"containers"}))


def _has_signs_of_pods(value: Any, signs: frozenset[str] = _SIGNS_OF_PODS) -> bool:
    if isinstance(value, dict):
        inner = [each for key, each in value.items() if key != "metadata"]
        return not signs.isdisjoint(value) or _has_signs_of_pods(inner, signs)
    return isinstance(value, list) and any(_has_signs_of_pods(each, signs) for each in value)


def _metadata(entry: Entry) -> dict[str, Any]:
    """Nothing has checked the shape of these objects."""
    metadata = entry.manifest.get("metadata")
    return metadata if isinstance(metadata, dict) else {}


def _owner_uids(objects: Objects) -> Iterator[str]:
    return (owner.get("uid", "") for entry in objects for owner in entry.metadata.get("ownerReferences", ()))
