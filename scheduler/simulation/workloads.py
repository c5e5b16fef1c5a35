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
from scheduler.simulation.claims import claim_from
from scheduler.simulation.daemon_sets import DaemonTemplate, daemon_node
from scheduler.simulation.departures import created_again
from scheduler.simulation.kinds import ARGO_ROLLOUTS, DAEMON_SETS, DEPLOYMENTS, JOBS, WORKLOADS
from scheduler.simulation.objects import (
    Entry,
    Manifest,
    Objects,
    blank,
    controller_of,
    dig,
    is_active,
    is_ready,
    owned_by,
)
from scheduler.simulation.rollouts.changes import Changes
from scheduler.simulation.rollouts.plans import in_order_of_deletion

MAX_PODS = 200_000
MAX_BYTES = 2**29

_HASHES = {DEPLOYMENTS: "pod-template-hash", ARGO_ROLLOUTS: "rollouts-pod-template-hash"}
_KINDS_WITH_REPLICA_SETS = {kind.kind: kind for kind in _HASHES}
_INDEX = "batch.kubernetes.io/job-completion-index"


class Expansion:
    def __init__(self, objects: Objects, nodes: list[Node], *, every_wave: bool, rollouts: bool) -> None:
        """With `every_wave`, a Job gets a pod for each of its completions, and not only the first few.

        Without `rollouts`, no pod is replaced or scaled away.
        """
        self._changes = Changes(objects, enabled=rollouts)
        self._every_wave = every_wave
        self._objects = objects
        self._nodes = nodes
        self._pods = self._bytes = 0
        self._owned: dict[tuple[str, str, str], list[Entry]] = {}
        has_workloads = any(map(objects.of, (*WORKLOADS, ARGO_ROLLOUTS)))
        for entry in (*objects.of(REPLICA_SETS), *objects.of(PODS)) if has_workloads else ():
            for kind, name in self._controllers(entry):
                self._owned.setdefault((kind, entry.namespace, name), []).append(entry)

    def run(self) -> None:
        expanders = {
            ARGO_ROLLOUTS.kind: self._deployment,
            DAEMON_SETS.kind: self._daemon_set,
            DEPLOYMENTS.kind: self._deployment,
            JOBS.kind: self._job,
            STATEFUL_SETS.kind: self._stateful_set,
        }
        for workload in [each for kind in (*WORKLOADS, ARGO_ROLLOUTS) for each in self._objects.of(kind)]:
            if "deletionTimestamp" in workload.metadata:
                continue
            if workload.manifest["kind"] == ARGO_ROLLOUTS.kind and "workloadRef" in workload.spec:
                self._borrow_template(workload, workload.spec["workloadRef"].get("name", ""))
            if dig(workload.spec, "template", "spec"):
                expanders.get(workload.manifest["kind"], self._replica_set)(workload)
            elif workload.manifest["kind"] != REPLICA_SETS.kind:
                raise workload.origin.error("required", ("spec", "template", "spec"))
        self._changes.finish()
        self._note_other_namespaces()

    def _note_other_namespaces(self) -> None:
        """A manifest that is given without its namespace changes nothing, and adds a second workload."""
        for kind in (DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS):
            workloads = self._objects.of(kind)
            dumped = {each.name: each.namespace for each in workloads if each.stored}
            for each in workloads:
                if not (each.stored or each.before) and each.name in dumped:
                    self._objects.notes.append(
                        f"{each} is taken to be new. To change the one in {dumped[each.name]}, "
                        "give its namespace."
                    )

    def _borrow_template(self, rollout: Entry, name: str) -> None:
        if not (lender := self._objects.get(DEPLOYMENTS, name, rollout.namespace)):
            raise rollout.origin.error(f'the input has no Deployment "{name}"', ("spec", "workloadRef"))
        borrowed = {key: dig(lender.spec, key) for key in ("selector", "template")}
        rollout.manifest = rollout.manifest | {"spec": borrowed | rollout.spec}

    def _controllers(self, entry: Entry) -> Iterator[tuple[str, str]]:
        """A pod of a Deployment counts for it too, even if the input lacks the ReplicaSet between them."""
        kind, name = controller_of(entry)
        yield kind, name
        if kind == REPLICA_SETS.kind:
            if replica_set := self._objects.get(REPLICA_SETS, name, entry.namespace):
                yield controller_of(replica_set)
                return
            for owner, label in _HASHES.items():
                if revision := dig(entry.metadata, "labels").get(label):
                    yield owner.kind, name.removesuffix(f"-{revision}")

    def _owned_by(self, workload: Entry, kind: str = "Pod") -> list[Entry]:
        owned = self._owned.get((workload.manifest["kind"], workload.namespace, workload.name), ())
        return [each for each in owned if each.kind == kind]

    def _active(self, workload: Entry) -> list[Entry]:
        return list(filter(is_active, self._owned_by(workload)))

    def _replicas(self, workload: Entry) -> int:
        """A manifest that leaves them to an autoscaler keeps as many as there are."""
        default = 1 if workload.stored else max(1, sum(pod.stored for pod in self._active(workload)))
        replicas: int = workload.spec.get("replicas", default)
        if not replicas:
            self._note_no_pods(workload, "has 0 replicas")
        return replicas

    def _note_no_pods(self, workload: Entry, why: str) -> None:
        """Only for a manifest that the user gave."""
        if not workload.stored and not controller_of(workload)[0]:
            self._objects.notes.append(f"{workload} {why}, so it makes no pods.")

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

    def _add(self, owner: Entry, name: str, labels: Manifest, annotations: Manifest, **spec: Any) -> Entry:
        template = owner.spec["template"]
        pod = blank(
            PODS,
            name,
            owner.namespace,
            labels=dig(template, "metadata", "labels") | labels,
            annotations=dig(template, "metadata", "annotations") | annotations,
            ownerReferences=owned_by(owner),
        )
        self._objects.put(entry := Entry(pod | {"spec": template["spec"] | spec}, owner.origin))
        return entry

    def _replica_set(self, workload: Entry) -> None:
        kind, name = controller_of(workload)
        if (owner := _KINDS_WITH_REPLICA_SETS.get(kind)) and self._objects.get(
            owner, name, workload.namespace
        ):
            return
        self._changes.scale_down(workload, self._active(workload))
        self._changes.note_if_ignored(workload)
        missing = self._missing(workload, workload.spec.get("replicas", 1))
        for name in itertools.islice(self._free_names(workload), missing):
            self._add(workload, name, {}, {})

    def _deployment(self, workload: Entry) -> None:
        """Or an Argo Rollout."""
        replicas, names = self._replicas(workload), self._free_names(workload)
        pods = self._changes.scale_down(workload, self._active(workload))
        strategy, old, current = self._changes.sort_out(workload, pods, replicas)
        if strategy and workload.before and replicas > dig(workload.before, "spec").get("replicas", 1):
            # The controller scales the old ReplicaSet up before it turns to the new template.
            for name in itertools.islice(names, self._allow(workload, max(0, replicas - len(pods)))):
                copy = created_again(old[0])
                copy["metadata"] |= {"name": name, "uid": f"{PODS.kind}/{workload.namespace}/{name}"}
                old.append(Entry(copy, old[0].origin, old[0].stored))
                self._objects.put(old[-1])
        new = []
        if missing := self._allow(workload, max(0, replicas - len(current))):
            owner, labels = self._current_replica_set(workload, old)
            new = [self._add(owner, name, labels, {}) for name in itertools.islice(names, missing)]
        if strategy:
            self._changes.roll_out(workload, strategy, current, in_order_of_deletion(old), new)

    def _current_replica_set(self, workload: Entry, old: list[Entry]) -> tuple[Entry, Manifest]:
        """With the workload's template, and the label that it gives its pods."""
        label = _HASHES[_KINDS_WITH_REPLICA_SETS[workload.manifest["kind"]]]
        outdated = set(map(controller_of, old))
        existing = [
            each
            for each in self._owned_by(workload, REPLICA_SETS.kind)
            if (REPLICA_SETS.kind, each.name) not in outdated
        ]
        current = max(existing, key=lambda each: each.spec.get("replicas", 1), default=None)
        revision = hashlib.sha256(workload.name.encode()).hexdigest()[:10]
        if current is None:
            selector = dig(workload.spec, "selector")
            selector = selector | {"matchLabels": dig(selector, "matchLabels") | {label: revision}}
            name, owners = f"{workload.name}-{revision}", owned_by(workload)
            manifest = blank(REPLICA_SETS, name, workload.namespace, ownerReferences=owners)
            current = Entry(manifest | {"spec": {"selector": selector}}, workload.origin)
            self._objects.put(current)
        labels = {label: dig(current.spec, "selector", "matchLabels").get(label, revision)}
        return Entry(current.manifest | {"spec": workload.spec}, workload.origin), labels

    def _stateful_set(self, workload: Entry) -> None:
        first, replicas = dig(workload.spec, "ordinals").get("start", 0), self._replicas(workload)
        self._allow(workload, max(0, replicas - len(self._owned_by(workload))))
        ordinals = {f"{workload.name}-{ordinal}": ordinal for ordinal in range(first, first + replicas)}
        pods = self._active(workload)
        self._changes.scale_down(workload, pods, [pod for pod in pods if pod.name not in ordinals])
        partition = first + dig(workload.spec, "updateStrategy", "rollingUpdate").get("partition", 0)
        updatable = [pod for pod in pods if ordinals.get(pod.name, -1) >= partition]
        updatable = self._changes.drop_evicted(workload, updatable)
        strategy, old, current = self._changes.sort_out(workload, updatable, replicas)
        for name, ordinal in ordinals.items():
            if not self._objects.get(PODS, name, workload.namespace):
                current.append(self._stateful_pod(workload, ordinal))
        if strategy:
            old.sort(key=lambda pod: -ordinals[pod.name])
            new = [self._stateful_pod(workload, ordinals[pod.name]) for pod in old]
            for before, after in zip(old, new, strict=True):
                after.replaces, after.metadata["uid"] = before, before.metadata["uid"]  # It keeps its claims.
            self._changes.roll_out(workload, strategy, current, old, new)

    def _stateful_pod(self, workload: Entry, ordinal: int) -> Entry:
        name = f"{workload.name}-{ordinal}"
        volumes = {each.get("name"): each for each in workload.spec["template"]["spec"].get("volumes", ())}
        for template in workload.spec.get("volumeClaimTemplates", ()):
            volume = dig(template, "metadata").get("name", "")
            claim_from(template, f"{volume}-{name}", workload, self._objects, owned=False)
            volumes[volume] = {"name": volume, "persistentVolumeClaim": {"claimName": f"{volume}-{name}"}}
        revision = dig(workload.manifest, "status").get("updateRevision", workload.name)
        labels = {
            "statefulset.kubernetes.io/pod-name": name,
            "apps.kubernetes.io/pod-index": str(ordinal),
            "controller-revision-hash": str(revision),
        }
        return self._add(workload, name, labels, {}, volumes=list(volumes.values()))

    def _job(self, workload: Entry) -> None:
        spec = workload.spec
        try:
            job = Job.of(workload.manifest)
        except ValueError as error:
            raise workload.origin.error(f"{workload}: {error}") from None
        self._changes.note_if_ignored(workload)
        if job.is_over:
            if workload.before and dig(workload.before, "status").get("conditions") == job.status.conditions:
                self._note_no_pods(workload, "has the name of a Job that has finished")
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
            self._note_no_pods(workload, "is suspended")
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
        template, pods = DaemonTemplate(workload), self._active(workload)
        unselected = {node.name for node in self._nodes if not template.selects(node)}
        pods = self._changes.delete(workload, pods, [pod for pod in pods if daemon_node(pod) in unselected])
        eligible = dict.fromkeys(node.name for node in self._nodes if template.starts_on(node))
        if self._nodes and not eligible and not pods:
            self._note_no_pods(workload, "suits no node")
        updatable = [pod for pod in pods if daemon_node(pod) in eligible]
        strategy, old, current = self._changes.sort_out(workload, updatable, len(eligible))
        served = set(map(daemon_node, pods))
        unserved = [node for node in eligible if node not in served]
        self._allow(workload, len(unserved) + len(old))

        def add(node: str) -> Entry:
            name = f"{workload.name}-{node}"
            if self._objects.get(PODS, name, workload.namespace):
                name = next(self._free_names(workload, name))
            return self._add(workload, name, {}, {}, **template.additions(node))

        current += map(add, unserved)
        if strategy:
            old.sort(key=is_ready)
            self._changes.roll_out(workload, strategy, current, old, [add(daemon_node(pod)) for pod in old])
