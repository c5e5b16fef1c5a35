"""The bodies of requests and replies. A reply that is of no use raises `ReplyError`.

Replies are read as Go reads them: keys in any case, unknown keys ignored, null for a zero value, and
nothing read after the first value. What a reply says of a node that was not offered is ignored.
"""

import functools
import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from scheduler.config.errors import show
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.victims import Victims

_NULL = msgspec.Raw(b"null")
_LONGEST_TEXT = 1000
_LARGEST_SCORE = 2**56  # leaves room to add scores up in an int64


class ReplyError(Exception):
    pass


@dataclass(frozen=True)
class Filtered:
    """A node is in one of these at most. One that is in none was refused without a reason."""

    passed: list[str]
    failed: dict[str, str]
    unresolvable: dict[str, str]


def nodes_request(pod: Pod, nodes: Sequence[Node], *, cached: bool) -> bytes:
    return msgspec.json.encode(
        {
            "Pod": _whole(pod),
            "Nodes": None if cached else {"metadata": {}, "items": [_whole(node) for node in nodes]},
            "NodeNames": [node.name for node in nodes] if cached else None,
        }
    )


def preempt_request(pod: Pod, victims: Mapping[str, Victims], *, cached: bool) -> bytes:
    by_node = {
        node: {
            "Pods": [{"UID": victim.uid} if cached else _whole(victim) for victim in each.pods],
            "NumPDBViolations": each.pdb_violations,
        }
        for node, each in victims.items()
    }
    return msgspec.json.encode(
        {
            "Pod": _whole(pod),
            "NodeNameToVictims": None if cached else by_node,
            "NodeNameToMetaVictims": by_node if cached else None,
        }
    )


def bind_request(pod: Pod, node_name: str) -> bytes:
    return msgspec.json.encode(
        {"PodName": pod.name, "PodNamespace": pod.namespace, "PodUID": pod.uid, "Node": node_name}
    )


def read_filter(body: bytes, offered: Collection[str], *, cached: bool) -> Filtered:
    reply = _Object(_first_value(body))
    reply.check_error()
    names = reply.get("NodeNames", list[str]) if cached else None
    for name in names or ():
        if name not in offered:  # kube-scheduler refuses this too, though not in `Nodes`.
            raise ReplyError(f"the reply names node {show(name)}, which was not offered")
    if names is None:
        names = [node.child("metadata").get("name", str) or "" for node in reply.child("Nodes").each("items")]
    failed, unresolvable = (
        {name: why for name, why in (reply.get(key, dict[str, str | None]) or {}).items() if name in offered}
        for key in ("FailedNodes", "FailedAndUnresolvableNodes")
    )
    passed = dict.fromkeys(name for name in names if name in offered)
    return Filtered(
        passed=list(passed),
        failed={
            n: printable(why or "") for n, why in failed.items() if n not in passed and n not in unresolvable
        },
        unresolvable={n: printable(why or "") for n, why in unresolvable.items() if n not in passed},
    )


def read_prioritize(body: bytes, offered: Collection[str], factor: int) -> dict[str, int]:
    scores = dict.fromkeys(offered, 0)
    for entry in map(_Object, _decode(_first_value(body), list[msgspec.Raw], "the body") or ()):
        host = entry.get("Host", str) or ""
        if host not in offered:
            continue
        # Like kube-scheduler we take scores outside 0 to 10, since extenders in use give them.
        scores[host] += (entry.get("Score", int) or 0) * factor
        if abs(scores[host]) > _LARGEST_SCORE:
            raise ReplyError(f"the score of node {show(host)} is too large")
    return scores


def read_preempt(
    body: bytes, offered: Mapping[str, Victims], pods_on: Callable[[str], Mapping[str, Pod]]
) -> dict[str, Victims]:
    chosen = {}
    reply = _Object(_first_value(body))
    for node, raw in (reply.get("NodeNameToMetaVictims", dict[str, msgspec.Raw]) or {}).items():
        if node not in offered:
            continue
        entry = _Object(raw)
        pods = {**pods_on(node), **{pod.uid: pod for pod in offered[node].pods}}
        uids = dict.fromkeys(victim.get("UID", str) or "" for victim in entry.each("Pods"))
        for uid in uids:
            if uid not in pods:
                raise ReplyError(f"the reply names pod {show(uid)}, which is not on node {show(node)}")
        chosen[node] = Victims(tuple(pods[uid] for uid in uids), entry.get("NumPDBViolations", int) or 0)
    return chosen


def read_bind(body: bytes) -> None:
    _Object(_first_value(body)).check_error()


def without_credentials(text: str) -> str:
    return re.sub(r"//[^/]*@", "//", text)


def printable(text: str) -> str:
    """An extender's text, made fit for a pod's condition: one line, of bounded length."""
    text = text[:_LONGEST_TEXT]
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text).strip()


def _whole(item: Pod | Node) -> msgspec.Raw:
    if not item.json:
        raise ValueError(f"the JSON of {item.name} was not kept")
    return msgspec.Raw(item.json)


def _first_value(body: bytes) -> bytes | msgspec.Raw:
    """The body's first JSON value. Like Go, this replaces whatever in a string is not Unicode."""
    text = body.decode(errors="replace")
    try:
        return msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        pass  # Only the slower parser can stop at the end of a value.
    try:
        value, _ = json.JSONDecoder().raw_decode(text.lstrip())
        return json.dumps(value, ensure_ascii=False).encode(errors="replace")
    except (ValueError, RecursionError):
        return body  # The caller's own decoding says what is wrong with it.


@functools.cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind | None)


def _decode(data: bytes | msgspec.Raw, kind: Any, what: str) -> Any:
    try:
        return _decoder(kind).decode(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        start = bytes(memoryview(data)[:60]).decode(errors="replace")
        raise ReplyError(f"garbled reply: {what} ({start!r}): {printable(str(error))}") from None


class _Object:
    """A JSON object whose members are decoded on demand, so that echoed nodes cost little."""

    def __init__(self, data: bytes | msgspec.Raw, what: str = "an object") -> None:
        members = _decode(data, dict[str, msgspec.Raw], what) or {}
        self._members: dict[str, msgspec.Raw] = {key.lower(): raw for key, raw in members.items()}

    def get(self, key: str, kind: Any) -> Any:
        return _decode(self._members.get(key.lower(), _NULL), kind, key)

    def child(self, key: str) -> "_Object":
        return _Object(self._members.get(key.lower(), _NULL), key)

    def each(self, key: str) -> list["_Object"]:
        return [_Object(raw, key) for raw in self.get(key, list[msgspec.Raw]) or ()]

    def check_error(self) -> None:
        if error := self.get("Error", str):
            raise ReplyError(printable(error))
