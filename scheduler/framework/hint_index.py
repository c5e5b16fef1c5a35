"""Finding the waiting pods that a change may concern, without asking a hint about each."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, Protocol

from scheduler.model.pod import Pod

KeysOfPod = Callable[[Pod], Iterable[Hashable]]
KeysOfChange = Callable[[Any, Any], Iterable[Hashable] | None]


class HintIndex(Protocol):
    """A unit is filed once, when it begins to wait.

    So whatever would change where it is filed must wake it, by another hint of the same plugin.
    """

    def add(self, unit: Hashable, pods: Sequence[Pod]) -> None: ...
    def remove(self, unit: Hashable) -> None: ...

    def candidates(self, old: Any, new: Any) -> Iterable[Any] | None:
        """Each unit that the change can help, once, among some that it cannot. None stands for all."""


class KeyIndex:
    """Units by the keys of their pods, such as the names of their claims."""

    def __init__(self, keys_of: KeysOfPod) -> None:
        self._keys_of = keys_of
        self._units: dict[Hashable, dict[Hashable, None]] = {}
        self._filed: dict[Hashable, set[Hashable]] = {}

    def add(self, unit: Hashable, pods: Sequence[Pod]) -> None:
        keys = self._filed[unit] = {key for pod in pods for key in self._keys_of(pod)}
        for key in keys:
            self._units.setdefault(key, {})[unit] = None

    def remove(self, unit: Hashable) -> None:
        for key in self._filed.pop(unit):
            del self._units[key][unit]
            if not self._units[key]:
                del self._units[key]

    def having_any(self, keys: Iterable[Hashable]) -> dict[Hashable, None]:
        found: dict[Hashable, None] = {}
        for key in dict.fromkeys(keys):
            found.update(self._units.get(key, ()))
        return found


class _SharingAKey(KeyIndex):
    def __init__(self, of_pod: KeysOfPod, of_change: KeysOfChange) -> None:
        super().__init__(of_pod)
        self._of_change = of_change

    def candidates(self, old: Any, new: Any) -> Iterable[Hashable] | None:
        keys = self._of_change(old, new)
        return None if keys is None else self.having_any(keys)


def by_keys(of_pod: KeysOfPod, of_change: KeysOfChange) -> Callable[[], HintIndex]:
    """A change helps only the pods that share a key with it or, if its keys are None, any pod."""
    return partial(_SharingAKey, of_pod, of_change)
