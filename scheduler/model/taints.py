"""Taints and tolerations."""

from collections.abc import Callable, Iterable

from msgspec import Raw

from scheduler.model.selectors import parse_int64
from scheduler.model.wire import Value, shared


class Taint(Value, frozen=True):
    key: str
    value: str = ""
    effect: str = ""

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class Toleration(Value, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("", "Equal"):
            return self.value == taint.value
        if self.operator in ("Gt", "Lt"):
            have, bound = _canonical_integer(taint.value), _canonical_integer(self.value)
            if have is None or bound is None:
                return False
            return have > bound if self.operator == "Gt" else have < bound
        return self.operator == "Exists"


def _canonical_integer(text: str) -> int | None:
    number = parse_int64(text)
    return number if str(number) == text else None


def untolerated(
    taints: Iterable[Taint], tolerations: tuple[Toleration, ...], *, soft: bool = False
) -> list[Taint]:
    """The taints that keep a pod out or, if `soft`, only discourage it. An unknown effect keeps it out."""
    return [
        taint
        for taint in taints
        if (taint.effect == "PreferNoSchedule") == soft
        and not any(toleration.tolerates(taint) for toleration in tolerations)
    ]


decode_taints: Callable[[Raw], tuple[Taint, ...]] = shared(tuple[Taint, ...], tuple, ())
decode_tolerations: Callable[[Raw], tuple[Toleration, ...]] = shared(tuple[Toleration, ...], tuple, ())
