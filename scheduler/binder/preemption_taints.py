"""Keeping other schedulers out of the room that a preemption frees.

Another scheduler does not see berth's nominations. It would bind the victim's replacement into the freed
room at the same moment as berth binds the preemptor, and the kubelet would reject one of the two for good.
So a node is tainted before such a victim is evicted, and stays so until the preemptor is bound.

Nothing but the cluster records which nodes are tainted. The leader keeps comparing that with the pods that
still wait, which also removes whatever an earlier leader left behind.
"""

import asyncio
import math
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NoReturn

import structlog

from scheduler.binder.writer import WriteKind, Writer, code_of, is_transient
from scheduler.cache.cache import Cache
from scheduler.framework import Pod
from scheduler.kube.errors import ApiError, KubeError
from scheduler.kube.node_taints import set_taints

_INTERVAL = 0.25
_RETRY_DELAY = 2.0
# Other schedulers watch pods and nodes separately, and must see the binding before they see the taint go.
_KEPT_AFTER_BINDING = 1.0
# A victim that outstays its grace period by this long is stuck, and must not block its node for ever.
_STUCK_AFTER = 120.0

_log = structlog.get_logger()


@dataclass
class _TaintedNode:
    wanted_until: float = 0.0
    preemptors: dict[str, Pod] = field(default_factory=dict)
    written: bool = False
    retry_at: float = 0.0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class PreemptionTaints:
    def __init__(self, writer: Writer, cache: Cache, key: str | None) -> None:
        """With no `key`, no node is tainted, and taints that were left behind are still removed."""
        self._writer = writer
        self._cache = cache
        self._key = key
        self._nodes: dict[str, _TaintedNode] = {}
        self._last_problem: int | None = None

    def needed_for(self, victims: Collection[Pod]) -> bool:
        ours = self._cache.scheduler_names
        return self._key is not None and any(victim.scheduler_name not in ours for victim in victims)

    async def add(self, preemptors: Collection[Pod]) -> bool:
        """Taint the nodes that these pods are nominated to. False if nobody may be evicted yet."""
        names = {self._cache.nominated_node(pod) for pod in preemptors} - {""}
        for name in names:
            self._renew(name, self._nodes.setdefault(name, _TaintedNode()))
        return all(await asyncio.gather(*(self._write(name, self._nodes[name]) for name in names)))

    async def run(self) -> NoReturn:
        """From the moment that this replica leads and has listed the cluster."""
        for name in {nomination.node_name for nomination in self._cache.nominations.values()}:
            if self.needed_for(
                [pod for pod in self._cache.pods_on(name).values() if pod.terminating and pod.preempted]
            ):
                self._nodes.setdefault(name, _TaintedNode())
        while True:
            for name in self._cache.tainted_nodes - self._nodes.keys():
                self._nodes[name] = _TaintedNode()
            for name, node in self._nodes.items():
                self._renew(name, node)
            await asyncio.gather(*(self._reconcile(name, node) for name, node in self._nodes.items()))
            await asyncio.sleep(_INTERVAL)

    async def remove_all(self) -> None:
        """At shutdown, since there may be no next leader. If there is one, it taints the nodes again."""
        self._key = None
        await asyncio.gather(*(self._write(name, node) for name, node in self._nodes.items()))

    def _renew(self, name: str, node: _TaintedNode) -> None:
        """The taint is wanted while a pod of ours is nominated to the node, and until that pod is bound."""
        info, ours = self._cache.table.infos.get(name), self._cache.scheduler_names
        if info is None:
            node.preemptors, node.wanted_until = {}, 0.0
            return
        node.preemptors = {
            uid: pod
            for uid, pod in node.preemptors.items()
            if uid in info.pods and uid in self._cache.assumed
        } | {pod.uid: pod for pod in info.nominees if pod.scheduler_name in ours}
        victims = [pod for pod in info.pods.values() if pod.preempted or pod.uid in self._cache.evicting]
        stuck = bool(victims) and all(time.time() > pod.deletion_deadline + _STUCK_AFTER for pod in victims)
        needed = bool(node.preemptors) and not stuck
        node.wanted_until = (
            math.inf if needed else min(node.wanted_until, time.monotonic() + _KEPT_AFTER_BINDING)
        )

    def _is_wanted(self, node: _TaintedNode) -> bool:
        return self._key is not None and time.monotonic() < node.wanted_until

    async def _reconcile(self, name: str, node: _TaintedNode) -> None:
        wanted, shown = self._is_wanted(node), name in self._cache.tainted_nodes
        if wanted != shown or wanted != node.written:
            if time.monotonic() >= node.retry_at:
                await self._write(name, node)
        elif not wanted and not node.lock.locked():
            del self._nodes[name]

    async def _write(self, name: str, node: _TaintedNode) -> bool:
        """False after a failure that may pass. A refusal must not stop preemption, so it is only logged."""
        async with node.lock:
            await self._writer.slots.acquire(WriteKind.EVICTION)
            self._renew(name, node)
            wanted = [self._key] if self._key and self._is_wanted(node) else []
            try:
                managed, client = self._cache.own_taint_keys, self._writer.client
                await set_taints(client, name, managed=managed, wanted=wanted, fence=self._writer.leading)
            except KubeError as error:
                node.retry_at = time.monotonic() + _RETRY_DELAY
                if self._last_problem != code_of(error):
                    self._last_problem = code_of(error)
                    verb = "add" if wanted else "remove"
                    _log.warning(f"cannot {verb} the preemption taint", node=name, error=str(error))
                return isinstance(error, ApiError) and not is_transient(error) and error.code != 409
            finally:
                self._writer.slots.release(WriteKind.EVICTION)
            node.written, self._last_problem = bool(wanted), None
            return True
