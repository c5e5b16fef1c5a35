"""MovablePodRelocation: turns moves on for a profile's waiting pods."""

from scheduler.framework import PODS, CycleState, Diagnosis, Plugin, Pod
from scheduler.framework.experimental import may_need
from scheduler.moves.moves import Moves
from scheduler.moves.settings import RelocationArgs


class MovablePodRelocation(Plugin):
    args: RelocationArgs

    def setup(self) -> None:
        may_need(self.handle, PODS, "create", subresource="eviction", otherwise="pods cannot be moved")
        self.handle._shared.get(Moves).enable(self.handle, self.args)

    def post_filter(self, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> None:
        """The core plans moves itself, ahead of every PostFilter plugin, because they are for whole gangs."""
