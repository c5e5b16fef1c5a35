"""The names and the wording of figures, which are the same in a terminal and on a page."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")

MISSING = "-"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def natural_order(name: str) -> tuple[str, str]:
    """A key by which node-9 comes before node-10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name), name


def whole(value: float) -> str:
    return f"{value:,.0f}"


def hundredths(value: float) -> str:
    return f"{value:,.2f}".rstrip("0").removesuffix(".")


def number(value: float) -> str:
    if 0 < value < 0.05:
        return "<0.1"
    return whole(value) if value >= 99.95 or not value else f"{value:.1f}"


def percent(share: float) -> str:
    return f"{share:.1%}"


def duration(seconds: float) -> str:
    if seconds < 99.5:
        return f"{seconds:.2g} s"
    if seconds < 99.5 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 99.95 * 3600 else f"{seconds / 86400:,.1f} d"


@dataclass(frozen=True)
class Figure(Generic[T]):
    label: str
    of: Callable[[T], float | None]
    wording: Callable[[float], str] = whole
    best: Callable[[Iterable[float]], float] | None = min
    """None if neither more nor less is better."""

    def value(self, source: T | None) -> float | None:
        return None if source is None else self.of(source)

    def text(self, source: T | None) -> str:
        value = self.value(source)
        return MISSING if value is None else self.wording(value)

    def change(self, first: T | None, other: T | None) -> str:
        """In percent of the first, or as a difference if that is 0 or a percentage itself."""
        before, after = self.value(first), self.value(other)
        if before is None or after is None or self.text(first) == self.text(other):
            return ""
        if self.wording is percent:
            return f"{(after - before) * 100:+.1f} points"
        if self.wording in (whole, hundredths) or not before:
            return ("+" if after > before else "-") + self.wording(abs(after - before))
        return f"{after / before - 1:+,.0%}"

    def winners(self, sources: Sequence[T | None]) -> list[bool]:
        """Which read as the best value does. None does if all that have a value read alike."""
        values = [value for each in sources if (value := self.value(each)) is not None]
        texts = [self.text(each) for each in sources]
        best = self.wording(self.best(values)) if self.best and len(set(texts) - {MISSING}) > 1 else None
        return [each == best for each in texts]


def by_reason(reasons_and_names: Iterable[tuple[str, str]]) -> list[tuple[str, list[str]]]:
    """The commonest reason comes first."""
    names: dict[str, list[str]] = {}
    for reason, name in reasons_and_names:
        names.setdefault(reason, []).append(name)
    return sorted(names.items(), key=lambda group: -len(group[1]))


def notes_of(labels: Sequence[str], notes: Sequence[Sequence[str]]) -> list[str]:
    """Each note once. One that does not hold for every config names those for which it does."""
    holders: dict[str, list[str]] = {}
    for label, lines in zip(labels, notes, strict=True):
        for line in dict.fromkeys(lines):
            holders.setdefault(line, []).append(label)
    return [
        line if len(names) == len(labels) else f"With {', '.join(names)}: {line}"
        for line, names in holders.items()
    ]
