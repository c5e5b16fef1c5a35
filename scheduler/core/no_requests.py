"""What plugins can do outside the cache when they may send nothing: offline, and in shadow mode."""

from typing import Any, ClassVar

from scheduler.framework import Pod, Status, Write, WriteError
from scheduler.model.resource import Resource


class NoRequests:
    """The `Outside` part of such a driver's effects. No pod ever waits at Permit, and every request fails."""

    why_no_writes: ClassVar[str]
    why_no_reads: ClassVar[str]

    def waiting_pods(self, plugin: str) -> list[Pod]:
        return []

    def allow(self, plugin: str, pod: Pod) -> None:
        pass

    def reject(self, plugin: str, pod: Pod, status: Status) -> None:
        pass

    async def post_binding(self, pod: Pod, node_name: str) -> None:
        raise WriteError(self.why_no_writes)

    async def write(self, write: Write) -> dict[str, Any]:
        raise WriteError(self.why_no_writes)

    async def read(
        self, resource: Resource[Any], namespace: str, name: str, *, by_get: bool = False
    ) -> bytes:
        raise WriteError(self.why_no_reads)
