"""Limits on the search for devices, counted in the steps of the decision's budget."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from scheduler.framework.experimental import Budget

STEPS_PER_NODE = 300_000
"""The most that `filterTimeout` can allow."""


class OutOfSteps(Exception):
    """The work must stop for now. What it has found is cached, so another attempt gets further."""


class SearchTimeout(Exception):
    """The search on one node has reached its limit. On the same devices it always will."""


@dataclass(slots=True)
class StepLimit:
    """Charges work to the budget, and ends it once `budget.spent` is past `end`, or if `must_stop`."""

    budget: Budget
    end: float
    must_stop: Callable[[], bool] = lambda: False
    search_steps: float = math.inf

    @classmethod
    def within(cls, budget: Budget, steps: float) -> "StepLimit":
        """At most these steps, and fewer if the budget runs out."""
        return cls(budget, budget.spent + steps, budget.runs_out)

    def for_one_node(self, steps: float, search_steps: float) -> "StepLimit":
        return StepLimit(self.budget, min(self.end, self.budget.spent + steps), self.must_stop, search_steps)

    def charge(self, steps: int) -> None:
        """For work whose result is cached. It never counts towards a timeout, as it is not repeated."""
        self.budget.spent += steps

    def search(self, steps: int) -> None:
        """For the search's own work. Raises `SearchTimeout` or `OutOfSteps`."""
        self.budget.spent += steps
        self.search_steps -= steps
        if self.search_steps < 0:
            raise SearchTimeout
        self.check()

    def check(self) -> None:
        if self.must_stop() or self.budget.spent > self.end:
            raise OutOfSteps
