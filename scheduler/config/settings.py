"""The settings outside profiles, with their defaults and rules. Times are in seconds."""

import math
import re
from dataclasses import dataclass
from typing import Annotated

import msgspec
from msgspec.structs import force_setattr

from scheduler.config.convert import Seconds
from scheduler.config.errors import FieldError, show
from scheduler.config.profile import DEFAULT_NAME, Profile

_RETRY_JITTER = 1.2
_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_RESOURCE = re.compile(rf"{_LABEL}(?:\.{_LABEL})*/[A-Za-z0-9](?:[-\w.]{{0,61}}[A-Za-z0-9])?", re.ASCII)


class _Section(msgspec.Struct, frozen=True, rename="camel"):
    def _default_if_zero(self, *names: str) -> None:
        """Go cannot tell these fields' zero from their absence, so files use it to mean the default."""
        for field in msgspec.structs.fields(self):
            if field.name in names and not getattr(self, field.name):
                force_setattr(self, field.name, field.default)


class LeaderElection(_Section, frozen=True):
    leader_elect: bool = True
    lease_duration: Seconds = 15.0
    renew_deadline: Seconds = 10.0
    retry_period: Seconds = 2.0
    resource_lock: str = "leases"
    resource_name: str = DEFAULT_NAME
    resource_namespace: str | None = None

    def __post_init__(self) -> None:
        self._default_if_zero(*(name for name in self.__struct_fields__ if name != "leader_elect"))
        if not self.leader_elect:
            return
        lease, renew, retry = self.lease_duration, self.renew_deadline, self.retry_period
        for key, seconds in (("leaseDuration", lease), ("renewDeadline", renew), ("retryPeriod", retry)):
            if seconds < 0:
                raise FieldError((key,), f"must be positive, got {seconds:g}s")
        if lease <= renew:
            raise FieldError(("leaseDuration",), f"{lease:g}s must be longer than renewDeadline ({renew:g}s)")
        if renew <= retry * _RETRY_JITTER:
            cause = f"{renew:g}s must be longer than {_RETRY_JITTER} times retryPeriod ({retry:g}s)"
            raise FieldError(("renewDeadline",), cause)
        if self.resource_lock != "leases":
            raise FieldError(("resourceLock",), f"expected leases, got {show(self.resource_lock)}")


class ClientConnection(_Section, frozen=True):
    kubeconfig: str | None = None
    qps: float = 1000.0
    """Infinite if the file's is negative, which is how client-go spells "no limit"."""
    burst: Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)] = 2000
    content_type: str = ""
    accept_content_types: str = ""

    def __post_init__(self) -> None:
        self._default_if_zero("kubeconfig", "qps", "burst")
        if self.qps < 0:
            force_setattr(self, "qps", math.inf)


class TLSConfig(_Section, frozen=True):
    """Each `_data` is PEM, and wins over its `_file`."""

    insecure: bool = False
    server_name: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_file: str = ""
    cert_data: bytes = b""
    key_data: bytes = b""
    ca_data: bytes = b""

    def __post_init__(self) -> None:
        if self.insecure and self.has_ca:
            raise FieldError(("insecure",), "cannot be true when a CA is given")

    @property
    def has_ca(self) -> bool:
        return bool(self.ca_data or self.ca_file)

    def __repr__(self) -> str:
        return "TLSConfig(...)"  # it may hold a private key


class ManagedResource(_Section, frozen=True):
    name: str
    ignored_by_scheduler: bool = False

    def __post_init__(self) -> None:
        native = "kubernetes.io/" in self.name or self.name.startswith("requests.")
        if native or len(self.name.partition("/")[0]) > 253 or not _RESOURCE.fullmatch(self.name):
            cause = f"expected an extended resource such as example.com/gpu, got {show(self.name)}"
            raise FieldError(("name",), cause)


class ExtenderConfig(_Section, frozen=True):
    url_prefix: str = ""
    filter_verb: str = ""
    prioritize_verb: str = ""
    preempt_verb: str = ""
    bind_verb: str = ""
    weight: Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] = 0
    enable_https: bool = msgspec.field(default=False, name="enableHTTPS")
    tls_config: TLSConfig = TLSConfig()
    http_timeout: Seconds = 5.0
    node_cache_capable: bool = False
    managed_resources: tuple[ManagedResource, ...] = ()
    ignorable: bool = False

    def __post_init__(self) -> None:
        force_setattr(self, "http_timeout", max(self.http_timeout, 0.0))  # no call may wait for ever
        self._default_if_zero("http_timeout")
        if self.prioritize_verb and self.weight <= 0:
            raise FieldError(("weight",), "must be positive when prioritizeVerb is set")


@dataclass(frozen=True)
class Config:
    profiles: tuple[Profile, ...]
    leader_election: LeaderElection
    client_connection: ClientConnection
    pod_initial_backoff_seconds: int
    pod_max_backoff_seconds: int
    extenders: tuple[ExtenderConfig, ...]
    """In the order that they are called: the ignorable ones last."""
    ignored_fields: tuple[str, ...]
    """Fields that are set and that kube-scheduler accepts, but have no effect here. Some give a reason."""
