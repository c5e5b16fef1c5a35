"""The pods that workloads' controllers would create, beside those that the input already has."""

import hashlib
import itertools
from collections.abc import Iterator
from typing import Any

import msgspec

from scheduler.framework import PODS, Node
from scheduler.gangs.jobs import Job
from scheduler.gangs.native import NATIVE_POD_GROUPS
from scheduler.gangs.podgroups import (
    GROUP_LABEL,
    POD_GROUPS,
)
from scheduler.model.selecting import REPLICA_SETS, STATEFUL_SETS
from scheduler.model.taints import untolerated
from scheduler.simulation.claims import claim_from
from scheduler.simulation.kinds import DAEMON_SETS, DEPLOYMENTS, JOBS, WORKLOADS
from scheduler.simulation.objects import Entry, Manifest, Objects, blank, controller_of, dig, owned_by
from scheduler.simulation.schemas import REQUIRED

MAX_PODS = 200_000
MAX_BYTES = 2**29

_HASH = "pod-template-hash"
_INDEX = "batch.kubernetes.io/job-completion-index"
_DAEMONS_TOLERATE = {
    "not-ready": "NoExecute",
    "unreachable": "NoExecute",
    "disk-pressure": "NoSchedule",
    "memory-pressure": "NoSchedule",
    "pid-pressure": "NoSchedule",
    "unschedulable": "NoSchedule",
}


class Expansion:
    def __init__(self, objects: Objects, nodes: list[Node], *, every_wave: bool) -> None:
        """With `every_wave`, a Job gets a pod for each of its completions, and not only the first few."""
        self._every_wave = every_wave
        self._objects = objects
        self._nodes = nodes
        self._pods = self._bytes = 0
        self._owned: dict[tuple[str, str, str], list[Entry]] = {}
        for entry in (*objects.of(REPLICA_SETS), *objects.of(PODS)):
            for kind, name in self._controllers(entry):
                self._owned.setdefault((kind, entry.namespace, name), []).append(entry)

    def run(self) -> None:
        expanders = {
            DAEMON_SETS.kind: self._daemon_set,
            DEPLOYMENTS.kind: self._deployment,
            JOBS.kind: self._job,
            STATEFUL_SETS.kind: self._stateful_set,
        }
        for workload in [each for kind in WORKLOADS for each in self._objects.of(kind)]:
            if "deletionTimestamp" in workload.metadata:
                continue
            if dig(workload.spec, "template", "spec"):
                expanders.get(workload.manifest["kind"], self._replica_set)(workload)
            elif workload.manifest["kind"] != REPLICA_SETS.kind:
                raise workload.origin.error("required", ("spec", "template", "spec"))

    def _controllers(self, entry: Entry) -> Iterator[tuple[str, str]]:
        """A pod of a Deployment counts for it too, even if the input lacks the ReplicaSet between them."""
        kind, name = controller_of(entry)
        yield kind, name
        if kind == REPLICA_SETS.kind:
            if replica_set := self._objects.get(REPLICA_SETS, name, entry.namespace):
                yield controller_of(replica_set)
            elif revision := dig(entry.metadata, "labels").get(_HASH):
                yield DEPLOYMENTS.kind, name.removesuffix(f"-{revision}")

    def _owned_by(self, workload: Entry, kind: str = "Pod") -> list[Entry]:
        owned = self._owned.get((workload.manifest["kind"], workload.namespace, workload.name), ())
        return [each for each in owned if each.manifest["kind"] == kind]

    def _active(self, workload: Entry) -> list[Entry]:
        return [
            pod
            for pod in self._owned_by(workload)
            if dig(pod.manifest, "status").get("phase") not in ("Succeeded", "Failed")
            if "deletionTimestamp" not in pod.metadata
        ]

    def _missing(self, workload: Entry, wanted: int) -> int:
        return self._allow(workload, max(0, wanted - len(self._active(workload))))

    def _allow(self, workload: Entry, count: int) -> int:
        self._pods += count
        self._bytes += count * len(msgspec.json.encode(workload.spec))
        if self._pods > MAX_PODS or self._bytes > MAX_BYTES:
            limit = f"{MAX_PODS:,} pods" if self._pods > MAX_PODS else f"{MAX_BYTES:,} bytes"
            cause = f"with the {count:,} pods of {workload}, workloads expand past the limit of {limit}"
            raise workload.origin.error(cause)
        return count

    def _free_names(self, workload: Entry, stem: str = "") -> Iterator[str]:
        names = (f"{stem or workload.name}-{number}" for number in itertools.count())
        return (name for name in names if not self._objects.get(PODS, name, workload.namespace))

    def _add(self, owner: Entry, name: str, labels: Manifest, annotations: Manifest, **spec: Any) -> None:
        template = owner.spec["template"]
        pod = blank(
            PODS,
            name,
            owner.namespace,
            labels=dig(template, "metadata", "labels") | labels,
            annotations=dig(template, "metadata", "annotations") | annotations,
            ownerReferences=owned_by(owner),
        )
        self._objects.put(Entry(pod | {"spec": template["spec"] | spec}, owner.origin))

    def _replica_set(self, workload: Entry) -> None:
        kind, name = controller_of(workload)
        if kind == DEPLOYMENTS.kind and self._objects.get(DEPLOYMENTS, name, workload.namespace):
            return
        missing = self._missing(workload, workload.spec.get("replicas", 1))
        for name in itertools.islice(self._free_names(workload), missing):
            self._add(workload, name, {}, {})

    def _deployment(self, workload: Entry) -> None:
        if not (missing := self._missing(workload, workload.spec.get("replicas", 1))):
            return
        existing = self._owned_by(workload, REPLICA_SETS.kind)
        current = max(existing, key=lambda each: each.spec.get("replicas", 1), default=None)
        revision = hashlib.sha256(workload.name.encode()).hexdigest()[:10]
        if current is None:
            selector = dig(workload.spec, "selector")
            selector = selector | {"matchLabels": dig(selector, "matchLabels") | {_HASH: revision}}
            manifest = blank(REPLICA_SETS, f"{workload.name}-{revision}", workload.namespace)
            current = Entry(manifest | {"spec": {"selector": selector}}, workload.origin)
            self._objects.put(current)
        labels = {_HASH: dig(current.spec, "selector", "matchLabels").get(_HASH, revision)}
        owner = Entry(current.manifest | {"spec": workload.spec}, workload.origin)
        for name in itertools.islice(self._free_names(workload), missing):
            self._add(owner, name, labels, {})

    def _stateful_set(self, workload: Entry) -> None:
        first, replicas = dig(workload.spec, "ordinals").get("start", 0), workload.spec.get("replicas", 1)
        self._allow(workload, max(0, replicas - len(self._owned_by(workload))))
        revision = dig(workload.manifest, "status").get("updateRevision", workload.name)
        for ordinal in range(first, first + replicas):
            name = f"{workload.name}-{ordinal}"
            if self._objects.get(PODS, name, workload.namespace):
                continue
            volumes = {
                each.get("name"): each for each in workload.spec["template"]["spec"].get("volumes", ())
            }
            for template in workload.spec.get("volumeClaimTemplates", ()):
                volume = dig(template, "metadata").get("name", "")
                claim_from(template, f"{volume}-{name}", workload, self._objects, owned=False)
                volumes[volume] = {"name": volume, "persistentVolumeClaim": {"claimName": f"{volume}-{name}"}}
            labels = {
                "statefulset.kubernetes.io/pod-name": name,
                "apps.kubernetes.io/pod-index": str(ordinal),
                "controller-revision-hash": str(revision),
            }
            self._add(workload, name, labels, {}, volumes=list(volumes.values()))

    def _job(self, workload: Entry) -> None:
        spec = workload.spec
        try:
            job = Job.of(workload.manifest)
        except ValueError as error:
            raise workload.origin.error(f"{workload}: {error}") from None
        if job.is_over:
            return
        labels: Manifest = {}
        for prefix in () if spec.get("manualSelector") else ("", "batch.kubernetes.io/"):
            labels |= {
                f"{prefix}job-name": workload.name,
                f"{prefix}controller-uid": workload.metadata["uid"],
            }
        if job.is_gang:
            labels[GROUP_LABEL] = workload.name
            self._form_gang(workload, job)
        joining = self._native_group(workload, job)
        if spec.get("suspend"):
            return
        taken = {
            dig(pod.metadata, "labels").get(_INDEX)
            for pod in self._owned_by(workload)
            if dig(pod.manifest, "status").get("phase") != "Failed"
        }
        indexes = (str(index) for index in itertools.count() if str(index) not in taken)
        wanted = job.left_to_run if self._every_wave and job.wanted_at_once else job.wanted_at_once
        for name in itertools.islice(self._free_names(workload), self._missing(workload, wanted)):
            index = {_INDEX: next(indexes)} if spec.get("completionMode") == "Indexed" else {}
            self._add(workload, name, labels | index, index, **joining)

    def _form_gang(self, job: Entry, rules: Job) -> None:
        """As berth's controller does. Members that have succeeded count for as long as they exist."""
        members = self._owned_by(job)
        for pod in members:
            pod.metadata["labels"] = {GROUP_LABEL: job.name} | dig(pod.metadata, "labels")
        succeeded = sum(dig(pod.manifest, "status").get("phase") == "Succeeded" for pod in members)
        size = rules.min_member(succeeded)
        if not self._objects.get(POD_GROUPS, job.name, job.namespace):
            group = blank(POD_GROUPS, job.name, job.namespace, annotations=rules.metadata.topology)
            self._objects.put(Entry(group | {"spec": {"minMember": size}}, job.origin))

    def _native_group(self, job: Entry, rules: Job) -> Manifest:
        """What the Job controller adds to the pods' spec, if it makes a PodGroup for them."""
        if "schedulingGroup" in job.spec["template"]["spec"]:
            return {}
        if joined := next((pod for pod in self._owned_by(job) if "schedulingGroup" in pod.spec), None):
            return {"schedulingGroup": joined.spec["schedulingGroup"]}
        if not (scheduling := job.spec.get("scheduling")):
            return {}
        policy = scheduling.get("schedulingPolicy", {"basic": {}})
        if "gang" in policy:
            policy = policy | {"gang": {"minCount": max(rules.spec.parallelism, 1)} | policy["gang"]}
        name = job.name
        while any(self._objects.get(kind, name, job.namespace) for kind in NATIVE_POD_GROUPS):
            name += "-job"
        group = blank(NATIVE_POD_GROUPS[0], name, job.namespace)
        self._objects.put(Entry(group | {"spec": scheduling | {"schedulingPolicy": policy}}, job.origin))
        return {"schedulingGroup": {"podGroupName": name}}

    def _daemon_set(self, workload: Entry) -> None:
        spec = workload.spec["template"]["spec"]
        outages = _DAEMONS_TOLERATE | (
            {"network-unavailable": "NoSchedule"} if spec.get("hostNetwork") else {}
        )
        tolerations = spec.get("tolerations", []) + [
            {"key": f"node.kubernetes.io/{name}", "operator": "Exists", "effect": effect}
            for name, effect in outages.items()
        ]
        model = PODS.decode(
            msgspec.json.encode(blank(PODS, "") | {"spec": spec | {"tolerations": tolerations}})
        )
        if model.unreadable:
            raise workload.origin.error(model.unreadable, ("spec", "template"))
        served = {daemon_node(pod) for pod in self._active(workload)}
        required = model.node_affinity.required
        nodes = [
            node.name
            for node in self._nodes
            if node.name not in served and model.node_name in ("", node.name)
            if model.node_selector.matches(node.labels) and not untolerated(node.taints, model.tolerations)
            if required is None or required.matches(node.name, node.labels)
        ]
        self._allow(workload, len(nodes))
        for node in nodes:
            name = f"{workload.name}-{node}"
            if self._objects.get(PODS, name, workload.namespace):
                name = next(self._free_names(workload, name))
            term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
            pinned = dig(spec, "affinity", "nodeAffinity") | {REQUIRED: {"nodeSelectorTerms": [term]}}
            affinity = dig(spec, "affinity") | {"nodeAffinity": pinned}
            self._add(workload, name, {}, {}, tolerations=tolerations, affinity=affinity)


def daemon_node(pod: Entry) -> str:
    terms = dig(pod.spec, "affinity", "nodeAffinity", REQUIRED).get("nodeSelectorTerms", ())
    pinned = (
        name for term in terms for each in term.get("matchFields", ()) for name in each.get("values", ())
    )
    return str(pod.spec.get("nodeName") or next(pinned, ""))
