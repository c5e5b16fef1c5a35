"""Shares by the book, in exact fractions, one team at a time. It shares no code with berth."""

from dataclasses import dataclass, field
from fractions import Fraction


@dataclass(eq=False)
class Team:
    name: str
    weight: int = 1
    min: dict = field(default_factory=dict)
    max: dict = field(default_factory=dict)
    parent: "Team | None" = None
    children: list = field(default_factory=list)

    @property
    def path(self):
        return [self, *self.parent.path] if self.parent else [self]

    @property
    def leaves(self):
        return [leaf for child in self.children for leaf in child.leaves] or [self]


def split(amount, weights, caps):
    """Raise everybody together, by their weights, until the amount or their caps are used up."""
    given = dict.fromkeys(caps, Fraction(0))
    while amount and (rising := [each for each in caps if weights[each] and given[each] < caps[each]]):
        to_next_cap = min((caps[each] - given[each]) / weights[each] for each in rising)
        step = min(to_next_cap, Fraction(amount) / sum(weights[each] for each in rising))
        for each in rising:
            given[each] += step * weights[each]
            amount -= step * weights[each]
    return given


def shares(tops, resource, capacity, demand):
    """`demand` is by leaf."""

    def wanted(team):
        below = sum(map(wanted, team.children)) if team.children else demand.get(team, 0)
        return min(below, team.max.get(resource, below))

    def owed(team):
        listed = team.min.get(resource, sum(map(owed, team.children)))
        is_impossible = team.min.get(resource, 0) > capacity
        return 0 if is_impossible else min(listed, wanted(team))

    def divide(amount, siblings):
        minimums = {team: owed(team) for team in siblings}
        given = split(amount, minimums, minimums)
        for weights in ({each: each.weight for each in siblings}, dict.fromkeys(siblings, 1)):
            more = split(
                amount - sum(given.values()), weights, {each: wanted(each) - given[each] for each in siblings}
            )
            given = {team: given[team] + more[team] for team in siblings}
        return given | {
            each: n for team in siblings for each, n in divide(given[team], team.children).items()
        }

    return divide(capacity, tops)
