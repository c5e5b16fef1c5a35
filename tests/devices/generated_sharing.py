"""Random shared devices, partitions, pools, taints and the claims for them."""

from tests.devices import manifests
from tests.devices.manifests import DRIVER

NIC = "nic.example.com"
BIG = "device.attributes['example.com'].model == 'big'"
NUMA = "device.attributes['example.com'].?numa.orValue(1) == 1"
SHARED = "device.allowMultipleAllocations"
UNSHARED = "!device.allowMultipleAllocations"
WHOLE = "!has(device.attributes['example.com'].partition)"
IS_GPU = f"device.driver == '{DRIVER}'"

_POLICIES = [
    {"default": "8Gi"},
    {"default": "8Gi", "validValues": ["4Gi", "8Gi", "16Gi"]},
    {"default": "4Gi", "validRange": {"min": "4Gi"}},
    {"default": "10Gi", "validRange": {"min": "2Gi", "step": "4Gi", "max": "18Gi"}},
]
_FRACTIONS = {"default": "500m", "validRange": {"min": "250m", "step": "125m"}}
_TAINTS = [
    {"key": "example.com/hot", "effect": "NoSchedule"},
    {"key": "example.com/hot", "value": "very", "effect": "NoExecute"},
    {"key": "example.com/old", "effect": "NoSchedule"},
]
_TOLERATIONS = [
    {"operator": "Exists"},
    {"key": "example.com/hot", "operator": "Exists", "effect": "NoSchedule"},
    {"key": "example.com/hot", "operator": "Equal", "value": "very"},
    {"key": "example.com/old", "operator": "Exists"},
]


class Sharing:
    """With `for_1_34`, only what that release serves, and decides as the later ones do.

    Its search keeps the counters of a partition that a taint or a constraint has turned down. So for it, no
    partition has a taint or is under a constraint.
    """

    def __init__(self, dice, *, for_1_34):
        self._dice = dice
        self._later = not for_1_34

    @staticmethod
    def classes():
        return [manifests.device_class("any"), manifests.device_class("gpu", IS_GPU)]

    def devices(self, most, prefix="d", counter_sets=()):
        return [self._device(f"{prefix}{n}", counter_sets) for n in range(self._dice.randint(1, most))]

    def _device(self, name, counter_sets):
        dice = self._dice
        attributes = {"example.com/model": dice.choice(["big", "small"])}
        attributes |= dice.labels({"example.com/numa": [0, 1, 2]}, 0.9)
        attributes["example.com/serial"] = dice.getrandbits(60)
        capacity = dice.fields(
            memory=(0.9, lambda: {"value": dice.choice(["20Gi", "40Gi", "40Gi", "80Gi"])}),
            cores=(0.4, lambda: {"value": dice.choice(["4", "10"])}),
        )
        device = {**manifests.device(name, **attributes), "capacity": capacity}
        for each in dice.some(counter_sets, 2) if counter_sets and dice.chance(0.85) else ():
            counters = dice.labels({"slots": [1, 2, 4]}, 0.7) or {"memory": "20Gi"}
            device = manifests.consuming(device, each["name"], **counters)
        # 1.34 also takes a shared device's counters for each share, and forgets them once it is written.
        if "consumesCounters" in device and not self._later:
            device["attributes"]["example.com/partition"] = {"bool": True}
            return {**device, "name": f"part-{name}"}
        if dice.chance(0.6):
            device["allowMultipleAllocations"] = True
            if "memory" in capacity and dice.chance(0.7):
                capacity["memory"]["requestPolicy"] = dice.choice(_POLICIES)
            if "cores" in capacity and dice.chance(0.8):
                capacity["cores"]["requestPolicy"] = _FRACTIONS if self._later else {"default": "1"}
        return device | dice.fields(taints=(0.1, lambda: [self._taint()]))

    def _taint(self):
        return self._dice.choice(_TAINTS + [{"key": "example.com/note", "effect": "None"}] * self._later)

    def _counter_sets(self):
        dice = self._dice
        return [
            manifests.counter_set(name, slots=dice.choice([4, 7]), memory="40Gi")
            for name in dice.some(["card-0", "card-1"], 2)
        ]

    def local_slices(self, node, most, **spec):
        """One pool."""
        dice, where = self._dice, {"nodeName": node, "pool": node, **spec}
        name = f"{node}-{spec.get('driver', DRIVER)}"
        sets = self._counter_sets() if dice.chance(0.4) else []
        devices = self.devices(most, counter_sets=sets)
        if sets and self._later and dice.chance(0.7):
            return [
                manifests.resource_slice(name, devices, slices=2, **where),
                manifests.resource_slice(f"{name}-counters", [], slices=2, sharedCounters=sets, **where),
            ]
        return [manifests.resource_slice(name, devices, sharedCounters=sets, **where)]

    def waiting_slice(self, node):
        """A pool of devices with binding conditions, whose name would have it tried first."""
        conditions = {
            "bindingConditions": ["example.com/up"],
            "bindingFailureConditions": ["example.com/lost"],
        }
        devices = [each | conditions for each in self.devices(2)]
        return manifests.resource_slice(f"a-{node}", devices, nodeName=node)

    def spanning_slice(self, name, nodes, most):
        """A pool whose devices each choose their nodes, and share counters."""
        dice, sets = self._dice, self._counter_sets()

        def place():
            selector = manifests.labelled("kubernetes.io/hostname", *dice.some(nodes, 2))
            return dice.choice([{"nodeName": dice.choice(nodes)}, {"nodeSelector": selector}])

        devices = [each | place() for each in self.devices(most, counter_sets=sets)]
        return manifests.resource_slice(name, devices, perDeviceNodeSelection=True, sharedCounters=sets)

    def part_of_pool(self, nodes):
        """One of the three slices of the pool `wide`, which may be of another generation, or invalid."""
        dice, part = self._dice, self._dice.randrange(3)
        where = dice.choice([*({"nodeName": node} for node in nodes), {"allNodes": True}])
        pool = {"pool": "wide", "generation": 1 + dice.chance(0.08), "slices": 3, **where}
        if part == 0:
            return manifests.resource_slice("wide-0", [], sharedCounters=self._counter_sets(), **pool)
        prefix = f"w{1 if dice.chance(0.15) else part}-"
        devices = self.devices(2, prefix, [{"name": "card-0"}] * dice.chance(0.7))
        return manifests.resource_slice(f"wide-{part}", devices, **pool)

    def rule(self, name, pools):
        dice = self._dice
        version = dice.choice(["v1alpha3", "v1beta2", "v1"]) if self._later else "v1alpha3"
        selector = dice.fields(
            driver=(0.3, lambda: dice.choice([DRIVER, NIC])),
            pool=(0.7, lambda: dice.choice(pools)),
            device=(0.6, lambda: dice.choice(["d0", "d1", "d2"])),
        )
        if version == "v1alpha3":
            selector |= dice.fields(
                deviceClassName=(0.4, lambda: dice.choice(["gpu", "gpu", "absent"])),
                selectors=(0.5, lambda: manifests.selectors(dice.choice([BIG, NUMA]))),
            )
        if not self._later and "device" not in selector:
            selector["selectors"] = [*selector.get("selectors", ()), *manifests.selectors(WHOLE)]
        return manifests.taint_rule(name, self._taint(), version, **selector)

    def claim(self, name):
        dice = self._dice
        kind = dice.choice(["matchAttribute", "distinctAttribute"]) if dice.chance(0.25) else None
        requests = []
        for number in range(dice.choice([1, 1, 1, 2, 2, 3])):
            if dice.chance(0.25):
                alternatives = [{"name": f"a{n}", **self._wish(kind)} for n in range(dice.randint(1, 3))]
                requests.append({"name": f"r{number}", "firstAvailable": alternatives})
                continue
            wish = self._wish(kind, may_take_all=not kind) | dice.fields(adminAccess=(0.06, lambda: True))
            # 1.34 leaves a device that is too full out of `All`. Later releases refuse the node.
            if "count" not in wish and not self._later:
                wish["selectors"] += manifests.selectors(UNSHARED)
            requests.append({"name": f"r{number}", "exactly": wish})
        scope = dice.fields(requests=(0.3, lambda: dice.some([each["name"] for each in requests], 2)))
        attribute = dice.choice(["example.com/numa", "example.com/model"])
        if kind == "distinctAttribute" and not self._later:  # 1.34 finds a value twice only on one device.
            attribute = "example.com/serial"
        return manifests.claim(name, *requests, constraints=[{kind: attribute, **scope}] if kind else [])

    def _wish(self, constraint, may_take_all=False):
        dice = self._dice
        count = dice.choice([1, 1, 1, 2])
        expressions = dice.some([BIG, NUMA, SHARED, UNSHARED], 1) * dice.chance(0.35)
        if not self._later:
            # It may give a request several shares of one device. Later releases give different devices.
            expressions += [UNSHARED] * (count > 1) + [WHOLE] * bool(constraint)
        amounts = dice.fields(
            memory=(0.75, lambda: dice.choice(["1Gi", "4Gi", "7Gi", "10G", "10Gi", "17Gi", "20Gi", "41Gi"])),
            cores=(0.2, lambda: dice.choice(["1", "3", "1300m", *["1001u"] * self._later])),
        )
        return {
            "deviceClassName": dice.choice(["any", "gpu"]),
            "selectors": manifests.selectors(*expressions),
            **({"allocationMode": "All"} if may_take_all and dice.chance(0.06) else {"count": count}),
            **({"capacity": {"requests": amounts}} if amounts else {}),
            **dice.fields(tolerations=(0.25, lambda: dice.some(_TOLERATIONS, 2))),
        }
