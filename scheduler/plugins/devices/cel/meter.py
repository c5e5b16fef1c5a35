"""Counts the steps of the evaluation in progress, and ends a costly one.

Evaluation is synchronous and never nested, so one meter serves all. Work that can be larger than its
arguments is charged before it is done.
"""

MAX_STEPS = 400_000


class Abort(Exception):
    """Ends an evaluation. Unlike an ordinary error, which is a `ValueError`, `|| true` does not hide it."""


class Meter:
    __slots__ = ("steps",)

    def __init__(self) -> None:
        self.steps = 0

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise Abort(f"the selector takes more than {MAX_STEPS:,} steps on one device")


METER = Meter()
spend = METER.spend
