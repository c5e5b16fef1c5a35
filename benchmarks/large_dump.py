"""Writes the dump that docs/simulate.md times: `python -m benchmarks.large_dump FILE`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

NODES, PODS, PENDING, REPLICAS = 5_000, 50_000, 1_000, 25
_CREATED = "2030-01-01T00:00:00Z"
_NAMESPACE_FIELD = {"apiVersion": "v1", "fieldPath": "metadata.namespace"}
_TOKEN = {
    "defaultMode": 420,
    "sources": [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": _NAMESPACE_FIELD}]}},
    ],
}


def _object(api_version: str, kind: str, name: str, **metadata: Any) -> dict[str, Any]:
    stored = {"name": name, "uid": f"{kind}-{name}", "resourceVersion": "1", "creationTimestamp": _CREATED}
    return {"apiVersion": api_version, "kind": kind, "metadata": stored | metadata}


def _conditions(*types: str) -> list[dict[str, Any]]:
    times = {"lastProbeTime": None, "lastTransitionTime": _CREATED}
    return [{"type": each, "status": "True", **times} for each in types]


def _node(number: int) -> dict[str, Any]:
    name, size = f"node-{number}", {"cpu": "32", "memory": "128Gi", "pods": "110"}
    labels = {"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": f"zone-{number % 3}"}
    status = {"capacity": size, "allocatable": size, "conditions": _conditions("Ready")}
    return _object("v1", "Node", name, labels=labels) | {"spec": {}, "status": status}


def _running(number: int, container: dict[str, Any]) -> dict[str, Any]:
    address = f"10.1.{number // 250}.{number % 250}"
    container_status = {
        "name": container["name"],
        "image": container["image"],
        "imageID": f"sha256:{number // REPLICAS:064x}",
        "containerID": f"containerd://{number:064x}",
        "ready": True,
        "restartCount": 0,
        "started": True,
        "lastState": {},
        "state": {"running": {"startedAt": _CREATED}},
    }
    return {
        "phase": "Running",
        "startTime": _CREATED,
        "conditions": _conditions("Initialized", "Ready", "ContainersReady", "PodScheduled"),
        "containerStatuses": [container_status],
        "hostIP": "10.0.0.1",
        "podIP": address,
        "podIPs": [{"ip": address}],
        "qosClass": "Guaranteed",
    }


def _pod(number: int) -> dict[str, Any]:
    """With what the API server and the kubelet add to it."""
    app, token = f"app-{number // REPLICAS}", f"kube-api-access-{number:05x}"
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": True}
    size = {"cpu": f"{100 * (1 + number // REPLICAS % 10)}m", "memory": "1Gi"}
    container = {
        "name": "main",
        "image": f"example.invalid/{app}:1",
        "env": [{"name": f"SETTING_{index}", "value": "on"} for index in range(3)],
        "ports": [{"containerPort": 8080, "protocol": "TCP"}],
        "resources": {"requests": size, "limits": size},
        "volumeMounts": [
            {"name": "config", "mountPath": "/etc/app", "readOnly": True},
            {"name": token, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": True},
        ],
        "imagePullPolicy": "IfNotPresent",
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
    }
    outage = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    spec = {
        "containers": [container],
        "priority": 0,
        "preemptionPolicy": "PreemptLowerPriority",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "tolerations": [
            {"key": f"node.kubernetes.io/{key}", **outage} for key in ("not-ready", "unreachable")
        ],
        "volumes": [{"name": "config", "configMap": {"name": app}}, {"name": token, "projected": _TOKEN}],
        "dnsPolicy": "ClusterFirst",
        "enableServiceLinks": True,
        "securityContext": {},
        "serviceAccount": "default",
        "serviceAccountName": "default",
        "terminationGracePeriodSeconds": 30,
    }
    status: dict[str, Any] = {"phase": "Pending"}
    if number >= PENDING:
        spec["nodeName"] = f"node-{number % NODES}"
        status = _running(number, container)
    metadata = {"namespace": f"team-{number // 1000}", "labels": {"app": app}, "ownerReferences": [owner]}
    return _object("v1", "Pod", f"{app}-{number}", **metadata) | {"spec": spec, "status": status}


def _items() -> Iterator[dict[str, Any]]:
    yield from map(_node, range(NODES))
    yield from map(_pod, range(PODS))


if __name__ == "__main__":
    dump = msgspec.json.encode({"apiVersion": "v1", "kind": "List", "items": list(_items())})
    Path(sys.argv[1]).write_bytes(msgspec.json.format(dump, indent=4))
