"""What plugins note down during one attempt to schedule one pod."""

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scheduler.framework.filters import Filters

_REQUIRED: Any = object()


class CycleState:
    """Safe from any thread, with no lock to hold: each method is a single operation on a dict."""

    __slots__ = ("_filters", "_values")

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._filters: Callable[[], Filters | None] | None = None

    def read(self, key: Hashable, default: Any = _REQUIRED) -> Any:
        """The value under this key, else `default`. With neither, raises `KeyError`."""
        value = self._values.get(key, default)
        if value is _REQUIRED:
            raise KeyError(f"nothing was written to the cycle state under {key!r}")
        return value

    def write(self, key: Hashable, value: Any) -> None:
        """All plugins share the keys. `self` is one that nobody else will use."""
        self._values[key] = value
