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


def team_standings(size: int, shares: Mapping[str, Share], accounts: Accounts, history: History) -> Floats:
    """The part of its share that each team uses, adjusted for the past.

    A team is judged by the scarcest resource that it waits for, a contended one if there is one.
    """
    standings, undecided = np.zeros(size), np.ones(size, np.bool_)
    for resource, share in sorted(shares.items(), key=lambda each: not each[1].is_contended):
        used = accounts.used.column(resource)
        rows = (undecided & (accounts.demand.column(resource) > used)).nonzero()[0]
        if not len(rows):
            continue
        amount = np.maximum(share.amount[rows], 1e-9)
        now = (used[rows] + accounts.promised.column(resource)[rows] + 1e-8) / amount
        past = history.past_use(resource)[rows] / amount
        missed = np.clip(
            _MAKING_UP * history.missed(resource)[rows] / amount, -_FOR_WHAT_IT_MISSED, _FOR_WHAT_IT_MISSED
        )
        standings[rows] = now + _FOR_PAST_USE * past / (1 + past) - missed
        undecided[rows] = False
    return standings
