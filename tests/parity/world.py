"""A generated cluster and its history. It needs no API server, and a seed fixes all of it.

world = World(seed)
world.config, world.objects    # a KubeSchedulerConfiguration, and the manifests that exist at first
pod = world.pod()              # a new pending pod
world.bind(pod, node_name)     # tell the world where it went; returns the bound manifest
change = world.change()        # something happens
"""

import itertools
from dataclasses import dataclass

from hack.controlplane import scheduler_config
from tests.harness import objects
from tests.parity import pods, profiles, rules
from tests.parity.dice import (
    CONTROLLERS,
    EXTENDED,
    HUGEPAGES,
    IMAGE_MEGABYTES,
    KEYED_LABELS,
    NAMESPACES,
    NODE_LABELS,
    POD_LABELS,
    Dice,
)


@dataclass(frozen=True)
class Change:
    """`manifest` is the whole object afterwards (for a delete, before); the rest tells an API server how."""

    verb: str  # create, patch, terminate or delete
    manifest: dict
    patch: dict | None = None
    subresource: str | None = None


class World:
    def __init__(self, seed, *, nodes=None, profile_count=5):
        self.dice = dice = Dice(seed)
        self._serial = itertools.count()
        self._labelled = dice.choice([1, 0.9, 0.7])
        self.nodes = {}
        self.placed = {}
        self._gone = []
        for _ in range(nodes or dice.choice([4, 8, 12, 18, 30])):
            self._add_node(images=dice.chance(0.6))
        self.first_node = next(iter(self.nodes))  # Never deleted.

        generated = [
            profiles.profile(dice, f"profile-{n}", list(self.nodes)) for n in range(1, profile_count)
        ]
        self.config = scheduler_config({"profiles": [{}, *generated]})
        for _ in self.nodes:
            self._add_placed_pod()
        self.objects = [*self._surroundings(), *self.nodes.values(), *self.placed.values()]

    def pod(self):
        pod = pods.pod(self.dice, f"pod-{next(self._serial)}", list(self.nodes))
        pod["spec"]["schedulerName"] = self.dice.choice(self.config["profiles"])["schedulerName"]
        return _identified(pod)

    def bind(self, pod, node_name):
        bound = self.placed[pod["metadata"]["name"]] = merged(pod, {"spec": {"nodeName": node_name}})
        return bound

    def change(self):
        dice = self.dice
        if dice.chance(0.1) or not self.placed:
            return self._add_placed_pod()
        if dice.chance(0.5):
            return self._change_pod(self.placed[dice.choice(sorted(self.placed))])
        return self._change_node(self.nodes[dice.choice(list(self.nodes))])

    def delete_pod(self):
        return Change("delete", self.placed.pop(self.dice.choice(sorted(self.placed))))

    def _change_pod(self, pod):
        dice, name = self.dice, pod["metadata"]["name"]
        match dice.choice(["delete", "relabel", "relabel", "terminate", "finish", "resize"]):
            case "relabel":
                return self._patch(self.placed, pod, self._relabelling(POD_LABELS | KEYED_LABELS))
            case "terminate":
                self.placed[name] = merged(pod, {"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}})
                return Change("terminate", self.placed[name])
            case "finish":
                ending = {"status": {"phase": dice.choice(["Succeeded", "Failed"])}}
                return Change("patch", merged(self.placed.pop(name), ending), ending, "status")
            case "resize":
                return self._patch(self.placed, pod, {"status": pods.resizing_status(dice, pod)}, "status")
        return self.delete_pod()

    def _change_node(self, node):
        dice, name = self.dice, node["metadata"]["name"]
        # kube-scheduler's count of the nodes that hold an image depends on the order of events,
        # so nodes with images neither come nor go.
        removable = name != self.first_node and "images" not in node["status"]
        match dice.choice(["relabel", "relabel", "relabel", "taint", "cordon", "resize", "add", "delete"]):
            case "taint":
                return self._patch(self.nodes, node, {"spec": {"taints": self._taints() or None}})
            case "cordon":
                return self._patch(self.nodes, node, {"spec": {"unschedulable": dice.chance(0.25) or None}})
            case "resize":
                allocatable = self._new_node(name)["status"]["allocatable"]
                return self._patch(self.nodes, node, {"status": {"allocatable": allocatable}}, "status")
            case "add" if len(self.nodes) < 100:  # Above that, kube-scheduler scores only a sample.
                return self._add_node(images=False)
            case "delete" if removable:
                self._gone.append(name)
                return Change("delete", self.nodes.pop(name))
        return self._patch(self.nodes, node, self._relabelling(NODE_LABELS))

    def _relabelling(self, vocabulary):
        keys = self.dice.some(vocabulary, 2)
        return {"metadata": {"labels": {key: self.dice.choice([*vocabulary[key], None]) for key in keys}}}

    def _patch(self, store, manifest, patch, subresource=None):
        after = store[manifest["metadata"]["name"]] = merged(manifest, patch)
        return Change("patch", after, patch, subresource)

    def _taints(self):
        return rules.taints(self.dice) if self.dice.chance(0.35) else []

    def _new_node(self, name):
        dice = self.dice
        extra = {resource: dice.choice([0, 1, 4, 8]) for resource in EXTENDED if dice.chance(0.5)}
        extra |= dice.labels({"ephemeral-storage": ["10Gi", "100G"], HUGEPAGES: ["128Mi", "1Gi"]}, 0.7)
        return objects.node(
            name,
            cpu=dice.choice([2, "3900m", 4, 8, 16, 64]),
            memory=dice.choice(["4Gi", "7777Mi", "16e9", "32Gi", "1Ti"]),
            pods=dice.choice([3, 8, 110, 110, 110]),
            labels=dice.labels(NODE_LABELS, self._labelled),
            spec={"taints": self._taints(), **dice.fields(unschedulable=(0.06, lambda: True))},
            extra=extra,
        )

    def _add_node(self, *, images):
        returns = self._gone and self.dice.chance(0.5)  # To the pods that outlived it.
        name = self._gone.pop() if returns else f"node-{next(self._serial)}"
        node = self.nodes[name] = _identified(self._new_node(name))
        if images:
            node["status"]["images"] = [
                {"names": [image], "sizeBytes": IMAGE_MEGABYTES[image] * 10**6}
                for image in self.dice.some(IMAGE_MEGABYTES, 3)
            ]
        return Change("create", node)

    def _add_placed_pod(self):
        # Two pods never share a host port: no kubelet would run both, and when one of them
        # leaves, kube-scheduler takes the port to be free.
        node = self.dice.choice(list(self.nodes))
        neighbours = (pod for pod in self.placed.values() if pod["spec"]["nodeName"] == node)
        taken = set().union(*map(pods.host_ports, neighbours))
        pod = pods.pod(
            self.dice, f"placed-{next(self._serial)}", list(self.nodes), placed=True, taken_ports=taken
        )
        pod["spec"]["schedulerName"] = "default-scheduler"
        return Change("create", self.bind(_identified(pod), node))

    def _surroundings(self):
        """Namespaces, the class that gives overhead, and what default spread constraints select by."""
        dice = self.dice
        yield _manifest(
            "node.k8s.io/v1",
            "RuntimeClass",
            {"name": "sandbox"},
            handler="h",
            overhead={"podFixed": pods.OVERHEAD},
        )
        for namespace, labels in NAMESPACES.items():
            yield _manifest("v1", "Namespace", {"name": namespace, "labels": labels})
            for number in range(dice.randint(0, 3)):
                spec = {"clusterIP": "None", **dice.fields(selector=(0.9, lambda: dice.label(POD_LABELS)))}
                yield _manifest("v1", "Service", {"name": f"s{number}", "namespace": namespace}, spec=spec)
            for kind, app in dice.some(itertools.product(CONTROLLERS, POD_LABELS["app"]), 9, least=5):
                labels = {"app": app}
                expressions = {"matchExpressions": [{"key": "app", "operator": "In", "values": [app, "web"]}]}
                selector = dice.choice([{"matchLabels": labels}, expressions])
                spec = {
                    "selector": labels if kind == "ReplicationController" else selector,
                    "template": {
                        "metadata": {"labels": labels},
                        "spec": {"containers": [objects.container()]},
                    },
                }
                yield _manifest(CONTROLLERS[kind], kind, {"name": app, "namespace": namespace}, spec=spec)


def merged(document, patch):
    """A JSON merge patch, applied to a copy."""
    if not isinstance(patch, dict):
        return patch
    result = dict(document) if isinstance(document, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


def _manifest(api_version, kind, metadata, **fields):
    return _identified({"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields})


def _identified(manifest):
    """Give it a UID, for use without an API server; a server replaces it."""
    metadata = manifest["metadata"]
    metadata["uid"] = "-".join([manifest["kind"], metadata.get("namespace", ""), metadata["name"]])
    return manifest
