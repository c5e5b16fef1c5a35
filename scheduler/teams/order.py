"""Which team goes next: from the top down, the sibling that is furthest below its share."""

from collections.abc import Mapping

import numpy as np

from scheduler.cache.nodes import Ints
from scheduler.framework.hints import Floats
from scheduler.teams.accounts import Accounts
from scheduler.teams.history import History
from scheduler.teams.shares import Share
from scheduler.teams.tree import Tree

# The past moves a team's standing by no more than these parts of its share, so it decides only near ties.
_FOR_PAST_USE = 0.05
_FOR_WHAT_IT_MISSED = 0.3
_MAKING_UP = 10  # A team that has missed 1% of its share in the long run stands 10% lower.
_STEPS = 1000  # For each whole share.
_MOST = 8 * _STEPS
_LEVELS_IN_AN_INT = 3  # After so many, the ranks are renumbered to keep them small.


def team_ranks(tree: Tree, standings: Floats) -> Ints:
    """By row, the lowest first. Only those of leaves mean anything."""
    steps = np.minimum((standings + _FOR_WHAT_IT_MISSED) * _STEPS, _MOST).astype(np.int64)
    ranks = np.zeros(len(steps) + 1, np.int64)  # The last is for the top's parent.
    for depth, rows in enumerate(tree.levels):
        if depth and not depth % _LEVELS_IN_AN_INT:
            ranks = np.unique(ranks, return_inverse=True)[1]
        ranks *= _MOST + 1
        ranks[rows] = ranks[tree.parents[rows]] + steps[rows]
    return ranks[:-1]


class Standings:
    """The part of its share that each team uses, adjusted for the past.

    A team is judged by the scarcest resource that it waits for, a contended one if there is one. Use changes
    with every placement, but this object is good for as long as the shares and the history stay as they are.
    """

    def __init__(self, size: int, shares: Mapping[str, Share], history: History) -> None:
        self._size = size
        self._shares = shares
        self._history_time = history.time
        self._terms: list[tuple[str, Floats, Floats, Floats]] = []
        for resource, share in sorted(shares.items(), key=lambda each: not each[1].is_contended):
            amount = np.maximum(share.amount, 1e-9)
            past, missed = history.past_use(resource) / amount, _MAKING_UP * history.missed(resource) / amount
            missed = np.maximum(np.minimum(missed, _FOR_WHAT_IT_MISSED), -_FOR_WHAT_IT_MISSED)
            self._terms.append((resource, amount, _FOR_PAST_USE * past / (1 + past), missed))

    def rest_on(self, shares: Mapping[str, Share], history: History) -> bool:
        return shares is self._shares and history.time == self._history_time

    def of(self, accounts: Accounts) -> Floats:
        standings = np.zeros(self._size)
        for resource, amount, past, missed in reversed(self._terms):  # The first has the last word.
            used = accounts.used.column(resource)
            now = (used + accounts.promised.column(resource) + 1e-8) / amount
            np.copyto(standings, now + past - missed, where=accounts.demand.column(resource) > used)
        return standings
