"""CEL selectors, with their verdicts remembered."""

from functools import lru_cache

from scheduler.model.device_slices import Facts

_MAX_VERDICTS = 65_536


class Selector:
    """A verdict is True, False, or the text of an error. It depends on nothing but the device's facts."""

    def __init__(self, expression: str) -> None:
        # The runtime takes 18 MB, which a cluster without devices need not spend.
        from scheduler.plugins.devices.cel import compiled

        self._evaluate = compiled(expression)
        self._verdicts: dict[Facts, bool | str] = {}

    def verdict(self, facts: Facts) -> bool | str:
        verdict = self._verdicts.get(facts)
        if verdict is None:
            if len(self._verdicts) >= _MAX_VERDICTS:
                self._verdicts.clear()
            verdict = self._verdicts[facts] = self._evaluate(facts)
        return verdict


selector = lru_cache(maxsize=128)(Selector)
