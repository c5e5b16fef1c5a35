"""Movable pods, and an offline scheduler that keeps track of moves."""

from tests.teams.support import World, gpu_node, job

MOVABLE = "berth.scheduler/movable"


def owned(name, gpus, node=None, *, mark="true", kind="ReplicaSet", annotations=None, **fields):
    """Its controller is named as the part of its name before any dot."""
    owner = name.partition(".")[0]
    reference = {"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": owner, "controller": True}
    annotations = {**({MOVABLE: mark} if mark else {}), **(annotations or {})}
    fields |= {"nodeName": node} if node else {}
    return job(name, gpus, annotations=annotations, metadata={"ownerReferences": [reference]}, **fields)


def half_full(**fields):
    """Two nodes. `goes` is on b."""
    return [gpu_node("a"), gpu_node("b"), job("stays", 4, nodeName="a"), owned("goes", 4, "b", **fields)]


def budget(name, allowed, **labels):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"selector": {"matchLabels": labels}},
        "status": {"disruptionsAllowed": allowed},
    }


class Moving(World):
    """A moved pod stays until `let_victims_go`, as a victim does."""

    def __init__(self, *manifests, settings=None, **options):
        self.moves = {}
        if settings:
            options["profile"] = {"pluginConfig": [{"name": "MovablePodRelocation", "args": settings}]}
        super().__init__(**options)
        self.cluster.decided = self._note
        self.apply(*manifests)

    def _note(self, decision, seconds):
        self.moves |= {move.pod.name: move.destination for move in decision.moves}
        self.leaving += [move.pod.name for move in decision.moves]
