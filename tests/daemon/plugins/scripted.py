"""A plugin that logs each call, and does at each point what the pod's label of that name says."""

import asyncio

from scheduler.framework import Plugin, Status


class Scripted(Plugin):
    def hints(self):
        return []

    async def run(self):
        while True:
            for pod in self.handle.waiting_pods():
                if (order := self._order(pod, "permit")) == "allow":
                    self.handle.allow(pod)
                elif order == "reject":
                    self.handle.reject(pod, Status.unschedulable("turned away"))
            await asyncio.sleep(0.02)

    def reserve(self, state, pod, node):
        state.write(self, node.name)
        return self._called("reserve", state, pod)

    def unreserve(self, state, pod, node):
        self._called("unreserve", state, pod)

    def permit(self, state, pod, node):
        timeouts = {"wait": 600, "brief": 0.1}
        status, order = self._called("permit", state, pod), self._order(pod, "permit")
        return Status.wait(timeouts[order]) if order in timeouts else status

    async def pre_bind(self, state, pod, node):
        status = self._called("pre_bind", state, pod)
        await self._pause(pod, "pre_bind")
        return status

    async def bind(self, state, pod, node):
        status = self._called("bind", state, pod)
        if status or self._order(pod, "bind") is None:
            return status or Status.skip()
        await self._pause(pod, "bind")
        return await self.handle.bind(pod, node)

    async def post_bind(self, state, pod, node):
        self._called("post_bind", state, pod)

    def _called(self, point, state, pod):
        self.handle.log.info("called", point=point, pod=pod.key, node=state.read(self))
        if self._order(pod, point) == "raise":
            raise RuntimeError("as ordered")
        return Status.unschedulable(f"refused at {point}") if self._order(pod, point) == "refuse" else None

    async def _pause(self, pod, point):
        while self._order(pod, point) == "wait":  # noqa: ASYNC110 (a label has no event to wait on)
            await asyncio.sleep(0.02)

    def _order(self, pod, point):
        return (self.handle.pods.get(pod.name, pod.namespace) or pod).labels.get(point)
