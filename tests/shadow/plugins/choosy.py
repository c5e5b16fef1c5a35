"""A plugin that turns some pods away, prefers the node `b`, and tries to write."""

from scheduler.framework import NODES, Plugin, Status, Write, WriteError


class Choosy(Plugin):
    async def run(self):
        try:
            await self.handle.write(Write("patch", NODES, {"metadata": {"labels": {"seen": "yes"}}}, "a"))
        except WriteError as error:
            self.handle.log.info("cannot write", error=str(error))

    def filter(self, state, pod, node):
        return Status.unschedulable("not welcome") if pod.labels.get("avoid") in (node.name, "all") else None

    def score(self, state, pod, node):
        return 100 if node.name == "b" else 0
