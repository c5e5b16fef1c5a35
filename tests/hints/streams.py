"""Seeded histories for a `Checker`."""

import itertools

from hack.controlplane import scheduler_config
from tests.harness import objects
from tests.parity.dice import CONTROLLERS, HOSTNAME, NAMESPACE_LABELS, NAMESPACES, ZONE, Dice
from tests.parity.rules import REQUIRED
from tests.parity.world import merged

_APPS = {"app": ["web", "db"]}
_ZONES = {ZONE: ["a", "b"]}
_TEAMS = {"team": ["a", "b"]}
_SPACES = ["red", "blue"]
_TAINTS = ["dedicated", "spot"]
_GONE = "2030-01-01T00:00:00Z"

RULES = ["cordon", "taint", "selector", "ports", "room", "spread", "defaults", "near", "apart", "gates"]


def broad(checker, world, steps):
    """The differential test's clusters and pods, with pods left waiting and namespaces relabelled."""
    dice, waiting = world.dice, []
    for manifest in world.objects:
        checker.apply(manifest)
    namespaces = [each for each in world.objects if each["kind"] == "Namespace"]
    for _ in range(steps):
        for pod in [each for each in waiting if checker.node_of(each)]:
            waiting.remove(pod)
            world.bind(pod, checker.node_of(pod))
        if len(waiting) < 8 and dice.chance(0.5):
            waiting.append(world.pod())
            checker.apply(waiting[-1])
        elif waiting and dice.chance(0.1):
            checker.delete(waiting.pop(0))
        elif dice.chance(0.1):
            namespace = dice.choice(namespaces)
            labels = dice.choice([dice.labels(NAMESPACE_LABELS), *NAMESPACES.values()])
            checker.apply({**namespace, "metadata": {**namespace["metadata"], "labels": labels}})
        else:
            change = world.change()
            (checker.delete if change.verb == "delete" else checker.apply)(change.manifest)


class Narrow:
    """A tiny cluster in which only some kinds of rule occur, so that most changes matter to somebody."""

    def __init__(self, seed, rules, *, priorities=(0,)):
        self._dice, self._rules, self._priorities = Dice(seed), set(rules), priorities
        self._serial = itertools.count()
        self._node_names = [f"node-{number}" for number in range(self._dice.choice([2, 3, 4]))]
        self._objects = {}
        self._victims = []
        profile = {}
        if "defaults" in rules:
            constraint = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
            args = {"defaultingType": "List", "defaultConstraints": [constraint | {"minDomains": 3}]}
            profile = {"pluginConfig": [{"name": "PodTopologySpread", "args": args}]}
        self.config = scheduler_config({"profiles": [profile]})

    def play(self, checker, steps):
        self._checker = checker
        changes = [self._new_pod] * 3 + [self._change_pod] * 4 + [self._change_node] * 3
        if self._rules & {"near", "apart"}:
            changes += [self._change_namespace] * 2
        if "defaults" in self._rules:
            changes += [self._change_owner] * 4
        for _ in range(steps):
            (self._evict if self._victims and self._dice.chance(0.3) else self._dice.choice(changes))()

    def _apply(self, manifest):
        metadata = manifest["metadata"]
        self._objects[manifest["kind"], metadata.get("namespace"), metadata["name"]] = manifest
        self._note(self._checker.apply(manifest))

    def _delete(self, manifest):
        metadata = manifest["metadata"]
        del self._objects[manifest["kind"], metadata.get("namespace"), metadata["name"]]
        self._note(self._checker.delete(manifest))

    def _note(self, decisions):
        self._victims += [victim for each in decisions for victim in getattr(each, "victims", ())]

    def _evict(self):
        victim = self._victims.pop(0)
        if manifest := self._objects.get(("Pod", victim.namespace, victim.name)):
            self._delete(manifest)

    def _pods(self):
        return [each for each in self._objects.values() if each["kind"] == "Pod"]

    def _with(self, rule, probability=0.6):
        return rule in self._rules and self._dice.chance(probability)

    # Pods

    def _new_pod(self):
        dice = self._dice
        if len(self._pods()) >= 9:
            return self._delete(dice.choice(self._pods()))
        spec, metadata, status = self._spec(), {}, None
        if dice.chance(0.2):
            spec["nodeName"] = dice.choice(self._node_names)
        elif dice.chance(0.15):
            spec["schedulerName"], status = "other", {"nominatedNodeName": dice.choice(self._node_names)}
        elif self._with("gates"):
            spec["schedulingGates"] = [{"name": "example.com/hold"}]
        if self._with("defaults"):
            kind = dice.choice(list(CONTROLLERS))
            owner = {"apiVersion": CONTROLLERS[kind], "kind": kind, "name": "owner", "controller": True}
            metadata = {"ownerReferences": [owner]}
        namespace = dice.choice(_SPACES) if self._rules & {"near", "apart"} else "red"
        name, labels = f"pod-{next(self._serial)}", dice.labels(_APPS)
        return self._apply(
            objects.pod(name, namespace=namespace, labels=labels, metadata=metadata, status=status, **spec)
        )

    def _spec(self):
        dice = self._dice
        ports = [{"containerPort": 80, "hostPort": 80}] if self._with("ports") else []
        requests = {"cpu": dice.randint(1, 4)} if "room" in self._rules else {}
        spec = {
            "priority": dice.choice(self._priorities),
            "containers": [objects.container(requests=requests, ports=ports)],
            "affinity": {},
        }
        if self._with("selector"):
            spec["nodeSelector"] = dice.label(_ZONES)
        if self._with("selector", 0.3):
            name = {"key": "metadata.name", "operator": "In", "values": [dice.choice(self._node_names)]}
            spec["affinity"]["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": [{"matchFields": [name]}]}}
        for rule, field in (("near", "podAffinity"), ("apart", "podAntiAffinity")):
            if self._with(rule):
                spec["affinity"][field] = {REQUIRED: dice.several(self._term, dice.choice([1, 1, 2]))}
        if self._with("spread", 0.8):
            constraint = {
                "maxSkew": 1,
                "topologyKey": dice.choice([ZONE, HOSTNAME]),
                "whenUnsatisfiable": "DoNotSchedule",
                "labelSelector": {"matchLabels": dice.label(_APPS)},
                "minDomains": dice.choice([1, 1, 3]),
                "nodeTaintsPolicy": dice.choice(["Honor", "Ignore"]),
                "nodeAffinityPolicy": dice.choice(["Honor", "Ignore"]),
            }
            spec["topologySpreadConstraints"] = [constraint]
        return spec

    def _term(self):
        dice = self._dice
        return {
            "topologyKey": dice.choice([ZONE, HOSTNAME]),
            "labelSelector": {"matchLabels": dice.label(_APPS)},
            **dice.fields(namespaceSelector=(0.5, lambda: dice.selector(_TEAMS))),
        }

    def _change_pod(self):
        dice = self._dice
        if not self._pods():
            return None
        pod = dice.choice(self._pods())
        spec, waiting = pod["spec"], not self._checker.node_of(pod)
        patches = [{"metadata": {"labels": {"app": dice.choice([*_APPS["app"], None])}}}] * 2
        patches += [{"metadata": {"deletionTimestamp": _GONE}}, {"status": {"phase": "Succeeded"}}, None]
        if "room" in self._rules:
            smaller = {**spec["containers"][0], "resources": {"requests": {"cpu": "500m"}}}
            patches += [{"spec": {"containers": [smaller]}}] * 2
        if waiting and self._rules & {"taint", "cordon"}:
            toleration = {
                "key": dice.choice([*_TAINTS, "node.kubernetes.io/unschedulable"]),
                "operator": "Exists",
            }
            patches += [{"spec": {"tolerations": [*spec.get("tolerations", ()), toleration]}}] * 4
        if waiting and "selector" in self._rules:
            patches += [{"spec": {"nodeSelector": dice.label(_ZONES)}}] * 2
        if waiting and "defaults" in self._rules:
            patches += [{"metadata": {"ownerReferences": None}}]
        if "schedulingGates" in spec:
            patches += [{"spec": {"schedulingGates": None}}] * 4
        if waiting and spec["schedulerName"] == "other":
            patches += [{"status": {"nominatedNodeName": dice.choice([*self._node_names, None])}}] * 3
            patches += [{"spec": {"nodeName": dice.choice(self._node_names)}}]
        patch = dice.choice(patches)
        if patch is None or pod.get("status", {}).get("phase") == "Succeeded":
            return self._delete(pod)
        return self._apply(merged(pod, patch))

    # Everything else

    def _change_node(self):
        dice = self._dice
        name = dice.choice(self._node_names)
        taints = [{"key": dice.choice(_TAINTS), "effect": "NoSchedule"}] if self._with("taint") else []
        fresh = objects.node(
            name,
            cpu=dice.choice([2, 3, 4]),
            pods=dice.choice([2, 110]) if "room" in self._rules else 110,
            labels=dice.labels(_ZONES),
            spec={"taints": taints, "unschedulable": self._with("cordon", 0.8)},
        )
        node = self._objects.get(("Node", None, name))
        if node is None:
            return self._apply(fresh)
        if dice.chance(0.25):
            return self._delete(node)
        part = dice.choice(["metadata", "spec", "status"])
        return self._apply({**node, part: fresh[part]})

    def _change_namespace(self):
        metadata = {"name": self._dice.choice(_SPACES), "labels": self._dice.labels(_TEAMS)}
        self._apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})

    def _change_owner(self):
        dice = self._dice
        kind, api_version = dice.choice([("Service", "v1"), *CONTROLLERS.items()])
        if (existing := self._objects.get((kind, "red", "owner"))) and dice.chance(0.5):
            return self._delete(existing)
        selector = dice.label(_APPS) if api_version == "v1" else {"matchLabels": dice.label(_APPS)}
        metadata = {"name": "owner", "namespace": "red"}
        return self._apply(
            {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": {"selector": selector}}
        )
