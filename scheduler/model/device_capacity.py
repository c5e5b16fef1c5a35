"""How much a device has and a request takes: capacities, request policies and shared counters.

Every amount is in billionths.
"""

from collections.abc import Callable, Iterable

from msgspec import Raw

from scheduler.model.quantity import parse_nanos
from scheduler.model.wire import Quantities, Value, Wire, shared

Amounts = tuple[tuple[str, int], ...]
"""By the names of capacities or counters, in their order."""

CounterId = tuple[str, str]
"""The names of a counter set and of one of its counters."""

_Quantity = str | int | float


def to_amounts(quantities: Quantities | None) -> Amounts:
    return tuple(sorted([(name, parse_nanos(each)) for name, each in (quantities or {}).items()]))


class Capacity(Value, frozen=True):
    """One capacity of a device that allows multiple allocations, with its request policy."""

    name: str
    value: int
    default: int
    valid_values: tuple[int, ...] = ()
    minimum: int = 0
    maximum: int | None = None
    step: int = 0

    def consumed_by(self, requested: int | None) -> int | None:
        """What a share takes of it. None if the policy rules the request out."""
        if requested is None:
            return self.default if self.default >= 0 else None
        if self.valid_values:
            return next((each for each in self.valid_values if each >= requested), None)
        amount = max(requested, self.minimum)
        if self.step > 0:
            amount += (self.minimum - amount) % self.step
        return amount if self.maximum is None or amount <= self.maximum else None


class CounterSet(Value, frozen=True):
    name: str
    counters: Amounts


class _Range(Wire):
    min: _Quantity | None = None
    max: _Quantity | None = None
    step: _Quantity | None = None


class _Policy(Wire):
    default: _Quantity | None = None
    valid_values: list[_Quantity] | None = None
    valid_range: _Range | None = None


class _Capacity(Wire):
    value: _Quantity
    request_policy: _Policy | None = None


class _Counter(Wire):
    value: _Quantity


class _Counters(Wire):
    counters: dict[str, _Counter] | None = None

    def amounts(self) -> Amounts:
        return to_amounts({name: each.value for name, each in (self.counters or {}).items()})


class _CounterSet(_Counters, kw_only=True):
    name: str


class WireConsumption(_Counters, kw_only=True):
    counter_set: str


def _capacity(name: str, wire: _Capacity) -> Capacity:
    policy = wire.request_policy or _Policy()
    bounds = policy.valid_range or _Range()
    return Capacity(
        name,
        parse_nanos(wire.value),
        parse_nanos(wire.value if policy.default is None else policy.default),
        tuple(sorted(map(parse_nanos, policy.valid_values or ()))),
        parse_nanos(bounds.min or 0),
        None if bounds.max is None else parse_nanos(bounds.max),
        parse_nanos(bounds.step or 0),
    )


def _consumption(wire: Iterable[WireConsumption]) -> frozenset[tuple[CounterId, int]]:
    return frozenset(((each.counter_set, name), amount) for each in wire for name, amount in each.amounts())


decode_capacities: Callable[[Raw], tuple[Capacity, ...]] = shared(
    dict[str, _Capacity], lambda wire: tuple(_capacity(name, wire[name]) for name in sorted(wire)), ()
)
decode_counter_sets: Callable[[Raw], tuple[CounterSet, ...]] = shared(
    list[_CounterSet], lambda wire: tuple(CounterSet(each.name, each.amounts()) for each in wire), ()
)
decode_consumption: Callable[[Raw], frozenset[tuple[CounterId, int]]] = shared(
    list[WireConsumption], _consumption, frozenset()
)
