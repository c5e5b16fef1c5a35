"""Seeded choices, and the small vocabulary that makes generated objects collide often."""

import random

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
TOPOLOGY_KEYS = [HOSTNAME, ZONE, "rack"]
NODE_LABELS = {
    ZONE: ["a", "b", "c"],
    "rack": ["r1", "r2", "r3", "r4", "r5", ""],
    "disk": ["ssd", "hdd"],
    "gen": ["1", "2", "9", "10", "010", "2.5"],
}
POD_LABELS = {"app": ["web", "db", "cache", "batch"], "tier": ["front", "back", ""]}
KEYED_LABELS = {"rev": ["1", "2"], "tenant": ["x", "y"]}  # Named by matchLabelKeys, so by no selector.
NAMESPACES = {"red": {"team": "a", "trust": "high"}, "blue": {"team": "a"}, "green": {"team": "b"}}
NAMESPACE_LABELS = {"team": ["a", "b"], "trust": ["high", "low"]}
TAINT_KEYS = ["dedicated", "example.com/spot", "example.com/flaky"]
TAINT_VALUES = ["", "ml", "web"]
EFFECTS = ["NoSchedule", "PreferNoSchedule", "NoExecute"]
EXTENDED = ["example.com/gpu", "example.com/nic", "vendor.io/fpga"]
HUGEPAGES = "hugepages-2Mi"
IMAGE_MEGABYTES = {"web:1": 20, "db:latest": 400, "registry.test:5000/ml:latest": 2600, "ml/base:2": 900}
CONTROLLERS = {"ReplicaSet": "apps/v1", "StatefulSet": "apps/v1", "ReplicationController": "v1"}


class Dice(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def some(self, choices, most, least=1):
        """Distinct choices."""
        choices = list(choices)
        return self.sample(choices, min(self.randint(least, most), len(choices)))

    def several(self, make, most):
        return [make() for _ in range(self.randint(1, most))]

    def fields(self, **optional):
        """A dict with each `key=(probability, make)` that came up."""
        return {key: make() for key, (probability, make) in optional.items() if self.chance(probability)}

    def labels(self, vocabulary, probability=0.8):
        return {key: self.choice(values) for key, values in vocabulary.items() if self.chance(probability)}

    def label(self, vocabulary):
        key = self.choice(list(vocabulary))
        return {key: self.choice(vocabulary[key])}

    def requirement(self, vocabulary):
        key = self.choice(list(vocabulary))
        operator = self.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
        values = {"values": self.some(vocabulary[key], 3)} if operator.endswith("In") else {}
        return {"key": key, "operator": operator, **values}

    def selector(self, vocabulary):
        """A label selector; now and then the empty one."""
        return self.fields(
            matchLabels=(0.7, lambda: self.label(vocabulary)),
            matchExpressions=(0.45, lambda: self.several(lambda: self.requirement(vocabulary), 2)),
        )
