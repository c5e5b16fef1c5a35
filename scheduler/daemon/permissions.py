"""What berth must be allowed to do, for the plugins that are enabled."""

import asyncio
import contextlib
from collections.abc import Iterable
from typing import Any

import structlog

from scheduler.binder.recorder import EVENTS
from scheduler.framework import PODS
from scheduler.framework.shared_state import Need, SharedState
from scheduler.kube import access, discovery
from scheduler.kube.access import Permission
from scheduler.kube.client import Client
from scheduler.kube.errors import KubeError
from scheduler.model.resource import Resource

_READS = ("list", "watch")
_BINDER_NEEDS = (
    Need("get", PODS),
    Need("create", PODS, "binding"),
    Need("patch", PODS, "status"),
    Need("create", EVENTS),
    Need("patch", EVENTS),
)
_TAINT_PERMISSIONS = (Permission("get", "", "nodes"), Permission("patch", "", "nodes"))
_NO_TAINTS = "nodes cannot be closed to other schedulers during a preemption"
_RECHECK_SECONDS = 60.0
_RECHECK_WHILE_MISSING = 3.0

_log = structlog.get_logger()


class Permissions:
    def __init__(
        self,
        client: Client,
        shared: SharedState,
        lease: tuple[str, str] | None,
        *,
        taints: bool,
        read_only: bool = False,
    ) -> None:
        self._client = client
        kinds = [feed.resource for feed in shared.cache.feeds() if feed.resource not in shared.optional_reads]
        reads = [Need(verb, kind) for kind in kinds for verb in _READS]
        losses = {Need(verb, kind): loss for kind, loss in shared.optional_reads.items() for verb in _READS}
        losses |= shared.optional_needs
        writes = sorted(shared.needs, key=lambda need: (str(need.resource), need.subresource, need.verb))
        self._resources: dict[Permission, list[Resource[Any]]] = {}  # One permission covers every version.
        needs = [*reads, *_BINDER_NEEDS, *writes]
        if read_only:
            needs = [need for need in needs if need.verb in ("get", *_READS)]
            losses = {need: loss for need, loss in losses.items() if need.verb in _READS}
        for need in (*needs, *losses):
            self._resources.setdefault(_permission(need), []).append(need.resource)
        essential = dict.fromkeys((*map(_permission, needs), *(_lease_permissions(*lease) if lease else ())))
        optional = {_permission(need): loss for need, loss in losses.items()}
        optional |= dict.fromkeys(_TAINT_PERMISSIONS if taints else (), _NO_TAINTS)
        self.optional = {each: loss for each, loss in optional.items() if each not in essential}
        """Their lack is only a warning, which says what berth cannot do."""
        self.required = [*essential, *self.optional]
        self.missing: list[Permission] = []
        self.checked = False
        self._doubted = asyncio.Event()

    def recheck_soon(self) -> None:
        """A request was forbidden, so check again soon."""
        self._doubted.set()

    async def check(self) -> list[Permission]:
        """Those that are refused, for APIs that the server has. Raises `KubeError`."""
        return [
            permission
            for permission in await access.missing(self._client, self.required)
            if permission not in self._resources or await self._serves_any(self._resources[permission])
        ]

    async def _serves_any(self, versions: Iterable[Resource[Any]]) -> bool:
        for version in versions:
            if await discovery.serves(self._client, version):
                return True
        return False

    async def run(self) -> None:
        logged: list[Permission] = []
        while True:
            self._doubted.clear()
            try:
                missing = await self.check()
            except KubeError:
                await asyncio.sleep(_RECHECK_WHILE_MISSING)  # The watches report a server that is down.
                continue
            finally:
                self.checked = True
            for permission in missing:
                if permission in logged:
                    continue
                if permission in self.optional:
                    _log.warning(self.optional[permission], permission=str(permission))
                else:
                    _log.error("missing permission", permission=str(permission))
            logged, self.missing = missing, [each for each in missing if each not in self.optional]
            await asyncio.sleep(_RECHECK_WHILE_MISSING)
            if not self.missing:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_RECHECK_SECONDS):
                        await self._doubted.wait()


def _permission(need: Need) -> Permission:
    return Permission(need.verb, need.resource.group, need.resource.plural, need.subresource)


def _lease_permissions(namespace: str, name: str) -> Iterable[Permission]:
    for verb in ("create", "get", "update"):
        yield Permission(
            verb, "coordination.k8s.io", "leases", "", namespace, "" if verb == "create" else name
        )
