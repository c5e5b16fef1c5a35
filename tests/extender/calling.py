"""Model objects from manifests, and single calls to an extender."""

import asyncio
import json

from msgspec.structs import replace

from scheduler.config import parse_config
from scheduler.extender import Extender
from scheduler.model.node import decode_node
from scheduler.model.pod_decoding import decode_pod
from tests.config.catalog import CATALOG


def as_pod(manifest):
    data = json.dumps(manifest).encode()
    return replace(decode_pod(data), json=data)


def as_node(manifest):
    data = json.dumps(manifest).encode()
    return replace(decode_node(data), json=data)


def extender_for(entry):
    return Extender(parse_config({"extenders": [entry]}, CATALOG).extenders[0])


def call(entry, verb, *args):
    async def once():
        async with extender_for(entry) as extender:
            return await getattr(extender, verb)(*args)

    return asyncio.run(once())
