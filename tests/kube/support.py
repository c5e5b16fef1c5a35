"""What the tests of scheduler.kube share."""

import asyncio
import contextlib
import json

from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials
from scheduler.model.resource import Object, Resource
from tests.harness.waiting import PATIENCE

RBAC = "rbac.authorization.k8s.io"


def decode(data):
    metadata = json.loads(bytes(data))["metadata"]
    if "unreadable" in metadata.get("labels", {}):
        raise ValueError("labelled as unreadable")
    return Object(
        name=metadata["name"],
        namespace=metadata.get("namespace", ""),
        resource_version=metadata["resourceVersion"],
        labels=metadata.get("labels", {}),
    )


PODS = Resource("v1", "Pod", "pods", decode)


def connect(kubeconfig, **options):
    return Client(Credentials.load(kubeconfig, None), **options)


async def until(check):
    async with asyncio.timeout(PATIENCE):
        while not check():  # noqa: ASYNC110 (any condition at all)
            await asyncio.sleep(0.01)


@contextlib.asynccontextmanager
async def running(coroutine):
    """Runs it for the length of the block, and passes on its failure."""
    task = asyncio.create_task(coroutine)
    try:
        yield task
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


def grant(cluster, user, verbs, resource, group=""):
    name = f"{user}-{'-'.join(verbs)}-{resource}".replace("/", "-")
    common = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": name}}
    rule = {"apiGroups": [group], "resources": [resource], "verbs": verbs}
    cluster.create(
        {**common, "kind": "ClusterRole", "rules": [rule]},
        {
            **common,
            "kind": "ClusterRoleBinding",
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
            "subjects": [{"apiGroup": RBAC, "kind": "User", "name": user}],
        },
    )
