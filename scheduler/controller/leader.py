"""Whether a scheduler holds its Lease, as seen from outside the election."""

import asyncio
import math
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NoReturn

import structlog

from scheduler.kube.client import Client, path
from scheduler.kube.errors import ApiError, KubeError
from scheduler.kube.lease_record import LEASES, LeaseSpec

POLL_PERIOD = 2.0  # the default period of renewal

log = structlog.get_logger()


class Leadership:
    """Runs out by itself unless renewals keep being observed, so every failure reads as "no leader"."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._spec = LeaseSpec()
        self._observed_at = -math.inf
        self._expires_at = -math.inf

    @property
    def held(self) -> bool:
        return self._clock() < self._expires_at

    def observe(self, spec: LeaseSpec, wall_time: datetime) -> None:
        now, age = self._clock(), spec.age(wall_time)
        if age is None:
            self._expires_at = -math.inf
        elif spec != self._spec:
            # The renewal came after our last look. The holder's clock, which may be off, only says when
            # within that span; it is what tells a long-dead leader from a live one at the first look.
            age = min(max(age, 0), now - self._observed_at)
            self._expires_at = now - age + spec.duration
        self._spec, self._observed_at = spec, now


class LeasePoller:
    """Keeps `leadership` up to date. Polling needs only `get` on the one Lease."""

    def __init__(self, client: Client, namespace: str, name: str) -> None:
        self.leadership = Leadership()
        self._client = client
        self._path = path(LEASES, namespace, name)
        self._log = log.bind(lease=f"{namespace}/{name}")
        self._reported: tuple[bool, str | None] | None = None

    def problem(self) -> str | None:
        """Having no leader is the scheduler's fault, and does not count."""
        problem = self._reported[1] if self._reported else "not started"
        return problem and f"cannot read the lease: {problem}"

    async def run(self) -> NoReturn:
        while True:
            await asyncio.sleep(POLL_PERIOD)
            await self.poll()

    async def poll(self) -> None:
        problem = None
        try:
            self.leadership.observe(await self._read(), datetime.now(UTC))
        except (KubeError, ValueError) as error:
            problem = str(error)
        self._report(self.leadership.held, problem)

    async def _read(self) -> LeaseSpec:
        try:
            body = await self._client.request("GET", self._path, timeout=2 * POLL_PERIOD)
        except ApiError as error:
            if error.code == 404:
                return LeaseSpec()
            raise
        return LEASES.decode(body).spec

    def _report(self, held: bool, problem: str | None) -> None:
        if (held, problem) == self._reported:
            return
        self._reported = held, problem
        if problem:
            self._log.warning("cannot read the lease", error=problem, held=held)
        elif held:
            self._log.info("a leader holds the lease")
        else:
            self._log.warning("no leader holds the lease; pods keep the default scheduler")
