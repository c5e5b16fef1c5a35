"""Random small clusters and what happens in them, as the oracle's objects and as manifests."""

import itertools
import random
from collections import Counter

from tests.devices.manifests import claim, device_class, resource_slice
from tests.gangs.support import LABEL, group, quota
from tests.harness import objects
from tests.oracle.rules import CPU, DEVICES, GPU, Gang, Node, Pod, Quota, World, use_of

TEAMS = ("red", "blue", "free")  # The last has no quota.
_NAMES = {CPU: "cpu", GPU: "nvidia.com/gpu", DEVICES: "gpu.deviceclass.resource.k8s.io/devices"}
PRIORITIES = {0: "low", 5: "high"}
_MOST_PODS = 14


def _named(amounts):
    return {_NAMES[name]: amount for name, amount in amounts.items()}


def manifest_of(pod, **metadata):
    labels = {"budget": str(pod.has_budget)}
    if pod.gang:
        labels[LABEL] = pod.gang.name
        run = f"{pod.gang.name}-{pod.gang.run}"
        owner = {"apiVersion": "example.com/v1", "kind": "Run", "name": run, "uid": run, "controller": True}
        metadata["ownerReferences"] = [owner]
    ports = [{"containerPort": pod.port, "hostPort": pod.port}] if pod.port else []
    return objects.pod(
        pod.name,
        namespace=pod.team,
        labels=labels,
        metadata=metadata,
        priority=pod.priority,
        priorityClassName=PRIORITIES[pod.priority],
        containers=[objects.container(requests=_named(+pod.asks), ports=ports)],
        **({"resourceClaims": [{"name": "c", "resourceClaimName": pod.claim}]} if pod.claim else {}),
        **({"nodeName": pod.node} if pod.node else {}),
    )


class History:
    """Each change is made to `world`, and given to `cluster`, which has `apply` and `delete`."""

    def __init__(self, seed, cluster, *, claims=True, min_resources=False):
        self.dice, self.cluster, self.world = random.Random(seed), cluster, World()
        self.gangs = []
        self._numbers = itertools.count(100)
        self._claims, self._min_resources = claims and seed % 3 == 0, min_resources
        # Devices are then what is scarce, and teams are owed most of the rest.
        self._mostly_claims = self._claims and seed % 2 == 0
        self._ports, self._budgets = seed % 4 == 1, seed % 5 < 2
        # Many small pods, large preemptors and minimums close to what is used: here the choice of victims is
        # hard.
        self._crowded = seed // 50 % 2 == 1

    def begin(self):
        if self._claims:
            self.cluster.apply(device_class())
        for _ in range(2 if self._crowded else self.dice.randint(2, 3)):
            self.add_node()
        for team in TEAMS[:2]:
            self.set_quota(team)
        for team in TEAMS if self._budgets else ():
            spec = {"selector": {"matchLabels": {"budget": "True"}}, "maxUnavailable": 0}
            kind = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}
            self.cluster.apply({**kind, "metadata": {"name": "b", "namespace": team}, "spec": spec})

    def add_node(self):
        dice, name = self.dice, f"n{len(self.world.nodes)}"
        room = Counter({CPU: dice.randint(3, 6), GPU: dice.choice([0, 2, 4]), DEVICES: dice.randint(0, 2)})
        node = self.world.nodes[name] = Node(room, dice.choice("xy"))
        extra = _named({GPU: room[GPU]})
        self.cluster.apply(objects.node(name, cpu=room[CPU], extra=extra, labels={"rack": node.rack}))
        if self._claims and room[DEVICES]:
            self.cluster.apply(resource_slice(name, room[DEVICES]))

    def set_quota(self, team=None):
        dice, team = self.dice, team or self.dice.choice(TEAMS[:2])
        least = {CPU: dice.randint(1, 7), GPU: dice.randint(0, 4)}
        if self._crowded:
            used = use_of(self.world.bound(team=team))
            least = {name: max(used[name] + dice.choice([-2, -1, -1, 0, 5]), 0) for name in least}
        if self._mostly_claims:
            least[CPU] = dice.choice([least[CPU], 20])
        most = {name: amount + dice.randint(0, 6) for name, amount in least.items() if dice.random() < 0.4}
        if self._crowded:
            most.clear()
        if self._claims and dice.random() < 0.5:
            most[DEVICES] = dice.randint(1, 3)
        if self._claims and dice.random() < 0.8:
            least[DEVICES] = dice.randint(0, most.get(DEVICES, 3))
        self.world.quotas[team] = Quota(least, most)
        self.cluster.apply(quota(team, _named(least), _named(most)))

    def submit(self):
        dice, name = self.dice, f"j{next(self._numbers)}"
        if len(self.world.pods) >= _MOST_PODS:
            return self.end_job()
        team, priority = dice.choice([*TEAMS[:2], *TEAMS]), dice.choice([0, 0, 5])
        if dice.random() < 0.55:
            pod = self._pod(name, team, priority)
            singles = [each for each in self.world.bound(team=team, gang=None) if each.claim]
            if self._mostly_claims and singles and dice.random() < 0.25:
                pod.claim = dice.choice(singles).claim
            return self._create(pod)
        size = dice.randint(2, 3)
        gang = Gang(name, dice.choice([2, size]), one_rack=dice.random() < 0.25)
        pods = [self._pod(f"{name}-{number}", team, priority, gang) for number in range(size)]
        spec = {}
        if self._min_resources and dice.random() < 0.3:
            gang.minimum, gang.min_cpu, gang.one_rack = 1, sum(pod.asks[CPU] for pod in pods), False
            spec["minResources"], pods = {"cpu": str(gang.min_cpu)}, pods[:1]
        shares_a_claim = self._claims and dice.random() < 0.3
        self.gangs.append(gang)
        required = "rack" if gang.one_rack else None
        self.cluster.apply(group(name, gang.minimum, namespace=team, required=required, **spec))
        for pod in pods:
            pod.claim = name if shares_a_claim else pod.claim
            self._create(pod)
        return None

    def _pod(self, name, team, priority, gang=None):
        dice = self.dice
        cpus, gpus = ([1, 1, 2, 3], [0, 0, 1, 2]) if priority or not self._crowded else ([1], [0, 0, 1])
        if self._mostly_claims:
            cpus, gpus = [1, 1, 1, 2], [0, 0, 0, 0, 1]
        return Pod(
            name,
            team,
            priority,
            Counter({CPU: dice.choice(cpus), GPU: dice.choice(gpus)}),
            gang,
            port=80 if self._ports and dice.random() < 0.3 else None,
            claim=name if self._claims and dice.random() < (0.85 if self._mostly_claims else 0.3) else None,
            has_budget=self._budgets and dice.random() < 0.25,
        )

    def _create(self, pod):
        if pod.claim:
            manifest = claim(pod.claim)
            self.cluster.apply({**manifest, "metadata": {"name": pod.claim, "namespace": pod.team}})
        self.world.pods[pod.name] = pod
        self.cluster.apply(manifest_of(pod))

    def replace(self, pod):
        """As its controller would, after it has gone."""
        name = f"{pod.name.partition('.')[0]}.{next(self._numbers)}"
        self._create(Pod(**{**vars(pod), "name": name, "node": None}))

    def remove(self, pod):
        del self.world.pods[pod.name]
        self.cluster.delete(manifest_of(pod))

    def _any_pod(self, **fields):
        pods = self.world.bound(**fields) or list(self.world.pods.values())
        return self.dice.choice(pods) if pods else None

    def lose_pod(self):
        if pod := self._any_pod():
            self.remove(pod)
            if self.dice.random() < 0.5:
                self.replace(pod)

    def end_job(self):
        if chosen := self.world.pods and self.dice.choice(list(self.world.pods.values())):
            for pod in [
                p for p in self.world.pods.values() if p is chosen or (p.gang and p.gang is chosen.gang)
            ]:
                self.remove(pod)

    def exit_with_zero(self, pod, *, evicted=False):
        conditions = [{"type": "DisruptionTarget", "status": "True"}] if evicted else []
        del self.world.pods[pod.name]
        if pod.gang and not evicted:
            pod.gang.succeeded += 1
        self.cluster.apply({**manifest_of(pod), "status": {"phase": "Succeeded", "conditions": conditions}})

    def finish_pod(self):
        if (pod := self._any_pod()) and pod.node:
            evicted = self.dice.random() < 0.5
            self.exit_with_zero(pod, evicted=evicted)
            if evicted:
                self.replace(pod)

    def run_again(self):
        """A whole gang succeeds, and the next run keeps its PodGroup."""
        members = {gang: [pod for pod in self.world.pods.values() if pod.gang is gang] for gang in self.gangs}
        whole = [g for g, pods in members.items() if len(pods) >= g.minimum and all(pod.node for pod in pods)]
        if gang := whole and self.dice.choice(whole):
            for pod in members[gang]:
                self.exit_with_zero(pod)
            gang.run, gang.succeeded = gang.run + 1, 0
            for pod in members[gang]:
                self.replace(pod)

    def change(self):
        weights = {self.submit: 10, self.lose_pod: 3, self.end_job: 2, self.finish_pod: 2, self.run_again: 1}
        weights |= {self.set_quota: 1 + 3 * self._crowded, self.add_node: 0.3 * (len(self.world.nodes) < 4)}
        self.dice.choices(list(weights), list(weights.values()))[0]()
