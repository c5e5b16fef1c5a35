"""Records what kube-scheduler does with generated volumes, in the format of `tests.parity`.

Everything exists before kube-scheduler starts, and no controller runs. A pod with waiting claims therefore
stays in PreBind, where it keeps its node and its volumes. Its step also lists what was `written` for it.
"""

from hack.controlplane import scheduler_config
from scheduler.core.decisions import Placement
from scheduler.plugins.volumes.assume_cache import AssumeCache
from tests.core.offline import OfflineCluster
from tests.harness.cluster import Cluster
from tests.harness.waiting import eventually
from tests.parity import compare, oracle
from tests.parity.dice import HOSTNAME
from tests.parity.world import merged
from tests.volumes import manifests
from tests.volumes.generated import CLASSES, Maker
from tests.volumes.reference import reference

_CONFIG = {
    "podInitialBackoffSeconds": 86400,
    "podMaxBackoffSeconds": 86400,
    "clientConnection": {"qps": 5000, "burst": 5000},
}
_FLAGS = (
    "--feature-gates=SchedulerPopFromBackoffQ=false,StorageCapacityScoring=true",
    "--vmodule=schedule_one=10,binder=4",
)


def recordings(first_seed, decisions, per_world, at_hand=None):
    with reference(at_hand) as shared:
        for seed, done in enumerate(range(0, decisions, per_world), first_seed):
            with shared.lend() as plane:
                recording = _Recorder(Cluster(plane), seed).record(min(per_world, decisions - done))
            yield recording


def disagreements(recording):
    yield from compare.disagreements(recording)
    yield from _other_volumes(recording)


def _other_volumes(recording):
    """Sends each pod to kube-scheduler's node, and compares what Reserve assumes with what was written."""
    scheduler = OfflineCluster(recording["config"])
    for step in recording["steps"]:
        if "apply" in step:
            scheduler.apply(step["apply"])
        elif step["written"]:
            scheduler.apply(merged(step["pod"], {"spec": {"nodeSelector": {HOSTNAME: step["node"]}}}))
            (decision,) = scheduler.step()
            where = recording["seed"], decision.pod.name, "berth"
            if not isinstance(decision, Placement):
                yield compare.Disagreement(*where, "feasible nodes", decision.message)
                return
            assume_cache = scheduler.scheduler.shared.find(AssumeCache)
            for name, theirs in step["written"].items():
                claim = assume_cache.stores.claims.get(name, "default")
                ours = [assume_cache.selected_node(claim)] if assume_cache.selected_node(claim) else []
                ours = ours or [volume.name for volume in assume_cache.prebound(claim)]
                if theirs not in ours:
                    detail = f"for {name}, kube-scheduler {theirs}, berth {ours}"
                    yield compare.Disagreement(*where, "volumes", detail)


class _Log(oracle._Log):
    def _note(self, message, fields):
        if message == "AssumePodVolumes":
            self.attempts[fields["pod"]]["node"] = fields["node"]
            self.finished.add(fields["pod"])
        else:
            super()._note(message, fields)


class _Recorder:
    def __init__(self, cluster, seed):
        self._cluster, self._seed = cluster, seed
        self._maker = Maker(seed)
        self._dice = self._maker.dice
        self._steps = []
        self._bound = [f"bound-{number}" for number in range(24)]

    def record(self, decisions):
        self._surroundings()
        pods = {f"default/pod-{number}": self._pod(f"pod-{number}") for number in range(decisions)}
        fields = {
            "profiles": [{"pluginConfig": [{"name": "VolumeBinding", "args": self._maker.binding_args()}]}]
        }
        scheduler = self._cluster.control_plane.start_kube_scheduler(_CONFIG | fields, *_FLAGS)
        with scheduler.log_path.open() as file:
            log = _Log(scheduler, file)
            log.read_until(lambda: pods.keys() <= log.finished)
        awaited = {name for key, outcome in log.attempts.items() if outcome["node"] for name in pods[key][1]}
        served = eventually(lambda: awaited <= (found := self._served()).keys() and [found])[0]
        scheduler.kill()
        for key, outcome in log.attempts.items():
            pod, waiting = pods[key]
            written = {name: served[name] for name in waiting if outcome["node"]}
            self._steps.append({"pod": pod, **outcome, "written": {k: v for k, (v, _) in written.items()}})
            if outcome["node"]:
                self._steps.append({"apply": merged(pod, {"spec": {"nodeName": outcome["node"]}})})
                self._steps += [{"apply": manifest} for _, manifest in written.values()]
        return {"seed": self._seed, "config": scheduler_config(fields), "steps": self._steps}

    def _served(self):
        """By claim: its volume or its selected node, and the object that says so."""
        served = {}
        for volume in self._cluster.list("PersistentVolume"):
            if (claim_ref := volume["spec"].get("claimRef", {})).get("uid"):
                served[claim_ref["name"]] = volume["metadata"]["name"], volume
        for claim in self._cluster.list("PersistentVolumeClaim"):
            if node := claim["metadata"].get("annotations", {}).get(manifests.SELECTED_NODE):
                served[claim["metadata"]["name"]] = node, claim
        return served

    def _create(self, manifest, terminating=0.0):
        if self._dice.chance(terminating):
            self._cluster.create(merged(manifest, {"metadata": {"finalizers": ["example.com/held"]}}))
            self._cluster.delete(manifest)
            self._steps.append({"apply": self._cluster.get(manifest)})
        else:
            self._steps.append({"apply": self._cluster.create(manifest)})

    def _surroundings(self):
        maker, dice, create = self._maker, self._dice, self._create
        for name in maker.node_names:
            create(maker.node(name))
            if dice.chance(0.9):
                create(maker.csi_node(name))
        for manifest in (*map(maker.storage_class, CLASSES), *maker.csi_drivers()):
            create(manifest)
        for manifest in maker.unambiguous_capacities():
            create(manifest)
        for number in range(40):
            create(maker.free_volume(f"free-{number}"), terminating=0.05)
        for name in self._bound:
            if dice.chance(0.95):
                create(maker.bound_volume(name, name))
            lost = {"status": {"phase": "Lost"}} if dice.chance(0.03) else {}
            create(maker.bound_claim(name, name) | lost, terminating=0.03)
        for number in range(len(maker.node_names)):
            create(maker.attachment(f"attachment-{number}", dice.choice(self._bound)))
            source = maker.inline() if dice.chance(0.4) else dice.choice(self._bound)
            create(manifests.pod(f"placed-{number}", source, nodeName=dice.choice(maker.node_names)))

    def _pod(self, name):
        """The pod and its waiting claims. No other pod has those, or kube-scheduler's writes would race."""
        maker, dice = self._maker, self._dice
        kinds = dice.choices(
            ["bound", "waiting", "inline", "ephemeral", "missing"], [30, 45, 15, 9, 1], k=dice.randint(1, 3)
        )
        template = {"volumeClaimTemplate": {"spec": manifests.claim(name)["spec"]}}
        bound = dice.sample(self._bound, len(kinds))
        sources = [
            {"bound": bound[number], "inline": maker.inline(), "ephemeral": {"ephemeral": template}}.get(
                kind, f"{name}-v{number}"
            )
            for number, kind in enumerate(kinds)
        ]
        pod, waiting = self._cluster.create(manifests.pod(name, *sources)), []
        for number, kind in enumerate(kinds):
            claim_name = f"{name}-v{number}"
            if kind == "waiting":
                claim = maker.waiting_claim(claim_name)
            elif kind == "ephemeral" and dice.chance(0.9):
                uid = pod["metadata"]["uid"] if dice.chance(0.9) else "an-earlier-pod"
                owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": True}
                claim = dice.choice([maker.waiting_claim(claim_name), maker.bound_claim(claim_name, "gone")])
                claim = merged(claim, {"metadata": {"ownerReferences": [owner]}})
            else:
                continue
            self._create(claim)
            if "volumeName" not in claim["spec"]:
                waiting.append(claim_name)
                if dice.chance(0.12):
                    self._create(
                        maker.free_volume(f"for-{claim_name}", claimRef=manifests.reference(claim_name))
                    )
        return pod, waiting
