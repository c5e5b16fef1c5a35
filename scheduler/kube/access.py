"""Which of the permissions that we need the server would refuse."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from scheduler.kube.client import Client
from scheduler.kube.errors import ApiError, KubeError, ReplyLost

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_CONCURRENCY = 4  # each needs a connection, and a handshake costs more than a review


@dataclass(frozen=True)
class Permission:
    """An RBAC request. With no namespace it is for all of them."""

    verb: str
    group: str
    resource: str
    subresource: str = ""
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        """Such as `create pods/binding` or `get leases.coordination.k8s.io "berth" in namespace "ops"`."""
        text = f"{self.verb} {self.resource}"
        if self.group:
            text += f".{self.group}"
        if self.subresource:
            text += f"/{self.subresource}"
        if self.name:
            text += f' "{self.name}"'
        if self.namespace:
            text += f' in namespace "{self.namespace}"'
        return text

    def explain(self, error: KubeError) -> str:
        """Says why a request that needs this permission failed."""
        # Admission also answers 403, such as for a namespace that is being deleted.
        if isinstance(error, ApiError) and error.code == 403 and f"cannot {self.verb} " in error.message:
            return f"missing permission: {self}"
        return f"cannot {self}: {error}"


class _Verdict(msgspec.Struct):
    allowed: bool = False


class _Review(msgspec.Struct):
    status: _Verdict


async def missing(client: Client, permissions: Iterable[Permission]) -> list[Permission]:
    """Those that are refused, once each and in order. Raises `KubeError` if the server cannot say."""
    slots = asyncio.Semaphore(_CONCURRENCY)

    async def allowed(permission: Permission) -> bool:
        review = {
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": permission},
        }
        async with slots:
            body = await client.request("POST", _REVIEWS, body=msgspec.json.encode(review), throttle=False)
        try:
            return msgspec.json.decode(body, type=_Review).status.allowed
        except ValueError as error:
            raise ReplyLost(f"unreadable access review: {error}") from None

    reviews = {each: asyncio.create_task(allowed(each)) for each in dict.fromkeys(permissions)}
    try:
        # Not `gather`: cancelled just as a review fails, it raises that failure and forgets the cancellation.
        if reviews:
            await asyncio.wait(reviews.values(), return_when=asyncio.FIRST_EXCEPTION)
    finally:
        failures = [review.exception() for review in reviews.values() if not review.cancel()]
    for failure in filter(None, failures):
        raise failure
    return [permission for permission, review in reviews.items() if not review.result()]
