"""What each team's pods use, want and have been promised."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import numpy as np

from scheduler.cache.cache import Cache
from scheduler.cache.events import PENDING_PODS, Event
from scheduler.cache.nodes import Ints
from scheduler.cache.reservation import Purpose, Reservation
from scheduler.cache.status_changes import SkipsStatusChanges
from scheduler.framework import NODES, PODS, Action, NodeInfo, Pod
from scheduler.gangs.groups import changed_group
from scheduler.gangs.owners import Owners
from scheduler.model.device_claims import RESOURCE_CLAIMS
from scheduler.model.pod import is_daemon
from scheduler.teams.min_resources import MinResourcesDemand
from scheduler.teams.sizes import GPU, GPU_MODEL, MODEL_PREFIX, Sizes
from scheduler.teams.tally import Tally
from scheduler.teams.tree import Applicant, Membership, Team, Tree

_NOBODY = Applicant("", "", "", False)
_MAY_CHANGE_SIZES = Action.ADD | Action.UPDATE_NODE_ALLOCATABLE | Action.UPDATE_NODE_LABEL


class Accounts(SkipsStatusChanges):
    """An account is a number that stands for one `Applicant`. It is an aggregate, and so follows trials."""

    def __init__(self, cache: Cache, owners: Owners, sizes: Sizes, before_change: Callable[[], None]) -> None:
        self._cache = cache
        self._owners = owners
        self._sizes = sizes
        self._before_change = before_change
        self.ignores_team_labels = False
        """For a trace that names teams, when the replay is given none."""
        self._numbers: dict[Applicant, int] = {_NOBODY: 0}
        self._memberships: list[Membership] = []
        self._rows: Ints | None = None
        self._places: dict[int, Counter[tuple[str, int]]] = {}
        self._placed: dict[str, int] = {}
        self._largest: dict[str, int] = {}
        self._pods: dict[str, Pod] = {}
        self._terminating: dict[str, Pod] = {}
        self.used = Tally(sizes.of_claim, self._path_of)
        """By placed pods, those on their way out too."""
        self.demand = Tally(sizes.of_claim, self._path_of_demand)
        """Of placed and waiting pods, unless terminating, gated or too large. No trial changes it."""
        self.waiting = Tally(sizes.of_claim, self._path_of)
        """Of berth's pods that have no node, unless they are terminating or gated. It is only reported."""
        self.promised = Tally(sizes.of_claim, self._path_of)
        """To nominated pods, and to gangs for the members that they are about to get."""
        self._min_resources = MinResourcesDemand(cache, self.demand)
        self.follow_tree(Tree(()))

    def __len__(self) -> int:
        return len(self._numbers)

    # Who is who

    def number_of(self, pod: Pod) -> int:
        team = queue = ""
        for settings in self._owners.settings_of(pod):
            team, queue = team or settings.team, settings.queue or queue
        team = "" if self.ignores_team_labels else team
        is_berths = pod.scheduler_name in self._cache.scheduler_names
        applicant = _NOBODY if is_daemon(pod) else Applicant(pod.namespace, team, queue, is_berths)
        number = self._numbers.setdefault(applicant, len(self._numbers))
        if number == len(self._memberships):
            self._memberships.append(self._tree.membership(applicant))
            self._rows = None
        return number

    def membership(self, account: int) -> Membership:
        return self._memberships[account]

    def rows(self, accounts: Ints) -> Ints:
        if self._rows is None:
            self._rows = np.array([each.team.row for each in self._memberships])
        return self._rows[accounts]

    def follow_tree(self, tree: Tree) -> None:
        self._tree, self._rows = tree, None
        self._memberships = [Membership(tree.others), *map(tree.membership, list(self._numbers)[1:])]
        for tally in (self.used, self.demand, self.waiting, self.promised):
            tally.follow_tree(len(tree.teams))

    def _path_of(self, account: int) -> Sequence[int]:
        return self._memberships[account].team.path

    def _path_of_demand(self, account: int) -> Sequence[int]:
        team, refusal = self._memberships[account]
        return () if refusal else team.path

    # Reading

    def leaving(self) -> list[Pod]:
        """The placed pods that are terminating or being evicted."""
        evicting = (self._cache.evicting - self._terminating.keys()) & self._placed.keys()
        return [*self._terminating.values(), *(self._pods[uid] for uid in sorted(evicting))]

    def places_of(self, teams: Collection[Team]) -> Iterable[tuple[str, int]]:
        """The nodes and priorities of these leaves' placed pods."""
        for account, places in self._places.items() if teams else ():
            if self._memberships[account].team in teams:
                yield from places

    def turned_away(self) -> Counter[str]:
        """By the name that they give, the number of pods that no team takes."""
        counts = Counter[str]()
        for applicant, account in self._numbers.items():
            team, refusal = self._memberships[account]
            if refusal and not team.is_declared and (name := applicant.team or applicant.queue):
                counts[name] += self.used.pods_of(account) + self.waiting.pods_of(account)
        return +counts

    # Counting

    def count_all(self) -> None:
        """Afresh. The accounts get new numbers, and those that have no pods are forgotten."""
        self._numbers, self._places, self._placed, self._pods = {_NOBODY: 0}, {}, {}, {}
        for each in (
            self.used,
            self.demand,
            self.waiting,
            self.promised,
            self._terminating,
            self._min_resources,
        ):
            each.clear()
        self.follow_tree(self._tree)
        self._recount(self._cache.pods)
        reservations = self._cache.reservations
        for reservation in (*reservations.nominations.values(), *reservations.of_gangs.values()):
            self.on_reservation(None, reservation)

    def add(self, pod: Pod, node: NodeInfo) -> None:
        self._before_change()
        account = self._placed[pod.uid] = self.number_of(pod)
        self._pods[pod.uid] = pod
        places = self._places.get(account) or self._places.setdefault(account, Counter())
        places[node.name, pod.priority] += 1
        if pod.terminating:
            self._terminating[pod.uid] = pod
        self.used.put(pod.uid, account, self._with_model(pod, node), self._sizes.claims(pod))

    def remove(self, pod: Pod, node: NodeInfo) -> None:
        self._before_change()
        del self._pods[pod.uid]
        places, place = self._places[self._placed.pop(pod.uid)], (node.name, pod.priority)
        places[place] -= 1
        if not places[place]:
            del places[place]
        self._terminating.pop(pod.uid, None)
        self.used.drop(pod.uid)

    def refresh(self, pod: Pod, node: NodeInfo) -> None:
        self._pods[pod.uid] = pod
        if pod.terminating:
            self._terminating[pod.uid] = pod

    def _with_model(self, pod: Pod, node: NodeInfo) -> Mapping[str, int]:
        amounts, model = self._sizes.requested(pod), node.node and node.node.labels.get(GPU_MODEL)
        gpus = self._sizes.of(pod).get(GPU) if model else 0
        return {**amounts, f"{MODEL_PREFIX}{model}": gpus} if gpus else amounts

    def on_event(self, event: Event) -> None:
        resource, action, old, new = event
        if resource is PODS or resource is PENDING_PODS:
            self._count_demand(new or old)
        elif resource is RESOURCE_CLAIMS:
            for tally in (self.used, self.demand, self.waiting, self.promised):
                tally.recount_claim((new or old).key)
        elif resource is NODES and action & _MAY_CHANGE_SIZES:
            self._recount(self._cache.pods_on(new.name).values())
            if self._largest != self._cache.table.largest_allocatable:
                self._largest = dict(self._cache.table.largest_allocatable)
                self._recount(pod for pod in self._cache.pods if not pod.node_name)
        else:
            self._recount(self._owners.pods_affected_by(event))
            self._min_resources.recount(changed_group(event))

    def on_reservation(self, old: Reservation | None, new: Reservation | None) -> None:
        if old is not None:
            self.promised.drop((old.purpose, old.owner))
        if new is None or new.purpose is Purpose.STARVATION or (pod := new.sample) is None:
            return
        key, account = (new.purpose, new.owner), self.number_of(pod)
        if new.purpose is Purpose.NOMINATION:
            self.promised.put(key, account, self._sizes.of(pod))
        else:
            self.promised.put(key, account, new.needed, pods=0)

    def _recount(self, pods: Iterable[Pod]) -> None:
        for pod in list(pods):
            if pod.node_name:
                node = self._cache.table.infos[pod.node_name]
                if pod.uid in self._placed:
                    self.remove(pod, node)
                self.add(pod, node)
            self._count_demand(pod)

    def _count_demand(self, pod: Pod) -> None:
        """A binding or a nomination also looks like a pod that leaves, so the store has the last word."""
        latest = self._cache.pods.get(pod.name, pod.namespace)
        if latest is None or latest.uid != pod.uid or latest.terminating or latest.scheduling_gates:
            self.demand.drop(pod.uid)
            self._min_resources.drop(pod.uid)
            self.waiting.drop(pod.uid)
        elif latest.node_name or latest.scheduler_name in self._cache.scheduler_names:
            entry = self.number_of(latest), self._sizes.requested(latest), self._sizes.claims(latest)
            is_hopeless = not latest.node_name and self._sizes.is_larger_than_any_node(latest)
            self.demand.drop(pod.uid) if is_hopeless else self.demand.put(pod.uid, *entry)
            self._min_resources.put(latest, entry[0], self._sizes)
            self.waiting.drop(pod.uid) if latest.node_name else self.waiting.put(pod.uid, *entry)
