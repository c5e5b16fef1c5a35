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


class TolerationIndex:
    """For judging many taints: each is tried on a few tolerations, however many the pod has."""

    def __init__(self, tolerations: Iterable[Toleration]) -> None:
        # By key and value, which is None unless it must be equal, and then by operator and effect.
        self._tolerations: dict[tuple[str, str | None], dict[tuple[str, str], Toleration]] = {}
        for each in tolerations:
            value = each.value if each.operator in ("", "Equal") else None
            alike = self._tolerations.setdefault((each.key, value), {})
            kept = alike.get((each.operator, each.effect))
            # Of two bounds, the wider one tolerates the other's value.
            if (
                kept is None
                or _canonical_integer(kept.value) is None
                or each.tolerates(Taint(kept.key, kept.value, kept.effect))
            ):
                alike[each.operator, each.effect] = each

    def untolerated(self, taints: Iterable[Taint], *, soft: bool = False) -> list[Taint]:
        return [taint for taint in taints if untolerated((taint,), self._candidates(taint), soft=soft)]

    def _candidates(self, taint: Taint) -> tuple[Toleration, ...]:
        keys = (taint.key, taint.value), (taint.key, None), ("", taint.value), ("", None)
        return tuple(each for key in keys for each in self._tolerations.get(key, {}).values())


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
