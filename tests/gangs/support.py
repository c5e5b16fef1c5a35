"""Manifests for gangs and quotas, and an offline scheduler on a fake clock."""

from scheduler.core.decisions import Placement
from tests.core.offline import OfflineCluster
from tests.harness.objects import pod

X_K8S = "scheduling.x-k8s.io/v1alpha1"
VOLCANO = "scheduling.volcano.sh/v1beta1"
NATIVE = "scheduling.k8s.io/v1beta1"
NATIVE_1_36 = "scheduling.k8s.io/v1alpha2"
LABEL = "scheduling.x-k8s.io/pod-group"


def group(name, minimum, *, namespace="default", api=X_K8S, required=None, preferred=None, created=0, **spec):
    topology = {
        "berth.scheduler/required-topology": required,
        "berth.scheduler/preferred-topology": preferred,
    }
    metadata = {"name": name, "namespace": namespace, "annotations": {k: v for k, v in topology.items() if v}}
    if created:
        metadata["creationTimestamp"] = f"2030-01-01T00:00:{created:02}Z"
    return {
        "apiVersion": api,
        "kind": "PodGroup",
        "metadata": metadata,
        "spec": {"minMember": minimum, **spec},
    }


def members(name, cpus, **fields):
    """One pod for each entry of `cpus`, named `<name>-<number>`."""
    labels = {LABEL: name, **fields.pop("labels", {})}
    return [pod(f"{name}-{n}", requests={"cpu": cpu}, labels=labels, **fields) for n, cpu in enumerate(cpus)]


def gang(name, cpus, minimum=None, *, required=None, preferred=None, created=0, **fields):
    namespace = fields.get("namespace", "default")
    header = group(
        name,
        minimum or len(cpus),
        namespace=namespace,
        required=required,
        preferred=preferred,
        created=created,
    )
    return [header, *members(name, cpus, **fields)]


def native_group(name, minimum=None, *, api=NATIVE, topology=None, **spec):
    """Without a minimum it is a basic one."""
    spec = {"schedulingPolicy": {"gang": {"minCount": minimum}} if minimum else {"basic": {}}, **spec}
    if topology:
        spec["schedulingConstraints"] = {"topology": [{"key": topology}]}
    metadata = {"name": name, "namespace": "default"}
    return {"apiVersion": api, "kind": "PodGroup", "metadata": metadata, "spec": spec}


def native_members(name, cpus, **fields):
    link = {"podGroupName": name}
    return [
        pod(f"{name}-{n}", requests={"cpu": cpu}, schedulingGroup=link, **fields)
        for n, cpu in enumerate(cpus)
    ]


def on(nodes, manifests):
    """The manifests, with their pods bound to these nodes in turn."""
    for manifest, name in zip((each for each in manifests if each["kind"] == "Pod"), nodes, strict=False):
        manifest["spec"]["nodeName"] = name
    return manifests


def quota(namespace, minimum=None, maximum=None):
    spec = {"min": minimum, "max": maximum}
    spec = {
        key: {name: str(amount) for name, amount in value.items()} for key, value in spec.items() if value
    }
    return {
        "apiVersion": X_K8S,
        "kind": "ElasticQuota",
        "metadata": {"name": "q", "namespace": namespace},
        "spec": spec,
    }


def definition(api, kind, *, status=True):
    group_name, version = api.split("/")
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    approval = {"api-approved.kubernetes.io": "unapproved, for tests"}  # Groups under k8s.io need it.
    served = {"name": version, "served": True, "storage": True, "schema": schema}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group_name}", "annotations": approval},
        "spec": {
            "group": group_name,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{**served, "subresources": {"status": {}} if status else {}}],
        },
    }


def with_args(plugin, **args):
    return {"profiles": [{"pluginConfig": [{"name": plugin, "args": args}]}]}


class Offline:
    def __init__(self, *manifests, config=None, registry=None):
        self.scheduler = OfflineCluster(config, registry)
        self.cache = self.scheduler.cache
        self.refusals = {}
        self.victims = set()
        self.apply(*manifests)

    def apply(self, *manifests):
        for manifest in manifests:
            self.scheduler.apply(manifest)
        self.settle()

    def delete(self, *names, namespace="default"):
        for name in names:
            self.scheduler.delete(pod(name, namespace=namespace))
        self.settle()

    def wait(self, seconds):
        self.scheduler.clock.advance(seconds)
        self.settle()

    def settle(self):
        for _ in range(500):
            if not (decisions := self.scheduler.step()):
                return
            for decision in decisions:
                if isinstance(decision, Placement):
                    self.refusals.pop(decision.pod.name, None)
                else:
                    self.refusals[decision.pod.name] = decision
                    self.victims |= {victim.name for victim in decision.victims}
        raise AssertionError("the queue never came to rest")

    def nodes(self, prefix=""):
        """The node of each bound pod whose name begins so, in order of name."""
        return [
            p.node_name
            for p in sorted(self.cache.pods, key=lambda p: p.name)
            if p.node_name and p.name.startswith(prefix)
        ]
