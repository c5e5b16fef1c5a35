"""The arithmetic of shares, for one resource and all teams at once.

Each array has an element for each row.
"""

from typing import NamedTuple

import numpy as np

from scheduler.cache.nodes import Ints
from scheduler.framework.hints import Floats
from scheduler.teams.tree import Tree


class Terms(NamedTuple):
    min: Floats
    """NaN where none is listed. A parent is then owed what its children are."""
    max: Floats
    weight: Floats
    tier: Floats


class Division(NamedTuple):
    wanted: Floats
    """Demand, as far as each `max` at or below the team allows."""
    owed: Floats
    """The part of the share that a `min` gives."""
    share: Floats


def divide(tree: Tree, terms: Terms, capacity: float, demand: Floats) -> Division:
    """Only the leaves' `demand` is read."""
    size, parents = len(demand), tree.parents
    has_children = np.bincount(parents, minlength=size + 1)[:size] > 0
    wanted, owed = np.where(has_children, 0.0, demand), np.zeros(size)
    for rows in reversed(tree.levels):
        wanted[rows] = np.minimum(wanted[rows], terms.max[rows])
        owed[rows] = np.minimum(
            np.where(np.isnan(terms.min[rows]), owed[rows], terms.min[rows]), wanted[rows]
        )
        for column in (wanted, owed):
            column += np.bincount(parents[rows], column[rows], size + 1)[:size]
    share = np.append(np.zeros(size), capacity)
    for rows in tree.levels:
        left, siblings = share.copy(), parents[rows]
        owed[rows] = given = _fill(left, siblings, owed[rows], owed[rows])
        weight, tier = terms.weight[rows], terms.tier[rows]
        turns = [weight * (tier == each) for each in np.unique(tier)[::-1]]
        for turn in turns if weight.all() else (*turns, 1.0 * (weight == 0)):
            given = given + _fill(left, siblings, turn, wanted[rows] - given)
        share[rows] = given
    return Division(wanted, owed, share[:size])


def _fill(left: Floats, siblings: Ints, weight: Floats, cap: Floats) -> Floats:
    """Split what is left of each parent by weight, and again what the caps free. It is taken from `left`."""
    given, rows = np.zeros(len(cap)), ((weight > 0) & (cap > 0)).nonzero()[0]
    while len(rows):
        parent = siblings[rows]
        offer = left[parent] * weight[rows] / np.bincount(parent, weight[rows])[parent]
        is_capped = offer >= cap[rows]
        # Siblings of which none is capped are done. The others' offers can only rise.
        is_done = is_capped | (np.bincount(parent, is_capped)[parent] == 0)
        amounts = np.minimum(offer, cap[rows])[is_done]
        given[rows[is_done]] = amounts
        left -= np.bincount(parent[is_done], amounts, len(left))
        np.maximum(left, 0, out=left)
        rows = rows[~is_done]
    return given
