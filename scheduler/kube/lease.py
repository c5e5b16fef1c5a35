"""Leader election on a Lease, compatible with client-go's.

No two machines' clocks are compared. A standby waits `leaseDurationSeconds` from when it saw the
record change, which is after the leader sent that change. The leader stops `renew_deadline` from
before it sent it. The difference is the time that its last writes have to land.
"""

import asyncio
import functools
import math
import random
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NoReturn

import msgspec
import structlog

from scheduler.kube.access import Permission
from scheduler.kube.client import Client, path
from scheduler.kube.errors import ApiError, Fenced, KubeError, ReplyLost
from scheduler.kube.lease_record import LEASES, Lease

log = structlog.get_logger()

# Linux's monotonic clock stands still while the machine is suspended; macOS's CLOCK_MONOTONIC does not.
_uptime = functools.partial(time.clock_gettime, getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))

_VERBS = {"GET": "get", "POST": "create", "PUT": "update"}


class LeadershipLost(Exception):
    """This process may write no more, and should exit."""


class Elector:
    """One candidate, for one term. `identity` must be unique to the process; times are in seconds."""

    def __init__(
        self,
        client: Client,
        *,
        namespace: str,
        name: str,
        identity: str,
        lease_duration: float,
        renew_deadline: float,
        retry_period: float,
        clock: Callable[[], float] = _uptime,
    ) -> None:
        if not 0 < retry_period < renew_deadline < lease_duration:
            raise ValueError("lease timings must keep 0 < retry_period < renew_deadline < lease_duration")
        self.acquired_at = -math.inf  # by `time.monotonic`
        self.problem: str | None = None  # why the last attempt failed, unless by losing a fair race
        self._client = client
        self._namespace = namespace
        self._name = name
        self._identity = identity
        self._lease_duration = lease_duration
        self._renew_deadline = renew_deadline
        self._retry_period = retry_period
        self._clock = clock
        self._log = log.bind(lease=f"{namespace}/{name}", identity=identity)
        self._seen: Lease | None = None
        self._changed_at = -math.inf
        self._deadline = -math.inf
        self._has_led = False
        self._released = False

    def leading(self) -> bool:
        """The fence for writes. Once it has turned false it stays so."""
        return self._clock() < self._deadline

    def seconds_left(self) -> float:
        """The least time that must pass before another candidate can take over."""
        return self._deadline + self._lease_duration - self._renew_deadline - self._clock()

    @property
    def has_seen_lease(self) -> bool:
        return self._seen is not None

    async def try_acquire(self) -> bool:
        """Makes one attempt. A fault is recorded in `problem`, not raised."""
        if self._has_led:
            return self.leading()
        try:
            async with asyncio.timeout(self._renew_deadline):
                current = await self._read()
                self._deadline = await self._write(current, self._claim()) if self._vacant() else -math.inf
                self._report(None)
        except (KubeError, TimeoutError) as error:
            self._note(error)
        if self.leading():
            self._has_led = True
            self.acquired_at = time.monotonic()
            self._log.info("acquired the lease")
        return self._has_led

    async def acquire(self) -> None:
        while not await self.try_acquire():
            if self._has_led:
                raise LeadershipLost("this candidate's term is over")
            await asyncio.sleep(self._retry_period * random.uniform(1, 1.2))

    async def hold(self) -> None:
        """Renews the lease until it is lost, which raises `LeadershipLost`, or released."""
        attempted = self._deadline - self._renew_deadline
        while True:
            await asyncio.sleep(max(0, min(attempted + self._retry_period, self._deadline) - self._clock()))
            if self._released:
                return
            if not self.leading():
                cause = f": {self.problem}" if self.problem else ""
                self._lose(f"the lease was not renewed within {self._renew_deadline:g} s{cause}")
            attempted = self._clock()
            try:
                async with asyncio.timeout(self._deadline - attempted):
                    await self._renew()
                self._report(None)
            except (KubeError, TimeoutError) as error:
                # Running out of time says less than the fault that used the time up.
                if not (self._released or (self.problem and isinstance(error, TimeoutError | Fenced))):
                    self._note(error)

    async def release(self) -> None:
        """Closes the fence and lets a standby take over at once. Call it when no write is in flight."""
        was_leading = self.leading()
        self._deadline = -math.inf
        self._released = True
        if not was_leading:
            return  # let the lease run out: writes may still be on their way
        try:
            async with asyncio.timeout(self._renew_deadline / 2):
                current = self._seen
                while current and current.holder == self._identity:
                    vacated = {"holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": _timestamp()}
                    try:
                        current = await self._request("PUT", current.metadata, current.raw_spec | vacated)
                        self._log.info("released the lease")
                    except ApiError as error:
                        if error.code != 409:
                            raise
                        current = await self._read()  # a renewal landed that we never heard of
        except (KubeError, TimeoutError) as error:
            self._note(error)

    async def _renew(self) -> None:
        try:
            deadline = await self._write(self._seen, self._claim())
        except ApiError as error:
            if error.code not in (404, 409):
                raise
            current = await self._read()
            if self._released:
                return
            if current and current.holder != self._identity:
                self._lose(f"the lease is now held by {current.holder or 'nobody'}")
            deadline = await self._write(current, self._claim())
        if self.leading():  # a late reply does not open the fence again
            self._deadline = deadline

    def _lose(self, cause: str) -> NoReturn:
        self._deadline = -math.inf
        self.problem = cause
        raise LeadershipLost(cause)

    def _vacant(self) -> bool:
        """Goes by the last record seen: deleting a Lease does not stop its holder."""
        if self._seen is None or self._seen.holder in ("", self._identity):
            return True
        duration = self._seen.spec.duration or self._lease_duration
        return self._clock() >= self._changed_at + duration

    def _claim(self) -> dict[str, Any]:
        now = _timestamp()
        spec = dict(self._seen.raw_spec) if self._seen else {}
        if spec.get("holderIdentity") != self._identity:
            transitions = (spec.get("leaseTransitions") or 0) + 1 if self._seen else 0
            spec.update(holderIdentity=self._identity, acquireTime=now, leaseTransitions=transitions)
        spec.update(renewTime=now, leaseDurationSeconds=math.ceil(self._lease_duration))
        return spec

    async def _read(self) -> Lease | None:
        try:
            return await self._request("GET")
        except ApiError as error:
            if error.code == 404:
                return None
            raise

    async def _write(self, current: Lease | None, spec: dict[str, Any]) -> float:
        """Creates the lease or replaces exactly `current`. Returns the deadline that this earns."""
        deadline = self._clock() + self._renew_deadline
        fence = self.leading if self._has_led else None
        if current is None:
            await self._request("POST", {"name": self._name}, spec, fence)
        else:
            await self._request("PUT", current.metadata, spec, fence)
        return deadline

    async def _request(
        self,
        method: str,
        metadata: dict[str, Any] | None = None,
        spec: dict[str, Any] | None = None,
        fence: Callable[[], bool] | None = None,
    ) -> Lease:
        name = "" if method == "POST" else self._name
        document = {"apiVersion": LEASES.api_version, "kind": "Lease", "metadata": metadata, "spec": spec}
        try:
            body = await self._client.request(
                method,
                path(LEASES, self._namespace, name),
                body=None if method == "GET" else msgspec.json.encode(document),
                timeout=self._renew_deadline / 2,  # leaves time to try a fresh connection
                fence=fence,
                throttle=False,
            )
            try:
                lease = LEASES.decode(body)
            except ValueError as error:
                raise ReplyLost(f"unreadable Lease: {error}") from None
        except KubeError as error:
            needed = Permission(_VERBS[method], LEASES.group, "leases", namespace=self._namespace, name=name)
            error.add_note(needed.explain(error))
            raise
        if self._seen is None or lease.raw_spec != self._seen.raw_spec:
            self._changed_at = self._clock()
        self._seen = lease
        return lease

    def _note(self, error: KubeError | TimeoutError) -> None:
        if isinstance(error, TimeoutError):
            self._report(f"no usable answer about lease {self._namespace}/{self._name} in time")
        elif isinstance(error, ApiError) and error.code == 409:
            self._report(None)  # another candidate was faster
        else:
            self._report(error.__notes__[-1])

    def _report(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            self._log.warning("leader election failed", error=problem)
        self.problem = problem


def _timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
