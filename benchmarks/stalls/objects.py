"""The objects that the workloads are made of."""

from typing import Any

from benchmarks.devices import DEVICE_API, gpu_claim, gpu_class, gpu_slice
from benchmarks.gangs import GROUP, VERSION
from benchmarks.workloads import HOSTNAME, NODES, REQUIRED, Manifest, Write, make_pod, node, term

RACK = "example.com/rack"
GPU = "example.com/gpu"
LICENCE = "example.com/licence"  # Only pods that ask for it go to the extender.
_POOL = "example.com/pool"


def nodes(count: int, *, first: int = 0, pool: str = "", **capacity: str) -> list[Write]:
    """Dealt round racks of ten. Those of a pool take only the pods that have `in_pool`."""
    manifests = [node(number) for number in range(first, first + count)]
    for number, each in enumerate(manifests):
        each["metadata"]["labels"][RACK] = f"{pool or 'rack'}-{number % max(1, count // 10)}"
        each["status"]["capacity"] |= capacity
        if pool:
            each["metadata"]["labels"][_POOL] = pool
            each["spec"] = {"taints": [{"key": _POOL, "value": pool, "effect": "NoSchedule"}]}
    return [("POST", NODES, each) for each in manifests]


def in_pool(pool: str) -> Manifest:
    return {"nodeSelector": {_POOL: pool}, "tolerations": [{"key": _POOL, "value": pool}]}


def pod(
    name: str,
    app: str = "bench",
    cpu: str = "100m",
    memory: str = "100Mi",
    *,
    namespace: str = "default",
    labels: Manifest | None = None,
    limits: Manifest | None = None,
    **spec: Any,
) -> Manifest:
    # No kubelet is there to finish a deletion.
    manifest = make_pod(app, cpu, memory, **{"terminationGracePeriodSeconds": 0, **spec})
    manifest["metadata"] |= {"name": name, "namespace": namespace}
    manifest["metadata"]["labels"] |= labels or {}
    manifest["spec"]["containers"][0]["resources"]["limits"] = limits or {}
    return manifest


def running(number: int, node_count: int, app: str = "running", cpu: str = "100m", **more: Any) -> Manifest:
    return pod(f"{app}-{number}", app, cpu, nodeName=f"node-{number % node_count}", **more)


def apart_from(app: str) -> Manifest:
    return {"podAntiAffinity": {REQUIRED: [term(HOSTNAME, app)]}}


def create(manifest: Manifest) -> Write:
    return "POST", f"/api/v1/namespaces/{manifest['metadata']['namespace']}/pods", manifest


def delete(manifest: Manifest) -> Write:
    return "DELETE", f"{create(manifest)[1]}/{manifest['metadata']['name']}", {}


def bind(manifest: Manifest, node_name: str) -> Write:
    binding = {"metadata": {"name": manifest["metadata"]["name"]}, "target": {"name": node_name}}
    return "POST", f"{delete(manifest)[1]}/binding", binding


def namespace(name: str) -> Write:
    return "POST", "/api/v1/namespaces", {"metadata": {"name": name}}


def pod_group(name: str, size: int, topology: str = "") -> Write:
    """`topology` is "required" or "preferred", and applies to racks."""
    annotations = {f"berth.scheduler/{topology}-topology": RACK} if topology else {}
    return _custom("PodGroup", "default", {"name": name, "annotations": annotations}, {"minMember": size})


def members(gang: str, size: int, **more: Any) -> list[Manifest]:
    return [pod(f"{gang}-{each}", gang, labels={f"{GROUP}/pod-group": gang}, **more) for each in range(size)]


def quota(team: str, least_cpus: int) -> Write:
    spec = {"min": {"cpu": str(least_cpus)}, "max": {"cpu": "100000"}}
    return _custom("ElasticQuota", team, {"name": "quota"}, spec)


def _custom(kind: str, team: str, metadata: Manifest, spec: Manifest) -> Write:
    manifest = {"apiVersion": f"{GROUP}/{VERSION}", "kind": kind, "metadata": metadata, "spec": spec}
    return "POST", f"/apis/{GROUP}/{VERSION}/namespaces/{team}/{kind.lower()}s", manifest


def budgets(apps: list[tuple[str, str]]) -> list[Write]:
    """For each namespace and app, one that allows a disruption, with the status that its controller gives."""
    made: list[Write] = []
    statuses: list[Write] = []
    for team, app in apps:
        path = f"/apis/policy/v1/namespaces/{team}/poddisruptionbudgets"
        spec = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": app}}}
        made.append(("POST", path, {"metadata": {"name": app}, "spec": spec}))
        status = {"observedGeneration": 1, "disruptionsAllowed": 1}
        statuses.append(("PATCH", f"{path}/{app}/status", {"status": status}))
    return made + statuses


def devices(node_count: int) -> list[Write]:
    slices: list[Write] = [("POST", f"{DEVICE_API}/resourceslices", gpu_slice(n)) for n in range(node_count)]
    return [("POST", f"{DEVICE_API}/deviceclasses", gpu_class()), *slices]


def claim(number: int, kind: int, team: str = "default") -> Write:
    """Each kind has a CEL selector of its own."""
    return "POST", f"{DEVICE_API}/namespaces/{team}/resourceclaims", gpu_claim(number, f"{1024 + kind}Mi")


def claiming(number: int) -> Manifest:
    return {"resourceClaims": [{"name": "gpu", "resourceClaimName": f"claim-{number}"}]}
