"""Keeps the cache's Kubernetes version that of the API server, which may be upgraded while berth runs."""

import asyncio
from typing import NoReturn

import structlog

from scheduler.cache.cache import Cache
from scheduler.kube import discovery
from scheduler.kube.client import Client
from scheduler.kube.errors import KubeError

_INTERVAL = 10.0

_log = structlog.get_logger()


class ServerVersion:
    def __init__(self, client: Client, cache: Cache) -> None:
        self._client = client
        self._cache = cache
        self._known = False
        self._warned = False

    async def read(self) -> None:
        """No constraint depends on the version, so berth schedules even if it cannot be read."""
        try:
            version = await discovery.server_version(self._client)
        except KubeError as error:
            if not (self._known or self._warned):
                assumed = str(self._cache.kubernetes_version)
                _log.warning("cannot read the Kubernetes version", assumed=assumed, error=str(error))
                self._warned = True
            return
        if not self._known or version != self._cache.kubernetes_version:
            _log.info("the cluster's Kubernetes version", kubernetes_version=str(version))
            if version.caveat:
                _log.warning(version.caveat)
        self._known = True
        self._cache.put_kubernetes_version(version)

    async def follow(self) -> NoReturn:
        while True:
            await asyncio.sleep(_INTERVAL)
            await self.read()
