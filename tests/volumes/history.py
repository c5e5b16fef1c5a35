"""A seeded history of storage objects, for anything with `apply` and `delete`."""

import itertools

from tests.parity.world import merged
from tests.volumes import manifests
from tests.volumes.generated import CLASSES, Maker

_BOUND = [f"bound-{number}" for number in range(5)]
_WAITING = [f"waiting-{number}" for number in range(5)]
_FREE = [f"free-{number}" for number in range(10)]


class History:
    def __init__(self, seed, target, node_count):
        self.maker = maker = Maker(seed, node_count)
        self.objects = {}
        self._dice, self._target = maker.dice, target
        self._uids = itertools.count()
        self._makers = [
            (maker.node_names, maker.node),
            (maker.node_names, maker.csi_node),
            (CLASSES, maker.storage_class),
            ([0, 1], lambda number: maker.csi_drivers()[number]),
            (["c0", "c1", "c2"], maker.capacity),
            (["a0", "a1"], lambda name: maker.attachment(name, self._dice.choice(_BOUND))),
            (_FREE, maker.free_volume),
            (_BOUND, lambda name: maker.bound_volume(name, name)),
            (_BOUND, lambda name: maker.bound_claim(name, name)),
            (_WAITING, maker.waiting_claim),
        ]
        for names, make in self._makers:
            for name in names:
                self._create(make(name))

    def pod(self, name, **spec):
        dice = self._dice
        sources = [
            self.maker.inline() if dice.chance(0.2) else claim
            for claim in dice.some(_BOUND + _WAITING, dice.choice([1, 1, 3]))
        ]
        return manifests.pod(name, *sources, **spec)

    def add_pod(self, *, placed):
        """It replaces an earlier one, once there are eight."""
        spec = {"nodeName": self._dice.choice(self.maker.node_names)} if placed else {}
        self._create(self.pod(f"pod-{self._dice.randrange(8)}", **spec))

    def change(self):
        """Only what an API server allows: most fields change by deleting their object."""
        dice = self._dice
        names, make = dice.choice(self._makers)
        fresh = make(dice.choice(names))
        known = self.objects.get(_key(fresh))
        if known is None or dice.chance(0.15):
            self._create(fresh)
        elif dice.chance(0.15) or not (updated := self._updated(known, fresh)):
            self._delete(known)
        else:
            self._apply(updated)

    def _updated(self, known, fresh):
        dice, uid = self._dice, {"metadata": {"uid": known["metadata"]["uid"]}}
        match known["kind"]:
            case "Node" | "CSINode" | "CSIDriver":
                return merged(fresh, uid)
            case "StorageClass":
                return known | {"allowedTopologies": fresh.get("allowedTopologies")}
            case "CSIStorageCapacity":
                return known | {field: fresh.get(field) for field in ("capacity", "maximumVolumeSize")}
            case "PersistentVolume" if known["metadata"]["name"] in _BOUND:
                return known | {"metadata": fresh["metadata"] | uid["metadata"]}
            case "PersistentVolume":
                reference = dice.choice([None, None, manifests.reference(dice.choice([*_WAITING, "other"]))])
                patches = [
                    {"spec": {"claimRef": reference}},
                    {"spec": {field: fresh["spec"][field] for field in ("capacity", "storageClassName")}},
                    {"metadata": {"labels": {"tier": dice.choice(["hot", "cold", None])}}},
                    {"status": fresh["status"]},
                ]
                return merged(known, dice.choice(patches))
            case "PersistentVolumeClaim" if "volumeName" not in known["spec"]:
                selected = {manifests.SELECTED_NODE: dice.choice([None, None, *self.maker.node_names[:2]])}
                bound = {
                    "spec": {"volumeName": dice.choice(_FREE)},
                    "metadata": {"annotations": manifests.COMPLETED},
                }
                return merged(known, bound if dice.chance(0.3) else {"metadata": {"annotations": selected}})
        return None

    def _create(self, manifest):
        if known := self.objects.get(_key(manifest)):
            self._delete(known)
        self._apply(merged(manifest, {"metadata": {"uid": f"uid-{next(self._uids)}"}}))

    def _apply(self, manifest):
        self.objects[_key(manifest)] = manifest
        self._target.apply(manifest)

    def _delete(self, manifest):
        del self.objects[_key(manifest)]
        self._target.delete(manifest)


def _key(manifest):
    return manifest["kind"], manifest["metadata"]["name"]
