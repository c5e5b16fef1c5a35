"""Generated pods."""

from tests.harness import objects
from tests.parity import rules
from tests.parity.dice import (
    CONTROLLERS,
    EXTENDED,
    HUGEPAGES,
    IMAGE_MEGABYTES,
    KEYED_LABELS,
    NAMESPACES,
    NODE_LABELS,
    POD_LABELS,
)

OVERHEAD = {"cpu": "120m", "memory": "96Mi"}
_IMAGES = [*IMAGE_MEGABYTES, "db", "registry.test:5000/ml", "web", "absent:1"]


def pod(dice, name, node_names, *, placed=False, taken_ports=()):
    """A valid pod; `placed` says that no scheduler will be asked about it."""
    ports = dice.sample(range(8000, 8006), 6)  # One each, since a pod may not clash with itself.
    ports = [0 if port in taken_ports else port for port in ports]
    containers = [_container(dice, f"main-{n}", ports.pop()) for n in range(dice.choice([1, 1, 1, 2, 3]))]
    inits = [
        _container(dice, f"init-{n}", ports.pop()) | dice.fields(restartPolicy=(0.5, lambda: "Always"))
        for n in range(dice.choice([0, 0, 0, 0, 1, 2, 3]))
    ]
    affinity = dice.fields(
        nodeAffinity=(0.35, lambda: rules.node_affinity(dice, node_names)),
        podAffinity=(0.25, lambda: rules.pod_affinity(dice, placed=placed)),
        podAntiAffinity=(0.25, lambda: rules.pod_affinity(dice, placed=placed)),
    )
    spec = dice.fields(
        nodeSelector=(0.1, lambda: dice.label(NODE_LABELS)),
        tolerations=(0.5, lambda: dice.several(lambda: rules.toleration(dice), 3)),
        topologySpreadConstraints=(0.35, lambda: rules.spread_constraints(dice)),
        resources=(0.1, lambda: _pod_level_resources(dice, containers + inits)),
    )
    if dice.chance(0.1):
        spec |= {"runtimeClassName": "sandbox", "overhead": OVERHEAD}
    return objects.pod(
        name,
        namespace=dice.choice(["red", *NAMESPACES]),
        labels=dice.labels(POD_LABELS | KEYED_LABELS),
        metadata=dice.fields(ownerReferences=(0.4, lambda: [_owner(dice)])),
        containers=containers,
        initContainers=inits,
        affinity=affinity,
        **spec,
    )


def host_ports(pod):
    containers = pod["spec"]["containers"] + pod["spec"]["initContainers"]
    return {port.get("hostPort") for each in containers for port in each.get("ports", [])}


def resizing_status(dice, pod):
    """The status of a running pod whose containers hold something else than its spec asks for."""

    def status(container):
        fields = dice.fields(
            resources=(0.85, lambda: {"requests": _requests(dice)}),
            allocatedResources=(0.7, lambda: _requests(dice)),
        )
        basics = {"image": container["image"], "imageID": "", "ready": True, "restartCount": 0}
        return {"name": container["name"], "state": {"running": {}}, **basics, **fields}

    pending = {
        "type": "PodResizePending",
        "status": "True",
        "reason": dice.choice(["Infeasible", "Deferred"]),
    }
    return {
        "phase": "Running",
        "conditions": [pending] if dice.chance(0.5) else [],
        "containerStatuses": [status(each) for each in pod["spec"]["containers"]],
        "initContainerStatuses": [status(each) for each in pod["spec"]["initContainers"]],
    }


def _requests(dice):
    return dice.fields(
        cpu=(0.8, lambda: f"{dice.choice([0, 1, 50, 100, 250, 333, 700, 1500])}m"),
        memory=(0.8, lambda: f"{dice.choice([0, 64, 200, 500, 777, 1024, 3000])}Mi"),
    )


def _container(dice, name, port):
    requests = _requests(dice)
    if requests and dice.chance(0.06):
        requests[HUGEPAGES] = f"{dice.choice([2, 64, 256])}Mi"
    if dice.chance(0.1):
        requests[dice.choice(EXTENDED)] = dice.choice([0, 1, 1, 2])
    if dice.chance(0.12):
        requests["ephemeral-storage"] = dice.choice(["1G", "1.5Gi", "12e8", "20Gi", "1500m"])
    if dice.chance(0.015):
        requests["cpu"] = "12000m"
    fields = {"image": dice.choice(_IMAGES)}
    if dice.chance(0.15):
        fields["ports"] = [
            {"containerPort": 80}
            | dice.fields(
                hostPort=(0.9, lambda: port),
                protocol=(0.4, lambda: dice.choice(["TCP", "UDP", "SCTP"])),
                hostIP=(0.4, lambda: dice.choice(["0.0.0.0", "127.0.0.1", "127.0.0.2"])),
            )
        ]
    return objects.container(name, requests, **fields)


def _pod_level_resources(dice, containers):
    """At least the containers' sum, as validation demands."""
    requests = {}
    for resource, unit in dice.some([("cpu", "m"), ("memory", "Mi")], 2):
        amounts = (each["resources"].get("requests", {}).get(resource, "0") for each in containers)
        total = sum(int(amount.removesuffix(unit)) for amount in amounts)
        requests[resource] = f"{total + dice.choice([0, 100, 900])}{unit}"
    return {"requests": requests}


def _owner(dice):
    kind = dice.choice(list(CONTROLLERS))
    name = dice.choice(POD_LABELS["app"])
    return {
        "apiVersion": CONTROLLERS[kind],
        "kind": kind,
        "name": name,
        "uid": f"{kind}-{name}",
        "controller": dice.chance(0.9),
    }
