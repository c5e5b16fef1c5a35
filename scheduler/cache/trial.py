"""The undo log: try a change on the real state, look, and take it back."""

from collections.abc import Callable
from functools import partial
from typing import Self

from msgspec.structs import replace

from scheduler.cache.placements import Placements
from scheduler.cache.reservation import Reservation
from scheduler.cache.reservations import Reservations
from scheduler.cache.store import Store
from scheduler.model.pod import Pod


class Trial:
    """A `with` block whose changes are rolled back on leaving. Trials nest.

    It emits no events, and must not span an `await` or a `yield`: nobody else may see its state.
    """

    def __init__(self, placements: Placements, reservations: Reservations, pods: Store[Pod]) -> None:
        self._reservations = reservations
        self._placements = placements
        self._pods = pods
        self._undo: list[Callable[[], object]] = []

    def __enter__(self) -> Self:
        self._placements.open_trials += 1
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.rollback()
        finally:
            self._placements.open_trials -= 1

    def add(self, pod: Pod, node_name: str) -> Pod:
        """Place a pod, which ends its nomination. Returns it as placed."""
        self.unnominate(pod)
        placed = pod if pod.node_name == node_name else replace(pod, node_name=node_name)
        self._swap(pod, placed)
        return placed

    def remove(self, pod: Pod) -> None:
        self._swap(pod, None)

    def unnominate(self, pod: Pod) -> None:
        self.release(self._reservations.nominations.get(pod.uid))

    def release(self, reservation: Reservation | None) -> None:
        if reservation:
            self._reservations.replace(reservation, None)
            self.on_rollback(partial(self._reservations.replace, None, reservation))

    def on_rollback(self, undo: Callable[[], object]) -> None:
        self._undo.append(undo)

    def checkpoint(self) -> int:
        return len(self._undo)

    def rollback(self, checkpoint: int = 0) -> None:
        while len(self._undo) > checkpoint:
            self._undo.pop()()

    def _swap(self, pod: Pod, new: Pod | None) -> None:
        old = self._pods.get(pod.name, pod.namespace)
        self._placements.replace(old, new)
        self.on_rollback(partial(self._placements.replace, new, old))
