"""Random slices and claims, from a vocabulary small enough for them to collide."""

from tests.devices import manifests
from tests.devices.manifests import DRIVER

NIC = "nic.example.com"
_OWN = f"device.attributes['{DRIVER}']"
_SELECTORS = [
    f"{_OWN}.?model.orValue('') == 'big'",
    f"has({_OWN}.model)",
    "device.attributes['example.com'].?numa.orValue(1) != 0",
    "!has(device.capacity[device.driver].memory) || "
    "device.capacity[device.driver].memory.isGreaterThan(quantity('40G'))",
]
_FAILING = f"{_OWN}.model == 'big'"  # Not every device has a model.


def _config(label):
    return {"opaque": {"driver": DRIVER, "parameters": {"from": label}}}


def classes():
    return [
        manifests.device_class("any"),
        manifests.device_class(
            "gpu", f"device.driver == '{DRIVER}'", config=[_config("one"), _config("two")]
        ),
        manifests.device_class("nic", f"device.driver == '{NIC}'", config=[_config("nic")]),
    ]


def devices(dice, most, first=0):
    def device(number):
        attributes = dice.labels({"model": ["big", "small"], "example.com/numa": [0, 1, 1, "1", True]}, 0.85)
        memory = dice.fields(memory=(0.7, lambda: {"value": dice.choice(["40G", "40Gi", "8Gi"])}))
        return {**manifests.device(f"d{number}", **attributes), "capacity": memory}

    return [device(first + number) for number in range(dice.randint(1, most))]


def local_slices(dice, node, most, *, plain):
    """Unless `plain`, maybe a pool in two parts, a stale generation and a second driver."""
    if plain or dice.chance(0.3):
        return [manifests.resource_slice(node, devices(dice, most))]
    parts = dice.randint(1, 2)
    where = {"nodeName": node, "pool": node}
    slices = [
        manifests.resource_slice(
            f"{node}-{n}", devices(dice, most, 100 * n), generation=2, slices=parts, **where
        )
        for n in range(parts)
    ]
    if dice.chance(0.4):
        slices.append(manifests.resource_slice(f"{node}-stale", devices(dice, most, 500), **where))
    if dice.chance(0.6):
        slices.append(manifests.resource_slice(f"{node}-nics", devices(dice, most), driver=NIC, **where))
    return slices


def network_slice(dice, name, most):
    racks = manifests.labelled("rack", *dice.some(["r1", "r2"], 2))
    where = dice.choice([{"allNodes": True}, {"nodeSelector": racks}, {"nodeSelector": racks}])
    return manifests.resource_slice(name, devices(dice, most), driver=dice.choice([DRIVER, NIC]), **where)


def claim(dice, name, *, risky=False, counts=(1, 1, 1, 2, 3), all_as_fallback=True):
    """Only a `risky` claim can make the search end in an error."""
    constrained = dice.chance(0.35)

    def wish(may_take_all=True):
        takes_all = dice.chance(0.12) and (risky or not constrained) and may_take_all
        expressions = dice.some(_SELECTORS, 1, least=0) + [_FAILING] * (risky and dice.chance(0.1))
        return {
            "deviceClassName": dice.choice(["any", "any", "gpu", "gpu", "gpu", "nic"]),
            "selectors": manifests.selectors(*expressions),
            **({"allocationMode": "All"} if takes_all else {"count": dice.choice(counts)}),
        }

    requests, names = [], []
    for number in range(dice.choice([1, 1, 2, 2, 3])):
        names.append(f"r{number}")
        if dice.chance(0.3):
            count = dice.randint(1, 3)
            alternatives = [{"name": f"a{n}", **wish(all_as_fallback or not n)} for n in range(count)]
            requests.append({"name": names[-1], "firstAvailable": alternatives})
            names += [f"r{number}/{each['name']}" for each in alternatives]
        else:
            admin = dice.fields(adminAccess=(0.2, lambda: True))
            requests.append({"name": names[-1], "exactly": wish() | admin})

    def scoped(fields):
        return fields | dice.fields(requests=(0.5, lambda: dice.some(names, 3)))

    matched = dice.some(["example.com/numa", f"{DRIVER}/model"], 2) if constrained else []
    return manifests.claim(
        name,
        *requests,
        constraints=[scoped({"matchAttribute": attribute}) for attribute in matched],
        config=[scoped(_config(f"claim-{n}")) for n in range(dice.choice([0, 0, 1, 2]))],
    )
