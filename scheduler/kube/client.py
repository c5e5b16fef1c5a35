"""Requests to the API server: rate limit, retries that are safe, and the fence."""

import asyncio
import contextlib
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Self
from urllib.parse import quote, urlencode

import msgspec

from scheduler.kube.connection import Connection
from scheduler.kube.credentials import Credentials, Identity
from scheduler.kube.errors import ApiError, CredentialsError, Fenced, NotSent, ReplyLost
from scheduler.kube.pool import Pool
from scheduler.model.resource import Json, Object, Resource

DEFAULT_TIMEOUT = 10.0
NO_REPLY = "<error>"  # the code that `observe` gets when there is none, as in client-go's metrics

_MAX_RETRIES = 10
_MAX_RETRY_AFTER = 60
_USUAL_NAME = re.compile(r"[a-z0-9][-.a-z0-9]*")


def api_path(resource: Resource[Object]) -> str:
    """The root of the resource's group and version."""
    return f"/apis/{resource.api_version}" if "/" in resource.api_version else f"/api/{resource.api_version}"


def path(resource: Resource[Object], namespace: str = "", name: str = "", subresource: str = "") -> str:
    """The path of a collection, an object or a subresource."""
    result = api_path(resource)
    if namespace:
        result += f"/namespaces/{_segment(namespace)}"
    result += f"/{resource.plural}"
    if name:
        result += f"/{_segment(name)}"
    if subresource:
        result += f"/{_segment(subresource)}"
    return result


def named(name: str) -> dict[str, str]:
    """The parameters of a list that gives only the objects of this name."""
    return {"fieldSelector": "metadata.name=" + re.sub(r"[\\,=]", r"\\\g<0>", name)}


def _segment(text: str) -> str:
    if _USUAL_NAME.fullmatch(text):  # Several times faster than `quote`.
        return text
    return quote(text, safe="") if text.strip(".") else text.replace(".", "%2E")


class _Status(msgspec.Struct):
    code: int = 0
    reason: str = ""
    message: str = ""


def status_error(body: Json, code: int = 0) -> ApiError:
    """The error that a Status object describes. Other bodies come from proxies, which may echo headers."""
    try:
        status = msgspec.json.decode(body, type=_Status)
    except (ValueError, RecursionError):
        status = _Status()
    return ApiError(code or status.code, status.reason, status.message)


class TokenBucket:
    """Hands out send times in the order of asking. A `qps` of zero or less means no limit."""

    def __init__(self, qps: float, burst: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._qps = qps
        self._tokens = self._burst = float(max(burst, 1))
        self._clock = clock
        self._counted_at = clock()

    def reserve(self) -> float:
        """Takes a token and returns the seconds until it may be used."""
        if self._qps <= 0:
            return 0.0
        now = self._clock()
        self._tokens = min(self._burst, self._tokens + (now - self._counted_at) * self._qps) - 1
        self._counted_at = now
        return max(0.0, -self._tokens / self._qps)


class _Call(msgspec.Struct, gc=False):
    method: str
    target: str
    timeout: float
    body: bytes | None = None
    content_type: str = ""
    fence: Callable[[], bool] | None = None
    throttle: bool = False
    streaming: bool = False
    waits_if_busy: bool = True


class _Answer(msgspec.Struct):
    connection: Connection  # still the caller's only if it asked for a stream and got one
    code: int
    retry_after: str
    body: bytes


class _StaleConnection(ReplyLost):
    """A connection that had been idle broke at its next use."""


class Client:
    """Use as `async with`. `observe` is told the method and status code of every attempt."""

    _pool: Pool

    def __init__(
        self,
        credentials: Credentials,
        *,
        qps: float = 0,
        burst: int = 0,
        observe: Callable[[str, str], None] | None = None,
    ) -> None:
        self._credentials = credentials
        self._bucket = TokenBucket(qps, burst)
        self._observe = observe or (lambda method, code: None)

    async def __aenter__(self) -> Self:
        self._pool = Pool(self._credentials)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._pool.close()
        await self._credentials.close()

    async def request(
        self,
        method: str,
        path: str,
        *,
        body: bytes | None = None,
        content_type: str = "application/json",
        params: Mapping[str, str | int] | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        fence: Callable[[], bool] | None = None,
        throttle: bool = True,
        waits_if_busy: bool = True,
    ) -> bytes:
        """Returns the body of a 2xx reply, or raises a `KubeError`.

        `timeout` bounds each attempt, and not the waits for the rate limit or a Retry-After. A write is
        sent again only after the server has turned it away (401, 429). `fence` is asked before every
        send, with nothing between its answer and the write to the socket.
        """
        target = f"{path}?{urlencode(params)}" if params else path
        call = _Call(
            method, target, timeout, body, content_type, fence, throttle, waits_if_busy=waits_if_busy
        )
        answer = await self._call(call)
        return answer.body

    @contextlib.asynccontextmanager
    async def stream(
        self, path: str, *, params: Mapping[str, str | int], silence: float
    ) -> AsyncIterator[Callable[[], Awaitable[bytes]]]:
        """A GET, outside the rate limit, whose body is read as it comes.

        Gives a function that returns the next bytes, or none at the end. It raises `ReplyLost`
        if the connection breaks or says nothing for `silence` seconds.
        """
        target = f"{path}?{urlencode(params)}"
        answer = await self._call(_Call("GET", target, min(silence, DEFAULT_TIMEOUT), streaming=True))

        async def read() -> bytes:
            try:
                async with asyncio.timeout(silence):
                    return await answer.connection.some_of_body()
            except OSError as error:
                self._pool.drop_idle()
                raise ReplyLost(f"lost {self._credentials.server}: {_cause(error, silence)}") from None

        try:
            yield read
        finally:
            self._pool.give_back(answer.connection)

    async def _call(self, call: _Call) -> _Answer:
        rejected: Identity | None = None
        reloaded = False
        retries = 0
        while True:
            if call.throttle and (delay := self._bucket.reserve()):
                await asyncio.sleep(delay)
            try:
                identity, answer = await self._attempt(call, rejected)
            except _StaleConnection as error:
                if call.method != "GET" or retries:
                    raise ReplyLost(*error.args) from None
                retries += 1
                continue
            code, retry_after = answer.code, answer.retry_after
            if code < 300:
                return answer
            rejected = None
            repeatable = (code == 429 and call.waits_if_busy) or (code >= 500 and call.method == "GET")
            if code == 401 and not reloaded:
                rejected, reloaded = identity, True
            elif repeatable and retry_after.isdecimal() and retries < _MAX_RETRIES:
                retries += 1
                await asyncio.sleep(min(float(retry_after), _MAX_RETRY_AFTER))
            else:
                raise status_error(answer.body, code)

    async def _attempt(self, call: _Call, rejected: Identity | None) -> tuple[Identity, _Answer]:
        pool, credentials = self._pool, self._credentials
        identity = connection = None
        reused = sent = False
        try:
            async with asyncio.timeout(call.timeout):
                identity = await (credentials.reload(rejected) if rejected else credentials.identity())
                request = pool.encode(identity, call.method, call.target, call.body, call.content_type)
                connection = pool.take(identity)
                reused = connection is not None
                connection = connection or await pool.connect(identity)
                if not connection.reusable:
                    raise ConnectionResetError("the server closed the connection")
                if call.fence is not None and not call.fence():
                    raise Fenced(f"{call.method} {call.target} was not sent: its fence is closed")
                sent = True
                connection.send(request)
                await connection.head()
                streams = call.streaming and connection.code < 300
                body = b"" if streams else await connection.body()
        except BaseException as error:
            if connection is not None:
                connection.abort()
            if not isinstance(error, CredentialsError | OSError):
                raise
            self._observe(call.method, NO_REPLY)
            cause = _cause(error, call.timeout)
            if identity is None:
                raise NotSent(f"cannot get credentials: {cause}") from None
            if not sent:
                raise NotSent(f"cannot reach {credentials.server}: {cause}") from None
            pool.drop_idle()
            lost = _StaleConnection if reused and not isinstance(error, TimeoutError) else ReplyLost
            raise lost(f"no reply from {credentials.server}: {cause}") from None
        if not streams:
            pool.give_back(connection)
        self._observe(call.method, str(connection.code))
        return identity, _Answer(connection, connection.code, connection.retry_after, body)


def _cause(error: BaseException, timeout: float) -> str:
    if isinstance(error, TimeoutError):
        return f"no answer within {timeout:g} s"
    return str(error) or type(error).__name__
