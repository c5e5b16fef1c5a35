"""What SIGUSR2 logs: the queue, the assumed pods, and where the cache differs from the API server."""

from collections.abc import Iterable, Iterator
from typing import Any

import structlog

from scheduler.cache.cache import Cache
from scheduler.framework import NODES, PODS
from scheduler.kube.client import Client
from scheduler.kube.errors import KubeError
from scheduler.kube.listing import list_all
from scheduler.queue.queue import SchedulingQueue

_MAX_LISTED = 1000

_log = structlog.get_logger()


async def dump(client: Client, cache: Cache, queue: SchedulingQueue) -> None:
    queued = [
        {
            "pod": member.pod.key,
            "queue": each.place.value,
            "attempts": member.attempts,
            "plugins": sorted(each.plugins),
        }
        for each in queue
        for member in each.members.values()
    ]
    _log.warning("dump: queue", count=len(queued), pods=queued[:_MAX_LISTED])
    assumed = [
        {"pod": pod.key, "node": placed.node_name}
        for pod in cache.assumed.values()
        if (placed := cache.pods.get(pod.key))
    ]
    _log.warning("dump: assumed pods", count=len(assumed), pods=assumed[:_MAX_LISTED])
    try:
        nodes = await list_all(client, NODES)
        differences = list(_differences("node", nodes, cache.nodes))
        pods = [pod for pod in await list_all(client, PODS) if not pod.finished]
        differences += _differences("pod", pods, cache.pods)
    except KubeError as error:
        _log.warning("dump: cannot compare the cache with the API server", error=str(error))
        return
    # Objects that changed while they were being listed show up too. A real difference survives a second dump.
    _log.warning(
        "dump: differences from the API server", count=len(differences), differences=differences[:_MAX_LISTED]
    )


def _differences(kind: str, listed: Iterable[Any], cached: Iterable[Any]) -> Iterator[dict[str, str]]:
    on_server, in_cache = ({each.key: each.resource_version for each in side} for side in (listed, cached))
    for key in sorted(on_server.keys() | in_cache.keys()):
        if on_server.get(key) != in_cache.get(key):
            yield {kind: key, "server": on_server.get(key, "absent"), "cache": in_cache.get(key, "absent")}
