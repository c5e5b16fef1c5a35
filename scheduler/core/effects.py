"""What the core has done to the world. The daemon writes to the API server; offline, it happens in memory."""

from collections.abc import Callable, Sequence
from typing import Protocol

from scheduler.core.decisions import Decision, Placement, Refusal
from scheduler.framework.shared_state import Outside
from scheduler.gangs.gang import Gang
from scheduler.queue.unit import Place
from scheduler.runtime.extender_calls import ExtenderCall


class Effects(Outside, Protocol):
    """No method blocks.

    Work that takes time reports back by a callback, or by a method of the `Scheduler`.
    """

    keeps_messages_current: bool
    """If not, a waiting pod is told why only when it is tried itself, and not when an equal one is."""

    def decided(self, decision: Decision, seconds: float) -> None:
        """Told of each decision before it is carried out."""

    def bind(self, placement: Placement, started: float) -> None:
        """Wait for Permit, run PreBind and bind. A failure goes to `Scheduler.binding_failed`."""

    def report(self, refusals: Sequence[Refusal], started: float) -> None:
        """Tell pods why they wait, and write their nominations."""

    def update_messages(self, refusals: Sequence[Refusal]) -> None:
        """Pods that were not tried again have a new place in line, or a new expected start."""

    def report_gang(self, gang: Gang, message: str) -> None:
        """Tell a PodGroup why it waits."""

    def evict_and_write(self, decision: Decision, done: Callable[[bool], None]) -> None:
        """Evict the victims or the pods that move, and send the writes. `done` is told if all succeeded."""

    def call_extender(self, call: ExtenderCall, done: Callable[[object], None]) -> None:
        """`done` is given the reply, or the `ExtenderError`."""

    def call_soon(self, callback: Callable[[], None]) -> None:
        """Call it between decisions. This method alone may be used from any thread."""

    def moved(self, place: Place, cause: str, pods: int) -> None:
        """Pods have entered a queue."""

    def has_work(self) -> None:
        """`Scheduler.step` has something to do, now or sooner than `next_due` last said."""
