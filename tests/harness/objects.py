"""Manifests from short forms. Nothing here needs a cluster."""

IMAGE = "example.invalid/pause:1"


def node(name, *, cpu=4, memory="32Gi", pods=110, labels=None, spec=None, extra=None, status=None):
    """A Ready node with its hostname label; `extra` is more allocatable resources."""
    resources = _quantities({"cpu": cpu, "memory": memory, "pods": pods, **(extra or {})})
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}},
        "spec": dict(spec or {}),
        "status": {
            "capacity": resources,
            "allocatable": dict(resources),
            "conditions": [{"type": "Ready", "status": "True"}],
            **(status or {}),
        },
    }


def container(name="main", requests=None, **fields):
    """A container. The API server wants a limit equal to the request for what cannot be overcommitted."""
    requests = _quantities(requests or {})
    limits = {key: value for key, value in requests.items() if "/" in key or key.startswith("hugepages-")}
    resources = {key: value for key, value in (("requests", requests), ("limits", limits)) if value}
    return {"name": name, "image": IMAGE, "resources": resources, **fields}


def pod(name, *, requests=None, labels=None, namespace="default", metadata=None, status=None, **spec):
    """A pod of one container, for berth; any other keyword is a field of its spec."""
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, "labels": dict(labels or {}), **(metadata or {})},
        "spec": {"schedulerName": "berth", "containers": [container(requests=requests)], **spec},
        **({"status": status} if status else {}),
    }


def manifest(form):
    """The manifest for `{"node": NAME, ...}`, `{"pod": NAME, ...}` or a whole manifest."""
    if "kind" in form:
        return form
    fields = dict(form)
    return pod(fields.pop("pod"), **fields) if "pod" in fields else node(fields.pop("node"), **fields)


def _quantities(resources):
    return {name: str(amount) for name, amount in resources.items()}
