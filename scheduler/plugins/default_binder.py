"""DefaultBinder: posts the pod's binding."""

from scheduler.framework import CycleState, Node, Plugin, Pod


class DefaultBinder(Plugin):
    async def bind(self, state: CycleState, pod: Pod, node: Node) -> None:
        await self.handle.bind(pod, node)
