"""Which team goes next: from the top down, the sibling that is furthest below its share."""

from collections.abc import Mapping

import numpy as np

from scheduler.cache.nodes import Ints
from scheduler.framework.hints import Floats
from scheduler.teams.accounts import Accounts
from scheduler.teams.history import History
from scheduler.teams.shares import SLACK, Share
from scheduler.teams.tree import Tree

_NEAR_TIE = 0.2
"""Past use can change the order of two teams only if the parts of their shares in use differ by less."""
_STEPS = 1000  # For each whole share.
_MOST = 8 * _STEPS
_LEVELS_IN_AN_INT = 3  # After so many, the ranks are renumbered to keep them small.


def team_ranks(tree: Tree, shares: Mapping[str, Share], accounts: Accounts, history: History) -> Ints:
    """By row, the lowest first. Only those of leaves mean anything."""
    steps = np.minimum(_standings(len(tree.teams), shares, accounts, history) * _STEPS, _MOST).astype(
        np.int64
    )
    ranks = np.zeros(len(steps) + 1, np.int64)  # The last is for the top's parent.
    for depth, rows in enumerate(tree.levels):
        if depth and not depth % _LEVELS_IN_AN_INT:
            ranks = np.unique(ranks, return_inverse=True)[1]
        ranks *= _MOST + 1
        ranks[rows] = ranks[tree.parents[rows]] + steps[rows]
    return ranks[:-1]


def _standings(size: int, shares: Mapping[str, Share], accounts: Accounts, history: History) -> Floats:
    """Each team is judged by the scarcest resource that it waits for, a contended one if there is one."""
    standings, undecided = np.zeros(size), np.ones(size, np.bool_)
    for resource, share in sorted(shares.items(), key=lambda each: not each[1].is_contended):
        used = accounts.used.column(resource)
        rows = (undecided & (accounts.demand.column(resource) > used)).nonzero()[0]
        if not len(rows):
            continue
        amount = np.maximum(share.amount[rows], 1e-9)
        now = (used[rows] + accounts.promised.column(resource)[rows] + 1e-8) / amount
        past = history.past_use(resource)[rows] / amount
        # Whatever the past, a team below its share goes before one that has all of its own.
        standings[rows] = now + _NEAR_TIE * (past / (1 + past) + (now * SLACK >= 1))
        undecided[rows] = False
    return standings
