"""The calls to one extender."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Self

import msgspec

from scheduler.config import ExtenderConfig
from scheduler.extender import wire
from scheduler.extender.tls import ReloadingTls
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.victims import Victims

_SCORE_SCALE = 10  # extenders score up to 10, plugins up to 100


class ExtenderError(Exception):
    """A call gave no usable answer. A `bind` that raises this may have bound the pod all the same."""

    def __init__(self, message: str, *, timed_out: bool = False) -> None:
        super().__init__(message)
        self.timed_out = timed_out
        """The extender may still be at work on the call."""


class Extender:
    """Calls are made inside `async with`, and only for the verbs that the extender has.

    Whether a failure is ignored (`ignorable`, and always for `prioritize`) is for the caller to decide.
    """

    def __init__(self, config: ExtenderConfig) -> None:
        """Raises `ExtenderError` if the TLS files cannot be loaded."""
        self.name = wire.without_credentials(config.url_prefix)
        self.ignorable = config.ignorable
        self.weight = config.weight
        self.filters = bool(config.filter_verb)
        self.prioritizes = bool(config.prioritize_verb)
        self.preempts = bool(config.preempt_verb)
        self.binds = bool(config.bind_verb)
        self._config = config
        self._managed = frozenset(resource.name for resource in config.managed_resources)
        try:
            self._tls = ReloadingTls(config)
        except (OSError, ValueError) as error:
            raise ExtenderError(f"extender {self.name}: cannot load tlsConfig: {error}") from None

    async def __aenter__(self) -> Self:
        from scheduler.extender.session import (
            Session,  # Most clusters have no extender, and aiohttp is large.
        )

        self._session = Session(self._config, self._tls)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def is_interested(self, pod: Pod) -> bool:
        """Whether the pod asks for a managed resource; with none configured, every pod is of interest."""
        if not self._managed:
            return True
        spec = msgspec.json.decode(pod.json, type=_Pod).spec
        resources = (each.resources for each in (*(spec.containers or ()), *(spec.init_containers or ())))
        return any(
            not self._managed.isdisjoint([*(r.requests or ()), *(r.limits or ())]) for r in resources if r
        )

    async def filter(self, pod: Pod, nodes: Sequence[Node]) -> wire.Filtered:
        cached = self._config.node_cache_capable
        request = wire.nodes_request(pod, nodes, cached=cached)
        with self._explained("filter"):
            body = await self._session.post(self._config.filter_verb, request)
            return wire.read_filter(body, {node.name for node in nodes}, cached=cached)

    async def prioritize(self, pod: Pod, nodes: Sequence[Node]) -> dict[str, int]:
        """What to add to each node's total score."""
        request = wire.nodes_request(pod, nodes, cached=self._config.node_cache_capable)
        with self._explained("prioritize"):
            body = await self._session.post(self._config.prioritize_verb, request)
            return wire.read_prioritize(body, {node.name for node in nodes}, self.weight * _SCORE_SCALE)

    async def preempt(
        self,
        pod: Pod,
        victims: Mapping[str, Victims],
        pods_on: Callable[[str], Mapping[str, Pod]] = lambda _: {},
    ) -> dict[str, Victims]:
        """The nodes that the extender keeps, each with its victims, which may be any of `pods_on` it."""
        request = wire.preempt_request(pod, victims, cached=self._config.node_cache_capable)
        with self._explained("preempt"):
            chosen = wire.read_preempt(
                await self._session.post(self._config.preempt_verb, request), victims, pods_on
            )
            for node, each in chosen.items():
                if not each.pods and not self.ignorable:
                    raise wire.ReplyError(f"the reply names no victim on node {node!r}")
            return {node: each for node, each in chosen.items() if each.pods}

    async def bind(self, pod: Pod, node_name: str) -> None:
        with self._explained("bind"):
            wire.read_bind(
                await self._session.post(self._config.bind_verb, wire.bind_request(pod, node_name))
            )

    @contextlib.contextmanager
    def _explained(self, call: str) -> Iterator[None]:
        try:
            yield
        except self._session.ERRORS as error:
            message = f"extender {self.name}: {call}: {self._session.reason(error)}"
            raise ExtenderError(message, timed_out=isinstance(error, TimeoutError)) from None


class _Resources(msgspec.Struct):
    requests: dict[str, msgspec.Raw] | None = None
    limits: dict[str, msgspec.Raw] | None = None


class _Container(msgspec.Struct):
    resources: _Resources | None = None


class _Spec(msgspec.Struct, rename="camel"):
    containers: list[_Container] | None = None
    init_containers: list[_Container] | None = None


class _Pod(msgspec.Struct):
    spec: _Spec
