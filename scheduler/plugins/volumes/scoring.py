"""Scores nodes by how much of their storage a pod's waiting claims would use."""

from collections.abc import Sequence

import numpy as np

from scheduler.framework import MAX_SCORE, Mask
from scheduler.framework.experimental import Ints
from scheduler.model.quantity import INT64_MAX
from scheduler.plugins.arithmetic import rounded
from scheduler.plugins.volumes.matching import Supply


def capacity_scores(supplies: Sequence[Supply], curve: Ints) -> Ints:
    """The mean over the storage classes that each node has a figure for, or 0 if it has none.

    A node that has an existing volume for any of the claims is judged by its existing volumes alone.
    """
    has_volume: Mask = np.logical_or.reduce([supply.volume_size >= 0 for supply in supplies])
    total, classes = np.zeros((2, len(has_volume)), np.int64)
    by_class: dict[str, list[Supply]] = {}
    for supply in supplies:
        by_class.setdefault(supply.claim.storage_class, []).append(supply)
    for of_class in by_class.values():
        requested, capacity, counted = _use(of_class, has_volume)
        percent = np.where(requested > capacity, MAX_SCORE, requested * MAX_SCORE // np.maximum(capacity, 1))
        percent[capacity == 0] = MAX_SCORE
        total += curve[percent] * counted
        classes += counted
    return rounded(total / np.maximum(classes, 1))


def _use(supplies: Sequence[Supply], has_volume: Mask) -> tuple[Ints, Ints, Mask]:
    """For one class, by node: the bytes requested, the bytes that they come out of, and whether it counts."""
    most = INT64_MAX // MAX_SCORE // len(supplies)  # Petabytes. Beyond it the percentage would overflow.
    requested, capacity = np.zeros((2, len(has_volume)), np.int64)
    counted = np.zeros(len(has_volume), np.bool_)
    for claim, volume_size, available in supplies:
        size = np.minimum(np.where(has_volume, volume_size, available), most)
        supplied = size >= 0
        requested += supplied * min(claim.size, most)
        # Volumes add up, while new ones all come out of the same space.
        capacity = np.where(supplied, capacity * has_volume + size, capacity)
        counted |= supplied
    return requested, capacity, counted
