"""The promises of docs/gangs.md, judged by brute force on a small cluster. It imports nothing from berth.

Where the docs leave berth a choice, a question has two forms. With `surely` it holds under every reading, and
berth must then act. Without, it holds under some reading, and berth may act.
"""

import itertools
from collections import Counter
from dataclasses import dataclass, field

CPU, GPU, DEVICES = "cpu", "gpu", "devices"  # Devices come through claims, one each.


@dataclass
class Node:
    room: Counter
    rack: str


@dataclass(eq=False)
class Gang:
    name: str
    minimum: int
    one_rack: bool
    min_cpu: int = 0
    run: int = 0
    succeeded: int = 0


@dataclass(eq=False)
class Pod:
    name: str
    team: str
    priority: int
    asks: Counter
    gang: Gang | None = None
    port: int | None = None
    claim: str | None = None
    has_budget: bool = False
    """A disruption budget covers it, and allows no disruption."""
    node: str | None = None

    def __repr__(self):
        extras = (self.port, self.claim, self.has_budget and "budget", self.gang and self.gang.minimum)
        return f"{self.name}({self.team} p{self.priority} {dict(+self.asks)} {extras} on {self.node})"


@dataclass
class Quota:
    min: dict
    max: dict


def use_of(pods):
    total = {name: sum(pod.asks[name] for pod in pods) for name in (CPU, GPU)}
    return +Counter({**total, DEVICES: len({pod.claim for pod in pods} - {None})})


def joined_by_claims(groups):
    """Pods that share a claim give its device back together."""
    joined = {}
    for number, group in enumerate(groups):
        joined.setdefault((len(group) == 1 and group[0].claim) or number, []).extend(group)
    return list(joined.values())


def subsets(items, least=0):
    sizes = range(least, len(items) + 1)
    return itertools.chain.from_iterable(itertools.combinations(items, size) for size in sizes)


@dataclass
class World:
    nodes: dict = field(default_factory=dict)
    quotas: dict = field(default_factory=dict)
    pods: dict = field(default_factory=dict)
    devices_by_priority: bool = False

    def bound(self, **fields):
        pods = [pod for pod in self.pods.values() if pod.node]
        for name, value in fields.items():
            pods = [pod for pod in pods if getattr(pod, name) == value]
        return pods

    def free(self, resource):
        return sum(node.room[resource] for node in self.nodes.values()) - use_of(self.bound())[resource]

    def missing(self, gang, without=()):
        staying = [pod for pod in self.bound(gang=gang) if pod not in without]
        return max(gang.minimum - gang.succeeded - len(staying), 0)

    def waiting_units(self):
        """Each is some waiting pods, and how many of them must be placed together."""
        waiting = [pod for pod in self.pods.values() if not pod.node]
        short = dict.fromkeys(pod.gang for pod in waiting if pod.gang and self.missing(pod.gang))
        gangs = [([pod for pod in waiting if pod.gang is gang], self.missing(gang)) for gang in short]
        return gangs + [([pod], 1) for pod in waiting if pod.gang not in short]

    # Placements. Each maps pods to the names of nodes.

    def placements(self, pods, needed):
        """Those that break no rule which evictions could not cure."""
        for chosen in itertools.combinations(pods, needed):
            if self.within_max(chosen):
                every = itertools.product(self.nodes, repeat=needed)
                yield from filter(self.is_coherent, (dict(zip(chosen, each, strict=True)) for each in every))

    def asked_by(self, pods):
        """A claim that the team holds already adds nothing to its use."""
        before = self.bound(team=pods[0].team)
        return use_of([*before, *pods]) - use_of(before)

    def within_max(self, pods):
        quota, asked = self.quotas.get(pods[0].team), self.asked_by(pods)
        after = use_of([*self.bound(team=pods[0].team), *pods])
        return not quota or all(after[name] <= most for name, most in quota.max.items() if asked[name])

    def is_coherent(self, placement):
        """A claim's pods share its node, and a gang its rack."""
        where = {pod: pod.node for pod in self.bound()} | placement
        claims = {(pod.claim, node) for pod, node in where.items() if pod.claim}
        gang = next(iter(placement)).gang
        racks = {self.nodes[node].rack for pod, node in where.items() if gang and pod.gang is gang}
        return len(claims) == len(dict(claims)) and not (gang and gang.one_rack and len(racks) > 1)

    def obstacles(self, placement, without=(), keeping=()):
        """By node, the resources that it would have too little of, and "port" for a clash.

        The devices of the pods in `keeping` count as taken even if those pods go.
        """
        found = {}
        for name in set(placement.values()):
            arriving = [pod for pod, node in placement.items() if node == name]
            pods = arriving + [pod for pod in self.bound(node=name) if pod not in without]
            ports = [pod.port for pod in pods if pod.port]
            room = self.nodes[name].room
            excess = {each for each in (CPU, GPU) if sum(pod.asks[each] for pod in pods) > room[each]}
            holders = pods + [pod for pod in keeping if pod.node == name]
            excess |= {DEVICES} if len({pod.claim for pod in holders} - {None}) > room[DEVICES] else set()
            if lacks := excess | ({"port"} if len(ports) > len(set(ports)) else set()):
                found[name] = lacks
        return found

    # Victims

    def taken_with(self, victims):
        """A gang that they leave below its minimum goes whole. Each entry is one such gang, or one pod."""
        gangs = dict.fromkeys(pod.gang for pod in victims if pod.gang and pod.gang.minimum > 1)
        broken = [gang for gang in gangs if self.missing(gang, victims)]
        return [self.bound(gang=gang) for gang in broken] + [[p] for p in victims if p.gang not in broken]

    def does_harm(self, victims):
        gangs = (pod.gang for pod in victims if pod.gang and pod.gang.minimum > 1)
        return any(pod.has_budget for pod in victims) or any(self.missing(gang, victims) for gang in gangs)

    def is_owed(self, pods, needed, *, surely):
        """Whether these pods keep their team within its minimum."""
        quota, before = self.quotas.get(pods[0].team), self.bound(team=pods[0].team)

        def is_within(chosen):
            after = use_of([*before, *chosen])
            return all(after[name] <= quota.min[name] for name in self.asked_by(chosen) if name in quota.min)

        return bool(quota) and (all if surely else any)(map(is_within, itertools.combinations(pods, needed)))

    def keep_their_devices(self, preemptor, owed, victims):
        """The victims that may be evicted for their room at most."""
        return [
            pod
            for pod in victims
            if not (self.devices_by_priority and pod.priority < preemptor.priority)
            and not (DEVICES in owed and pod.team != preemptor.team and pod.team in self.quotas)
        ]

    def owed_by_minimum(self, pods):
        listed = self.quotas[pods[0].team].min
        return {name for name in self.asked_by(pods) if name in listed}

    def may_evict(self, preemptor, owed, victims, short):
        """`short` are the resources that the preemptor lacks."""
        if any(pod.gang and pod.gang is preemptor.gang for pod in victims):
            return False
        groups = joined_by_claims(self.taken_with(victims))
        for team in {pod.team for pod in victims}:
            theirs = [group for group in groups if group[0].team == team]
            if team == preemptor.team or team not in self.quotas:
                if any(pod.priority >= preemptor.priority for group in theirs for pod in group):
                    return False
            elif not any(
                self._each_has_a_ground(preemptor, owed, order, short)
                for order in itertools.permutations(theirs)
            ):
                return False
        return True

    def _each_has_a_ground(self, preemptor, owed, groups, short):
        team = groups[0][0].team
        borrowed, listed = use_of(self.bound(team=team)), self.quotas[team].min
        borrowed.subtract(listed)

        def at_stake(held):
            """GPUs and devices are taken only from those who have borrowed them."""
            return (
                [scarce] if (scarce := held & short & {GPU, DEVICES}) else [{n} for n in held & short or held]
            )

        for group in groups:
            held, priority = use_of(group), max(pod.priority for pod in group)
            reclaims = (
                priority <= preemptor.priority
                and DEVICES not in set(held) & short - owed
                and any(all(borrowed[name] > 0 for name in names) for names in at_stake(set(held) & owed))
            )
            governed = set(held) & set(listed)
            spare = {name for name in governed if borrowed[name] >= held[name]}
            outranks = (
                priority < preemptor.priority and spare and governed & (short | {GPU, DEVICES}) <= spare
            )
            if not (reclaims or outranks):
                return False
            borrowed.subtract(held)
        return True

    def readings_of_short(self, placement):
        """The members of a gang may each lack something else."""
        obstacles = self.obstacles(placement)
        short = set().union(*obstacles.values()) - {"port"}
        if len(placement) == 1:
            return [short]
        return [set(each) for each in subsets(sorted(short))]

    def preemptions(self, pods, needed):
        """Each placement with each set of victims that surely may be evicted for it."""
        preemptor, is_owed = pods[0], self.is_owed(pods, needed, surely=True)
        possible = [pod for pod in self.bound() if pod.priority < preemptor.priority + is_owed]
        for placement in self.placements(pods, needed) if possible else ():
            if self.obstacles(placement, without=possible):
                continue
            obstacles, readings = self.obstacles(placement), self.readings_of_short(placement)
            owed = self.owed_by_minimum(list(placement)) if is_owed else set()
            for some in subsets([pod for pod in possible if pod.node in obstacles], least=1):
                victims = [pod for group in self.taken_with(some) for pod in group]
                keeping = self.keep_their_devices(preemptor, owed, victims)
                if not self.obstacles(placement, victims, keeping) and all(
                    self.may_evict(preemptor, owed, victims, short) for short in readings
                ):
                    yield placement, victims
