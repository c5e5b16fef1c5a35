"""Seeded storage objects, from a vocabulary so small that they often collide. An API server accepts all."""

import itertools

from scheduler.model.storage_migration import BETA_REGION, BETA_ZONE, REGION
from tests.harness import objects
from tests.parity.dice import HOSTNAME, ZONE, Dice
from tests.volumes import manifests
from tests.volumes.manifests import DRIVER

ZONES = ["us-r1-a", "us-r1-b", "us-r2-a"]
_RACKS = {"rack": ["k1", "k2", "k3"]}
_TIERS = {"tier": ["hot", "cold"]}
_OTHER_DRIVER = "files.example.com"
_CSI_ZONES = [
    "topology.ebs.csi.aws.com/zone",
    "topology.gke.io/zone",
    "topology.cinder.csi.openstack.org/zone",
]
# Typed out, not taken from the code under test.
_IN_TREE = {
    "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/azure-file": "file.csi.azure.com",
    "kubernetes.io/portworx-volume": "pxd.portworx.com",
    "kubernetes.io/vsphere-volume": "csi.vsphere.vmware.com",
}
CLASSES = ["shelf", "mixed", "fast", "legacy", "eager"]


class Maker:
    def __init__(self, seed, node_count=None):
        self.dice = dice = Dice(seed)
        self.node_names = [f"node-{n}" for n in range(node_count or dice.choice([3, 6, 12, 14]))]
        self._serial = itertools.count(1)
        # One world has few in-tree plugins, so that their volumes meet.
        self._plugins = dice.some(_IN_TREE, 3, least=2)

    def node(self, name):
        dice = self.dice
        labels = dice.labels({ZONE: ZONES, **_RACKS}) | dice.labels(dict.fromkeys(_CSI_ZONES, ZONES), 0.7)
        labels |= dice.labels({REGION: ["r1", "r2"], BETA_ZONE: ZONES, BETA_REGION: ["r1", "r2"]}, 0.3)
        return objects.node(name, labels=labels)

    def csi_node(self, name):
        dice = self.dice
        drivers = [DRIVER, *(_IN_TREE[plugin] for plugin in self._plugins)]
        limits = {driver: dice.choice([None, 0, 1, 1, 2, 3, 6]) for driver in drivers if dice.chance(0.9)}
        return manifests.csi_node(name, limits, [plugin for plugin in self._plugins if dice.chance(0.5)])

    def storage_class(self, name):
        dice = self.dice
        provisioner = {"shelf": manifests.NO_PROVISIONER, "mixed": _OTHER_DRIVER, "legacy": self._plugins[0]}
        keys = dice.some([ZONE, "rack"], 2)
        terms = [
            {"matchLabelExpressions": [{"key": key, "values": dice.some((_RACKS | {ZONE: ZONES})[key], 2)}]}
            for key in keys
        ]
        return manifests.storage_class(
            name,
            provisioner.get(name, DRIVER),
            "Immediate" if name == "eager" else "WaitForFirstConsumer",
            **dice.fields(allowedTopologies=(0.5, lambda: terms)),
        )

    def csi_drivers(self):
        return [
            manifests.csi_driver(name, reports_capacity=self.dice.chance(0.7))
            for name in (DRIVER, _OTHER_DRIVER)
        ]

    def capacity(self, name):
        dice = self.dice
        vocabulary = {HOSTNAME: self.node_names, ZONE: ZONES, **_RACKS}
        fields = dice.fields(
            nodeTopology=(0.9, lambda: dice.selector(vocabulary)),
            capacity=(0.9, self._request),
            maximumVolumeSize=(0.3, self._request),
        )
        return manifests.capacity(name, dice.choice(["fast", "mixed"]), **fields)

    def unambiguous_capacities(self):
        """Of several that suit a node, kube-scheduler scores a random one, so those have equal space left.

        None has only a `maximumVolumeSize`, for which its score reads a nil pointer.
        """
        dice = self.dice
        for name in self.node_names:
            if dice.chance(0.8):
                space = dice.choice(["0", "2Gi", "5Gi", "11Gi", "30G", "100Gi", "4Ti"])
                fields = dice.fields(maximumVolumeSize=(0.3, self._request))
                topology = {"matchLabels": {HOSTNAME: name}}
                yield manifests.capacity(name, "fast", nodeTopology=topology, capacity=space, **fields)
        space = dice.choice(["2Gi", "4Gi", "20Gi"])
        for number in range(5):
            overlapping = self.capacity(f"capacity-{number}") | {"storageClassName": "mixed"}
            is_known = {"capacity", "maximumVolumeSize"} & overlapping.keys()
            yield overlapping | ({"capacity": space} if is_known else {})

    def binding_args(self):
        dice = self.dice
        points = sorted(dice.sample(range(101), dice.randint(1, 4)))
        shape = [{"utilization": each, "score": dice.randint(0, 10)} for each in points]
        return dice.fields(shape=(0.5, lambda: shape))

    def attachment(self, name, volume_name):
        attacher = self.dice.choice([DRIVER, DRIVER, _IN_TREE[self._plugins[0]]])
        return manifests.attachment(name, self.dice.choice(self.node_names), volume_name, attacher)

    def free_volume(self, name, **spec):
        """No two are of one size, since kube-scheduler breaks such a tie at random."""
        dice = self.dice
        size = f"{dice.choice([1, 2, 4, 8]) * 2**30 + next(self._serial)}"
        spec = {
            "storageClassName": dice.choice(["shelf", "shelf", "mixed"]),
            "accessModes": dice.choice([["ReadWriteOnce"], ["ReadWriteOnce", "ReadOnlyMany"]]),
            **dice.fields(nodeAffinity=(0.9, self._affinity)),
            **self._rare_modes(),
            **spec,
        }
        phase = "Available" if dice.chance(0.9) else "Released"
        return manifests.volume(name, size, metadata={"labels": dice.labels(_TIERS)}, phase=phase, **spec)

    def bound_volume(self, name, claim_name):
        dice = self.dice
        handle, in_tree = dice.choice([name, name, name, "twin"]), dice.chance(0.45)
        source = {"csi": {"driver": dice.choice([DRIVER, DRIVER, _OTHER_DRIVER]), "volumeHandle": handle}}
        return manifests.volume(
            name,
            source=self._in_tree() if in_tree else source,
            metadata={"labels": self._zone_labels(in_tree)},
            phase="Bound",
            claimRef=manifests.reference(claim_name, uid="of-another-claim"),
            **dice.fields(nodeAffinity=(0.45, self._affinity)),
        )

    def _zone_labels(self, in_tree):
        """kube-scheduler cannot translate an in-tree volume whose list of zones is malformed."""
        zones = [*ZONES, "us-r1-a__us-r1-b", *([] if in_tree else ["us-r1-a____us-r2-a"])]
        regions = ["r1", "r2"]
        return self.dice.labels({ZONE: zones, BETA_ZONE: zones, REGION: regions, BETA_REGION: regions}, 0.14)

    def bound_claim(self, name, volume_name):
        dice = self.dice
        modes = ["ReadWriteOncePod" if dice.chance(0.2) else "ReadWriteOnce"]
        return manifests.claim(
            name, bound_to=volume_name, accessModes=modes, storageClassName=dice.choice(CLASSES)
        )

    def waiting_claim(self, name):
        dice = self.dice
        class_name = dice.choices([*CLASSES, "absent", ""], [14, 9, 9, 4, 1, 0.5, 0.5])[0]
        annotations = dice.fields(
            **{
                manifests.SELECTED_NODE: (0.08, lambda: dice.choice(self.node_names)),
                "volume.beta.kubernetes.io/storage-class": (0.05, lambda: "shelf"),
            }
        )
        return manifests.claim(
            name,
            self._request(),
            metadata={"annotations": annotations},
            storageClassName=class_name,
            accessModes=["ReadOnlyMany" if dice.chance(0.15) else "ReadWriteOnce"],
            **dice.fields(
                selector=(0.2, lambda: dice.selector(_TIERS)), volumeName=(0.02, lambda: "promised")
            ),
            **self._rare_modes(),
        )

    def inline(self):
        dice = self.dice
        read_only, disk = {"readOnly": dice.chance(0.5)}, dice.choice(["one", "two"])
        iscsi = {"targetPortal": "127.0.0.1", "iqn": f"iqn.2001-04.com.example:{disk}", "lun": 0}
        rbd = {"monitors": dice.some(["m1", "m2", "m3"], 2), "image": disk, "pool": dice.choice(["rbd", "p"])}
        others = [{"iscsi": iscsi | read_only}, {"rbd": rbd | read_only}, {"csi": {"driver": DRIVER}}]
        return self._in_tree() if dice.chance(0.6) else dice.choice(others)

    def _in_tree(self):
        dice = self.dice
        disk, read_only = f"vol-{dice.randint(1, 4)}", {"readOnly": dice.chance(0.5)}
        azure = {"diskName": disk, "diskURI": f"/subscriptions/s/{disk}", "kind": "Managed"}
        ebs = {"volumeID": dice.choice([disk, f"aws://us-r1-a/{disk}"])}
        return {
            "kubernetes.io/aws-ebs": {"awsElasticBlockStore": ebs | read_only},
            "kubernetes.io/gce-pd": {"gcePersistentDisk": {"pdName": disk} | read_only},
            "kubernetes.io/cinder": {"cinder": {"volumeID": disk}},
            "kubernetes.io/azure-disk": {"azureDisk": azure},
            "kubernetes.io/azure-file": {"azureFile": {"secretName": "key", "shareName": disk}},
            "kubernetes.io/portworx-volume": {"portworxVolume": {"volumeID": disk}},
            "kubernetes.io/vsphere-volume": {"vsphereVolume": {"volumePath": disk}},
        }[dice.choice(self._plugins)]

    def _request(self):
        return self.dice.choice(["1Gi", "1Gi", "2G", "2Gi", "4Gi", "8Gi"])

    def _rare_modes(self):
        return self.dice.fields(
            volumeMode=(0.06, lambda: "Block"), volumeAttributesClassName=(0.06, lambda: "gold")
        )

    def _affinity(self):
        dice = self.dice
        if dice.chance(0.45):
            return manifests.within(HOSTNAME, dice.choice(self.node_names))
        vocabulary = {ZONE: ZONES, BETA_ZONE: ZONES, BETA_REGION: ["r1", "r2"], **_RACKS}

        def term():
            return {"matchExpressions": dice.several(lambda: dice.requirement(vocabulary), 2)}

        return {"required": {"nodeSelectorTerms": dice.several(term, 2)}}
