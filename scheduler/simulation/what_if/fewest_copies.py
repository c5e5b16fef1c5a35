"""The search for how few copies of a node are enough.

A scheduler places one pod at a time, so it can succeed with some number of nodes and fail with more. So
bisection gives only a first answer, and the other numbers are then tried as far as an allowance of work goes.
"""

import itertools
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

_FIRST_TRY = 64  # A gang may gain nothing until it has nodes for members that do not exist yet.
_ALLOWANCE = 20_000  # Of work, which is a few seconds.
_ALWAYS_TRIED = 3  # Numbers just below the answer.


class Trial(NamedTuple, Generic[T]):
    unmet: int
    """How many pods want a node at the end."""
    unused: int
    """How many copies got no pod."""
    work: int
    """Its cost, in decisions of one pod."""
    outcome: T


class Fewest(NamedTuple, Generic[T]):
    copies: int
    outcome: T
    untried: int
    """How many lower numbers were not tried."""


class _Search(Generic[T]):
    def __init__(self, attempt: Callable[[int], Trial[T]]) -> None:
        self._attempt = attempt
        self.copies, self.best = 0, attempt(0)
        self.is_plenty = {0: not self.best.unmet}
        """By the numbers tried: whether each pod that was left could have had an empty copy to itself."""

    def try_with(self, copies: int) -> int:
        """Returns the work."""
        trial = self._attempt(copies)
        self.is_plenty[copies] = trial.unused >= trial.unmet
        if (trial.unmet, copies) < (self.best.unmet, self.copies):
            self.copies, self.best = copies, trial
        return trial.work

    def grow(self) -> None:
        copies = 0
        while not self.is_plenty[copies]:
            self.try_with(copies := max(_FIRST_TRY, 4 * copies))

    def bisect(self) -> None:
        too_few = max((copies for copies in self.is_plenty if copies < self.copies), default=0)
        while self.copies - too_few > 1:
            self.try_with(middle := (too_few + self.copies) // 2)
            if self.copies != middle:
                too_few = middle

    def try_the_rest(self) -> None:
        """Lower numbers first. A higher one can be better only while some pod is left."""
        higher = itertools.takewhile(
            lambda copies: self.best.unmet and not self.is_plenty[copies - 1],
            itertools.count(self.copies + 1),
        )
        numbers, work = itertools.chain(range(self.copies - 1, 0, -1), higher), 0
        for copies in (each for each in numbers if each not in self.is_plenty):
            if work > _ALLOWANCE and not 0 < self.copies - copies <= _ALWAYS_TRIED:
                return
            work += self.try_with(copies)


def fewest_copies(attempt: Callable[[int], Trial[T]]) -> Fewest[T]:
    """Of the trials that leave as little unmet as any number of copies does, the one with the fewest."""
    search = _Search(attempt)
    search.grow()
    search.bisect()
    search.try_the_rest()
    untried = sum(copies not in search.is_plenty for copies in range(search.copies))
    return Fewest(search.copies, search.best.outcome, untried)
