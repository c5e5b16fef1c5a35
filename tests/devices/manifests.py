"""Short forms for resource.k8s.io objects."""

from tests.harness import objects

DRIVER = "gpu.example.com"


def _manifest(kind, name, spec, **metadata):
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": kind,
        "metadata": {"name": name, **metadata},
        "spec": spec,
    }


def selectors(*expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def device_class(name="gpu", *expressions, **spec):
    return _manifest("DeviceClass", name, {"selectors": selectors(*expressions), **spec})


def device(name, **attributes):
    kinds = {bool: "bool", int: "int", str: "string"}
    typed = {
        key: value if isinstance(value, dict) else {kinds[type(value)]: value}
        for key, value in attributes.items()
    }
    return {"name": name, "attributes": typed}


def resource_slice(name, devices=1, *, pool=None, generation=1, slices=1, **spec):
    """Local to the node of its own name, unless `spec` says where it is."""
    placed = spec.keys() & {"nodeName", "nodeSelector", "allNodes", "perDeviceNodeSelection"}
    defaults = {
        "driver": DRIVER,
        "pool": {"name": pool or name, "generation": generation, "resourceSliceCount": slices},
        "devices": [{"name": f"d{n}"} for n in range(devices)] if isinstance(devices, int) else devices,
        **({} if placed else {"nodeName": name}),
    }
    return _manifest("ResourceSlice", name, defaults | spec)


def labelled(key, *values):
    return {
        "nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}]
    }


def request(name="r", *expressions, **fields):
    return {
        "name": name,
        "exactly": {"deviceClassName": "gpu", "selectors": selectors(*expressions), **fields},
    }


def claim(name, *requests, **devices):
    spec = {"devices": {"requests": list(requests) or [request()], **devices}}
    return _manifest("ResourceClaim", name, spec, namespace="default")


def allocated(manifest, pool, *names, node=None, reserved_for=(), **result):
    results = [{"request": "r", "driver": DRIVER, "pool": pool, "device": name, **result} for name in names]
    allocation = {"devices": {"results": results}}
    if node:
        allocation["nodeSelector"] = labelled("kubernetes.io/hostname", node)
    consumers = [{"resource": "pods", "name": uid, "uid": uid} for uid in reserved_for]
    return {**manifest, "status": {"allocation": allocation, "reservedFor": consumers}}


def gang(size, **fields):
    """A PodGroup, and members `m0`, `m1` and so on, each with a claim of its own."""
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "spec": {"minMember": size}}
    yield {**group, "metadata": {"name": "g", "namespace": "default"}}
    for number in range(size):
        yield claim(f"m{number}")
        yield user(f"m{number}", labels={"scheduling.x-k8s.io/pod-group": "g"}, **fields)


def user(name, *claims, **fields):
    """A pod with these claims, or with the claim of its own name."""
    listed = [{"name": f"c{n}", "resourceClaimName": each} for n, each in enumerate(claims or [name])]
    return objects.pod(name, resourceClaims=listed, **fields)


def shared(name, policy=None, **capacity):
    """A device that allows multiple allocations. `policy` is for each of its capacities."""
    extra = {"requestPolicy": policy} if policy else {}
    values = {key: {"value": value, **extra} for key, value in capacity.items()}
    return {"name": name, "allowMultipleAllocations": True, "capacity": values}


def share(name, **capacity):
    """A claim for that much of a device."""
    return claim(name, request(capacity={"requests": capacity}))


def counter_set(name, **counters):
    return {"name": name, "counters": {key: {"value": str(value)} for key, value in counters.items()}}


def consuming(manifest, name, **counters):
    """The device, which now also consumes from this counter set."""
    entry = {"counterSet": name, "counters": counter_set(name, **counters)["counters"]}
    return {**manifest, "consumesCounters": [*manifest.get("consumesCounters", ()), entry]}


def taint_rule(name, taint, version="v1", **selector):
    rule = _manifest("DeviceTaintRule", name, {"deviceSelector": selector, "taint": taint})
    return {**rule, "apiVersion": f"resource.k8s.io/{version}"}
