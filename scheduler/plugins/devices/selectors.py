"""CEL selectors, with their verdicts remembered."""

from collections.abc import Callable
from functools import lru_cache, partial
from time import monotonic

from scheduler.model.device_slices import DeviceProperties

_MAX_VERDICTS = 65_536


class Selector:
    """A verdict is True, False, or the text of an error. It depends only on the device's properties."""

    def __init__(self, expression: str) -> None:
        # The runtime takes 18 MB, which a cluster without devices need not spend.
        from scheduler.plugins.devices.cel import compiled

        self._compile = partial(compiled, expression)
        self._evaluate: Callable[[DeviceProperties], bool | str] | None = None
        self._verdicts: dict[DeviceProperties, bool | str] = {}

    def verdict(self, properties: DeviceProperties, deadline: float) -> bool | str:
        """Raises `TimeoutError` if it is not known and the time is past `deadline`, by `monotonic`."""
        verdict = self._verdicts.get(properties)
        if verdict is None:
            if monotonic() > deadline:
                raise TimeoutError
            self._evaluate = self._evaluate or self._compile()  # A claim may have thousands of selectors.
            if len(self._verdicts) >= _MAX_VERDICTS:
                self._verdicts.clear()
            verdict = self._verdicts[properties] = self._evaluate(properties)
        return verdict


selector = lru_cache(maxsize=128)(Selector)
