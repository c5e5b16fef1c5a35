"""Reads one namespace, which is all that many users may read."""

from collections.abc import Sequence
from typing import Any

import msgspec

from scheduler.explanation.workloads import POD_GROUP, Members, Prefix, Reference, members_of, owners_of
from scheduler.framework import PODS, resource
from scheduler.gangs.groups import RESOURCES as POD_GROUP_KINDS
from scheduler.gangs.podgroups import groups_of
from scheduler.kube.client import Client, path
from scheduler.kube.errors import ApiError
from scheduler.model.quota import ELASTIC_QUOTAS
from scheduler.model.resource import Resource
from scheduler.simulation.objects import Manifest, dig, some

_EVENTS = resource("v1", "Event", "events")
_MOST_MESSAGES = 5
_LATEST_EVENTS = 3


class Namespace:
    def __init__(self, client: Client, name: str) -> None:
        self._client = client
        self.name = name
        self.forbidden: list[str] = []
        """The kinds that `readable` had to leave out."""

    async def get(self, kind: Resource[Any], name: str) -> Manifest | None:
        """None if there is none. Raises `ApiError`."""
        try:
            found: Manifest = msgspec.json.decode(
                await self._client.request("GET", path(kind, self.name, name))
            )
        except ApiError as error:
            if error.code == 404:
                return None
            raise
        return found

    async def all_of(self, kind: Resource[Any], **params: str) -> list[Manifest]:
        """Raises `ApiError`."""
        page = msgspec.json.decode(await self._client.request("GET", path(kind, self.name), params=params))
        return [
            {"apiVersion": kind.api_version, "kind": kind.kind, **each} for each in page.get("items") or ()
        ]

    async def readable(self, kind: Resource[Any], **params: str) -> list[Manifest]:
        try:
            return await self.all_of(kind, **params)
        except ApiError as error:
            if error.code == 403 and str(kind) not in self.forbidden:
                self.forbidden.append(str(kind))
            return []

    async def members(self, prefix: Prefix, name: str) -> Members | None:
        """Raises `ApiError` if pods cannot be listed."""
        level = pods = await self.all_of(PODS)
        known, listed = {Reference.to(each): each for each in pods}, {(PODS.api_version, PODS.kind)}
        while unlisted := {
            owner[:2]: owner
            for each in level
            for owner in owners_of(each)
            if owner[:2] not in listed and not prefix.names(*owner[:2]) and owner.kind != "Node"
        }:
            listed |= unlisted.keys()
            level = [each for owner in unlisted.values() for each in await self.readable(owner.resource)]
            known |= {Reference.to(each): each for each in level}
        return members_of(prefix, name, pods, known.get)

    async def published(self, pods: Sequence[Manifest], owner: Reference | None) -> list[str]:
        """What the scheduler and the controllers have written on these pods, their gang, owner and quota."""
        said = _conditions_of_pods(pods)
        subjects = [owner] if owner else []
        for manifest in pods[:1]:
            said += await self._events(manifest)
            subjects += [
                Reference(kind.api_version, POD_GROUP, ref.name)
                for ref in groups_of(PODS.decode(msgspec.json.encode(manifest)))
                for kind in POD_GROUP_KINDS.values()
                if kind.group == ref.api
            ]
        for subject in dict.fromkeys(subjects):
            for each in await self.readable(subject.resource, fieldSelector=f"metadata.name={subject.name}"):
                said += [*status_of(each), *await self._events(each)]
        for quota in await self.readable(ELASTIC_QUOTAS) if pods else ():
            used, most = _amounts(dig(quota, "status", "used")), _amounts(dig(quota, "spec", "max"))
            said.append(f"{_label(quota)} uses {used or 'nothing'}; its max is {most or 'not set'}.")
        return list(dict.fromkeys(said))

    async def _events(self, subject: Manifest) -> list[str]:
        events = await self.readable(
            _EVENTS, fieldSelector=f"involvedObject.uid={subject['metadata']['uid']}"
        )
        events.sort(key=_last_seen)
        conditions = dig(subject, "status").get("conditions") or ()
        repeated = {each.get("message") for each in conditions}
        return [
            f"{_label(subject)}, {each.get('reason')} at {_last_seen(each)[:19]}Z: {each.get('message')}"
            for each in events[-_LATEST_EVENTS:]
            if each.get("message") not in repeated
        ]


def status_of(owner: Manifest) -> list[str]:
    """Its phase, and the conditions that have a message."""
    status, spec = dig(owner, "status"), dig(owner, "spec")
    conditions = status.get("conditions")
    said = (
        [f"{_label(owner)} is suspended."]
        if spec.get("suspend") or dig(spec, "runPolicy").get("suspend")
        else []
    )
    said += [f"{_label(owner)} is {status['phase']}."] if status.get("phase") else []
    return said + [
        f"{_label(owner)}, {each.get('type')}={each.get('status')}: {each['message']}"
        for each in (conditions if isinstance(conditions, list) else ())
        if isinstance(each, dict) and each.get("message")
    ]


def _conditions_of_pods(pods: Sequence[Manifest]) -> list[str]:
    names: dict[str, list[str]] = {}
    for manifest in pods:
        pod = PODS.decode(msgspec.json.encode(manifest))
        if (condition := pod.scheduled_condition) and condition.message:
            names.setdefault(f"{condition.reason}: {condition.message}", []).append(pod.name)
        if pod.nominated_node_name and not pod.node_name:
            names.setdefault(f"nominated to {pod.nominated_node_name}", []).append(pod.name)
    return [f"Pod {some(own)}, {text}" for text, own in list(names.items())[:_MOST_MESSAGES]]


def _label(manifest: Manifest) -> str:
    return f"{manifest['kind']} {manifest['metadata']['name']}"


def _amounts(amounts: Manifest) -> str:
    return ", ".join(f"{amount} {name}" for name, amount in sorted(amounts.items()))


def _last_seen(event: Manifest) -> str:
    latest = dig(event, "series").get("lastObservedTime") or event.get("lastTimestamp")
    return str(latest or event.get("eventTime") or event["metadata"]["creationTimestamp"])
