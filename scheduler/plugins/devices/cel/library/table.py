"""What the modules of functions have in common."""

from collections.abc import Callable
from typing import Any

from scheduler.plugins.devices.cel.meter import spend

Table = dict[str, Callable[..., Any]]


def succeeds(parse: Callable[..., object]) -> Callable[..., bool]:
    def parses(*arguments: object) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return parses


def comparisons(kind: str, steps: Callable[[Any], int] = lambda _: 0) -> Table:
    """The methods by which Kubernetes orders values of one of its types."""

    def compare(a: Any, b: Any) -> int:
        spend(steps(a))
        return 0 if a == b else -1 if a < b else 1

    return {
        f"{kind}.compareTo({kind})": compare,
        f"{kind}.isLessThan({kind})": lambda a, b: compare(a, b) < 0,
        f"{kind}.isGreaterThan({kind})": lambda a, b: compare(a, b) > 0,
    }
