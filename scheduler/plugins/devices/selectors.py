"""CEL selectors, and their results, which all claims share."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from scheduler.model.device_slices import DeviceProperties
from scheduler.plugins.devices.limits import StepLimit
from scheduler.plugins.devices.sized_cache import SizedCache

_PROGRAM_BYTES = 16 << 20
_READS_BYTES = 8 << 20
_RESULT_BYTES = 32 << 20
_MAX_CHARACTERS_ANALYSED = 20_000
_PARSING_STEPS_PER_CHARACTER = 6

Program = Callable[[DeviceProperties], tuple[bool | str, int]]
"""Gives the result, and the steps that it took."""


class Selector(NamedTuple):
    expression: str

    @classmethod
    def of(cls, expression: str) -> "Selector":
        return cls(expression)

    @property
    def reads(self) -> tuple[str, ...] | None:
        """The names of the attributes and capacities that it can read. None if it might read any."""
        # Loading the interpreter takes time, which a cluster without devices need not spend.
        from scheduler.plugins.devices import cel

        return cel.names_read(self.expression)


def names_read(selectors: Iterable[Selector]) -> set[str] | None:
    """What any of them reads. Parsing is not charged here, so for very much text the answer is None."""
    distinct, names = set(selectors), set[str]()
    if sum(len(each.expression) for each in distinct) > _MAX_CHARACTERS_ANALYSED:
        return None
    for selector in distinct:
        if (reads := selector.reads) is None:
            return None
        names.update(reads)
    return names


class SelectorCache:
    """A selector runs once for all devices that agree in what it reads, though each has its own UUID.

    Each scheduler has its own cache, because what is cached changes the steps that a decision takes.
    """

    def __init__(self) -> None:
        self._programs: SizedCache[str, Program] = SizedCache(_PROGRAM_BYTES)
        self._reads: SizedCache[str, tuple[tuple[str, ...] | None]] = SizedCache(_READS_BYTES)
        self._results: SizedCache[tuple[str, DeviceProperties], bool | str] = SizedCache(_RESULT_BYTES)

    def result(self, selector: Selector, properties: DeviceProperties, limit: StepLimit) -> bool | str:
        """True, False, or the text of an error. Raises `OutOfSteps` only if it is not cached."""
        (reads,) = self._reads.get(selector.expression) or self._analyse(selector, limit)
        expression, visible = key = selector.expression, properties.only(reads)
        if (result := self._results.get(key)) is not None:
            return result
        limit.check()
        result, steps = (self._programs.get(expression) or self._compile(expression, limit))(visible)
        limit.charge(steps)
        return self._results.put(key, result, 500 + len(expression) + len(str(result)) + 200 * visible.count)

    def _analyse(self, selector: Selector, limit: StepLimit) -> tuple[tuple[str, ...] | None]:
        limit.check()
        limit.charge(_PARSING_STEPS_PER_CHARACTER * len(selector.expression))
        return self._reads.put(selector.expression, (selector.reads,), 300 + 2 * len(selector.expression))

    def _compile(self, expression: str, limit: StepLimit) -> Program:
        from scheduler.plugins.devices import cel

        limit.charge(50 + 2 * _PARSING_STEPS_PER_CHARACTER * len(expression))
        return self._programs.put(expression, cel.compiled(expression), 2000 + 400 * len(expression))
