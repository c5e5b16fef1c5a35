"""Each team's share of each resource, as demand and the nodes now stand."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scheduler.cache.cache import Cache
from scheduler.cache.nodes import Mask, Nodes
from scheduler.framework import Node
from scheduler.framework.hints import Floats
from scheduler.model.quota import format_amount
from scheduler.teams.accounts import Accounts
from scheduler.teams.division import Terms, divide
from scheduler.teams.quotas import is_device
from scheduler.teams.sizes import Sizes, scarcity
from scheduler.teams.team import Weight
from scheduler.teams.tree import Team, Tree

SLACK = 1 + 1e-9
"""Shares are floats, so amounts within this factor are taken to be equal."""

_MOST_RESOURCES = 16
_CLOSING_TAINTS = ("node.kubernetes.io/", "node-role.kubernetes.io/")


class Share(NamedTuple):
    """Of one resource, by the tree's rows."""

    amount: Floats
    owed: Floats
    """The part that a `min` gives."""
    capacity: float
    is_contended: bool
    """Some team gets less than it wants and its own `max` allows."""


class Shares:
    """Good for one tree."""

    def __init__(self, cache: Cache, tree: Tree, accounts: Accounts, sizes: Sizes) -> None:
        self._cache = cache
        self._tree = tree
        self._accounts = accounts
        self._sizes = sizes
        self._terms: dict[str, Terms] = {}
        self._totals: dict[str, float] = {}
        self._listed = {sizes.main_name(name) for team in tree.teams for name in team.spec.min}
        self._shares: dict[str, Share] = {}
        self._version: int | None = None

    def nodes_changed(self) -> None:
        self._totals.clear()
        self._version = None

    def current(self, *, lag: int = 0) -> dict[str, Share]:
        """By resource, the scarcest kind first. They may be behind by `lag` changes to demand."""
        version = self._accounts.demand.version
        if self._version is None or version > self._version + lag:
            self._version = version
            self._shares = {resource: self._share(resource) for resource in self._resources()}
        return self._shares

    def _resources(self) -> list[str]:
        shared = [
            name
            for name in self._accounts.demand.resources
            if (name in ("cpu", "memory") or is_device(name) or name in self._listed)
            and self._sizes.main_name(name) == name
            and self._total(name)
        ]
        shared.sort(key=lambda name: (name not in self._listed and is_device(name), name))
        return sorted(shared[:_MOST_RESOURCES], key=lambda name: (-scarcity(name), "gpu" not in name))

    def _share(self, resource: str) -> Share:
        tree, used = self._tree, self._accounts.used.column(resource)
        offered, taken = self._sizes.on_nodes(resource)
        nodes = self._cache.table.all()
        is_closed = self._cache.table.derived("closed", _are_closed)
        usable = np.where(is_closed, taken, offered)[nodes.rows].sum(dtype=np.float64)
        capacity = min(usable, self._total(resource)) - used[tree.others.row]
        # Shares of a card count as a device each, so more may be in use than exists.
        capacity = max(capacity, used[tree.levels[0][1:]].sum(dtype=np.float64))
        demand = self._accounts.demand.column(resource).astype(np.float64)
        demand[tree.others.row] = 0
        terms = self._terms_for(resource)
        terms = terms._replace(min=np.where(terms.min > self._total(resource), 0, terms.min))
        wanted, owed, share = divide(tree, terms, capacity, demand)
        return Share(share, owed, capacity, bool((share * SLACK < wanted).any()))

    def _total(self, resource: str) -> float:
        if resource not in self._totals:
            offered = self._sizes.on_nodes(resource)[0].sum(dtype=np.float64)
            self._totals[resource] = min(offered, self._sizes.upper_bound(resource))
        return self._totals[resource]

    def _terms_for(self, resource: str) -> Terms:
        def amount(amounts: dict[str, int], default: float) -> float:
            listed = (each for name, each in amounts.items() if self._sizes.main_name(name) == resource)
            return min((min(each, 2**63) for each in listed), default=default)

        if resource not in self._terms:
            specs = [team.spec for team in self._tree.teams]
            rows = [
                (amount(s.min, np.nan), amount(s.max, np.inf), *s.weights.get(resource, Weight(s.weight)))
                for s in specs
            ]
            self._terms[resource] = Terms(*np.array(rows, np.float64).T)
        return self._terms[resource]

    def impossible_minimums(self, team: Team) -> Iterator[str]:
        """A sentence for each resource of which the team cannot count on its `min`."""
        for name, amount in team.spec.min.items():
            resource = self._sizes.main_name(name)
            terms, total = self._terms_for(resource), self._total(resource)
            own = f"Its min of {format_amount(name, amount)} {name}"
            parent = self._tree.parents[team.row]
            possible = terms.min[(self._tree.parents == parent) & (terms.min <= total)].sum()
            above = list(team.path[1:])
            if amount > total:
                yield f"{own} is more than the cluster's {format_amount(name, int(total))}, and is ignored."
            elif amount > (most := terms.max[list(team.path)].min()):
                yield f"{own} is cut to the max of {format_amount(name, int(most))}."
            elif amount and possible > (room := np.nanmin([total, *terms.min[above], *terms.max[above]])):
                whole = f"{format_amount(name, int(room))} that they can be given"
                yield f"{own} and its siblings' are more than the {whole}, so they get that in proportion."


def _are_closed(nodes: Nodes) -> Mask:
    """Such a node counts only for what runs on it."""

    def is_closed(node: Node) -> bool:
        return node.unschedulable or any(
            taint.effect != "PreferNoSchedule" and taint.key.startswith(_CLOSING_TAINTS)
            for taint in node.taints
        )

    return np.fromiter(map(is_closed, nodes), np.bool_, len(nodes))
