"""Manifests whose pods really run. The node has no pod network, so each uses the host's."""

from hack.images import PAUSE_IMAGE

_STOPS_AT_ONCE = ["/busybox", "sh", "-c", "trap 'exit 0' TERM; /busybox sleep inf & wait"]


def pod_spec(*, cpu="10m", slow_to_stop=False, **fields):
    """A pod that is `slow_to_stop` ignores SIGTERM, and so stays Terminating for ten minutes."""
    container = {"name": "main", "image": PAUSE_IMAGE, "resources": {"requests": {"cpu": cpu}}}
    if slow_to_stop:
        fields["terminationGracePeriodSeconds"] = 600
    else:
        container["command"] = _STOPS_AT_ONCE
    return {"hostNetwork": True, "containers": [container], **fields}


def pod(name, namespace, **spec):
    metadata = {"name": name, "namespace": namespace, "labels": {"app": name}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec(**spec)}


def deployment(name, namespace, *, replicas=1, **spec):
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": _template(name, **spec),
        },
    }


def gang_job(name, namespace, *, size, **spec):
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "namespace": namespace, "annotations": {"berth.scheduler/gang": "true"}},
        "spec": {
            "parallelism": size,
            "completions": size,
            "template": _template(name, schedulerName="berth", restartPolicy="Never", **spec),
        },
    }


def _template(name, **spec):
    return {"metadata": {"labels": {"app": name}}, "spec": pod_spec(**spec)}
