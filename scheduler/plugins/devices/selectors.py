"""CEL selectors, and their results, which all claims share."""

from collections.abc import Callable
from typing import NamedTuple

from scheduler.model.device_slices import DeviceProperties
from scheduler.plugins.devices.limits import StepLimit
from scheduler.plugins.devices.sized_cache import SizedCache

_PROGRAM_BYTES = 16 << 20
_RESULT_BYTES = 32 << 20

Program = Callable[[DeviceProperties], tuple[bool | str, int]]
"""Gives the result, and the steps that it took."""


class Selector(NamedTuple):
    expression: str
    reads: tuple[str, ...] | None
    """The names of the attributes and capacities that it can read. None if it might read any."""

    @classmethod
    def of(cls, expression: str) -> "Selector":
        # The runtime takes 18 MB, which a cluster without devices need not spend.
        from scheduler.plugins.devices import cel

        return cls(expression, cel.names_read(expression))


class SelectorCache:
    """A selector runs once for all devices that agree in what it reads, though each has its own UUID.

    Each scheduler has its own cache, because what is cached changes the steps that a decision takes.
    """

    def __init__(self) -> None:
        self._programs: SizedCache[str, Program] = SizedCache(_PROGRAM_BYTES)
        self._results: SizedCache[tuple[str, DeviceProperties], bool | str] = SizedCache(_RESULT_BYTES)

    def result(self, selector: Selector, properties: DeviceProperties, limit: StepLimit) -> bool | str:
        """True, False, or the text of an error. Raises `OutOfSteps` only if it is not cached."""
        expression, visible = key = selector.expression, properties.only(selector.reads)
        if (result := self._results.get(key)) is not None:
            return result
        limit.check()
        result, steps = (self._programs.get(expression) or self._compile(expression, limit))(visible)
        limit.charge(steps)
        return self._results.put(key, result, 500 + len(expression) + len(str(result)) + 200 * visible.count)

    def _compile(self, expression: str, limit: StepLimit) -> Program:
        from scheduler.plugins.devices import cel

        limit.charge(200 + 3 * len(expression))
        return self._programs.put(expression, cel.compiled(expression), 10_000 + 100 * len(expression))
