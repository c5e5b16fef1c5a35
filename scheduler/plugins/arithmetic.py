"""Score arithmetic that gives kube-scheduler's integers exactly."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler.framework import MAX_SCORE
from scheduler.framework.experimental import Ints


def quotient(dividend: NDArray[Any], divisor: NDArray[Any] | int) -> Ints:
    """Truncated division, through floats, which is several times as fast as that of integers.

    It is exact while the dividend is below 2**53: a quotient that is not whole then lies too far from
    the next integer to be rounded up to it.
    """
    exact = dividend.astype(np.float64)  # A division that must cast its operands is slower.
    exact /= divisor if isinstance(divisor, int) else divisor.astype(np.float64)
    return exact.astype(np.int64)


def scaled_to_highest(scores: Ints) -> Ints:
    highest = int(scores.max())
    return quotient(scores * MAX_SCORE, highest) if highest else scores


def rounded(values: NDArray[np.float64]) -> Ints:
    """Halves go away from zero, as in Go. For values that are not negative."""
    whole = values.astype(np.int64)
    result: Ints = whole + (values - whole >= 0.5)
    return result
