"""From a file, bytes or a mapping to a `Config`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

from scheduler.config.convert import convert
from scheduler.config.documents import Document, DocumentError, read_documents, read_file
from scheduler.config.errors import FieldError, FieldPath, show, spell
from scheduler.config.locate import KIND, LIMITS, find_config
from scheduler.config.presets import PRESETS, Preset
from scheduler.config.profile import (
    API_VERSION,
    DEFAULT_NAME,
    Catalog,
    Percentage,
    Resolver,
    WrittenProfile,
    check_type_meta,
)
from scheduler.config.settings import ClientConnection, Config, ExtenderConfig, LeaderElection

_Positive = Annotated[int, msgspec.Meta(ge=1, le=2**63 - 1)]


class ConfigError(Exception):
    """An invalid configuration. Its text is `file:line:column: field.path: cause`."""


class _File(msgspec.Struct, frozen=True, rename="camel"):
    profiles: tuple[WrittenProfile, ...] = ()
    percentage_of_nodes_to_score: Percentage = 0
    pod_initial_backoff_seconds: _Positive = 1
    pod_max_backoff_seconds: _Positive = 10
    leader_election: LeaderElection = LeaderElection()
    client_connection: ClientConnection = ClientConnection()
    extenders: tuple[ExtenderConfig, ...] = ()
    parallelism: _Positive | None = None
    enable_profiling: bool | None = None
    enable_contention_profiling: bool | None = None
    delay_cache_until_active: bool | None = None

    def __post_init__(self) -> None:
        initial, longest = self.pod_initial_backoff_seconds, self.pod_max_backoff_seconds
        if longest < initial:
            cause = f"{longest} must be at least podInitialBackoffSeconds ({initial})"
            raise FieldError(("podMaxBackoffSeconds",), cause)
        _check_extenders(self.extenders)

    def go_only_fields(self) -> list[str]:
        values = {
            "parallelism": self.parallelism,
            "enableProfiling": self.enable_profiling,
            "enableContentionProfiling": self.enable_contention_profiling,
            "delayCacheUntilActive": self.delay_cache_until_active,
            "clientConnection.contentType": self.client_connection.content_type or None,
            "clientConnection.acceptContentTypes": self.client_connection.accept_content_types or None,
        }
        return [name for name, value in values.items() if value is not None]


def load_config(
    path: Path | None, catalog: Catalog, *, preset: str | None = None, offline: bool = False
) -> Config:
    """The configuration in a file, or the default one. `offline` says that the caller takes no Lease."""
    if path is None:
        return parse_config({}, catalog, preset=preset)
    try:
        return _from_documents(read_file(path, LIMITS), catalog, str(path), preset, offline)
    except DocumentError as error:
        raise ConfigError(str(error)) from None


def parse_config(
    data: Mapping[str, Any] | bytes,
    catalog: Catalog,
    source: str = "<config>",
    *,
    preset: str | None = None,
    offline: bool = False,
) -> Config:
    """The configuration in a file's content, or in a mapping, which may omit `apiVersion` and `kind`."""
    try:
        if isinstance(data, bytes):
            return _from_documents(read_documents(data, source, LIMITS), catalog, source, preset, offline)
        return _resolve(data, catalog, (), preset, offline)
    except DocumentError as error:
        raise ConfigError(str(error)) from None
    except FieldError as error:
        raise ConfigError(f"{source}: {error}") from None


def _from_documents(
    documents: Sequence[Document], catalog: Catalog, source: str, preset: str | None, offline: bool
) -> Config:
    document, passed_over = find_config(documents, source)
    try:
        if not isinstance(document.value, dict):
            raise FieldError((), f"expected a {KIND}, got {show(document.value)}")
        config = _resolve(document.value, catalog, passed_over, preset, offline)
        for key, value in (("apiVersion", API_VERSION), ("kind", KIND)):
            if not document.value.get(key):
                raise FieldError((key,), f"required; set it to {value}")
    except FieldError as error:
        raise ConfigError(f"{document.place(error.path)}: {error}") from None
    return config


def _resolve(
    data: Mapping[str, Any], catalog: Catalog, ignored: Sequence[str], preset: str | None, offline: bool
) -> Config:
    file = convert(check_type_meta(data, KIND), _File)
    if not offline:
        _check_lease(file.leader_election)
    passed_over: list[str] = []

    def ignore(path: FieldPath, reason: str) -> None:
        passed_over.append(f"{spell(path)} ({reason})" if reason else spell(path))

    resolver = Resolver(
        catalog,
        file.percentage_of_nodes_to_score,
        ignored_resources=[
            r.name for e in file.extenders for r in e.managed_resources if r.ignored_by_scheduler
        ],
        ignore=ignore,
        preset=PRESETS[preset] if preset else Preset(),
    )
    profiles = resolver.profiles(file.profiles)
    return Config(
        profiles=profiles,
        leader_election=file.leader_election,
        client_connection=file.client_connection,
        pod_initial_backoff_seconds=file.pod_initial_backoff_seconds,
        pod_max_backoff_seconds=file.pod_max_backoff_seconds,
        extenders=tuple(sorted(file.extenders, key=lambda extender: extender.ignorable)),
        ignored_fields=(*file.go_only_fields(), *passed_over, *ignored),
    )


def _check_lease(election: LeaderElection) -> None:
    theirs = election.resource_name == "kube-scheduler" and election.resource_namespace in (
        None,
        "kube-system",
    )
    if election.leader_elect and theirs:
        cause = "this is kube-scheduler's own Lease, and holding it would stop kube-scheduler"
        raise FieldError(
            ("leaderElection", "resourceName"), f"{cause}; use another name, such as {DEFAULT_NAME}"
        )


def _check_extenders(extenders: Sequence[ExtenderConfig]) -> None:
    binders = [index for index, extender in enumerate(extenders) if extender.bind_verb]
    if len(binders) > 1:
        cause = f"only one extender may bind, and extenders[{binders[0]}] does"
        raise FieldError(("extenders", binders[1], "bindVerb"), cause)
    managed = set()
    for index, extender in enumerate(extenders):
        for position, resource in enumerate(extender.managed_resources):
            if resource.name in managed:
                path = ("extenders", index, "managedResources", position, "name")
                raise FieldError(path, f"duplicate managed resource {show(resource.name)}")
            managed.add(resource.name)
