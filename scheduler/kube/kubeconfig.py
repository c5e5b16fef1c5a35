"""Finds the cluster and the user to act as: from kubeconfig files as kubectl does, or from the pod."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from scheduler.kube.errors import CredentialsError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

T = TypeVar("T")


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """kubectl's parser is a port of libyaml, which allows tabs where PyYAML's own does not."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_yaml_str)  # A date may be a name.


class _Section(msgspec.Struct, kw_only=True):
    def __repr__(self) -> str:
        """Shows no field, since a traceback or a log line may print it."""
        return f"<{type(self).__name__}>"


class Extension(_Section):
    name: str = ""
    extension: Any = None


class Cluster(_Section, rename="kebab"):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: list[Extension] = []


class Variable(_Section):
    name: str = ""
    value: str = ""


class Exec(_Section, rename="camel"):
    command: str = ""
    api_version: str = ""
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = ""


class AuthProvider(_Section):
    name: str = ""
    config: dict[str, str] = {}


class User(_Section, rename="kebab"):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    username: str = ""
    password: str = ""
    exec: Exec | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


class _Context(_Section):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Entry(_Section):
    """An item of any of the three named lists."""

    name: str = ""
    cluster: Cluster = msgspec.field(default_factory=Cluster)
    user: User = msgspec.field(default_factory=User)
    context: _Context = msgspec.field(default_factory=_Context)


class _File(_Section, rename="kebab"):
    current_context: str = ""
    clusters: list[_Entry] = []
    users: list[_Entry] = []
    contexts: list[_Entry] = []


class Selection(_Section):
    """A context with its names resolved and its paths absolute. In a pod, `files` is empty."""

    cluster: Cluster
    user: User
    namespace: str
    context: str = ""
    files: Sequence[Path] = ()


def find(kubeconfig: Path | None, context: str | None) -> Selection:
    """Takes the given file, else KUBECONFIG, else the pod's ServiceAccount, else ~/.kube/config."""
    if kubeconfig is not None:
        return select([kubeconfig], context)
    if listed := os.environ.get("KUBECONFIG"):
        files = [Path(name) for name in listed.split(os.pathsep) if name and Path(name).exists()]
        if not files:
            raise CredentialsError(f"KUBECONFIG names no file that exists: {listed}")
        return select(files, context)
    in_pod = bool(os.environ.get("KUBERNETES_SERVICE_HOST"))
    if in_pod and not context and (SERVICE_ACCOUNT / "token").exists():
        return _in_cluster()
    default = Path("~/.kube/config").expanduser()
    if default.exists():
        return select([default], context)
    if context:
        raise CredentialsError(f"context {context!r} needs a kubeconfig, and {default} does not exist")
    pod = f"the pod has no token in {SERVICE_ACCOUNT}" if in_pod else "this is not a pod"
    raise CredentialsError(
        f"no cluster to talk to: --kubeconfig and KUBECONFIG are not set, {pod}, and {default} does not exist"
    )


def select(files: Sequence[Path], context: str | None) -> Selection:
    """Merges `files`. The first to set `current-context` or to define a name wins, with its whole entry."""
    parsed = [_read(file) for file in files]
    where = "kubeconfig " + os.pathsep.join(map(str, files))

    def entry(kind: str, name: str) -> _Entry:
        entries: list[_Entry] = [each for file in parsed for each in getattr(file, f"{kind}s")]
        for each in entries:
            if each.name == name:
                return each
        known = ", ".join(sorted({repr(each.name) for each in entries})) or "none"
        raise CredentialsError(f"{where} has no {kind} {name!r} (it has {known})")

    name = context or next((file.current_context for file in parsed if file.current_context), "")
    if not name:
        raise CredentialsError(f"{where} sets no current-context; choose one with --context")
    chosen = entry("context", name).context
    cluster = entry("cluster", chosen.cluster).cluster
    if not cluster.server:
        raise CredentialsError(f"{where}: cluster {chosen.cluster!r} has no server")
    # As in kubectl, only the entries in use have to be complete.
    user = entry("user", chosen.user).user if chosen.user else User()
    if user.exec and not (user.exec.command and user.exec.api_version):
        field = "apiVersion" if user.exec.command else "command"
        raise CredentialsError(
            f"{where}: the exec of user {chosen.user!r} is missing required field `{field}`"
        )
    return Selection(
        cluster=cluster,
        user=user,
        namespace=chosen.namespace or "default",
        context=name,
        files=[file.absolute() for file in files],
    )


def read_file(path: Path | str, what: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise CredentialsError(f"cannot read {what} {path}: {error.strerror}") from None


def decode(data: bytes, kind: type[T]) -> T:
    """The first document of YAML or JSON. It may be secret, so no `ValueError` quotes it."""
    try:
        return msgspec.convert(_without_nulls(next(yaml.load_all(data, _Loader), None) or {}), kind)
    except msgspec.ValidationError as error:  # names types and places, never values
        raise ValueError(str(error)) from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise ValueError(f"not valid YAML{place}") from None


def _in_cluster() -> Selection:
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    port = os.environ.get("KUBERNETES_SERVICE_PORT") or "443"
    namespace = SERVICE_ACCOUNT / "namespace"
    return Selection(
        cluster=Cluster(
            server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
            certificate_authority=str(SERVICE_ACCOUNT / "ca.crt"),
        ),
        user=User(token_file=str(SERVICE_ACCOUNT / "token")),
        namespace=namespace.read_text().strip() if namespace.exists() else "default",
    )


def _read(path: Path) -> _File:
    try:
        file = decode(read_file(path, "kubeconfig"), _File)
    except ValueError as error:
        raise CredentialsError(f"kubeconfig {path}: {error}") from None

    def anchored(name: str) -> str:
        return name and str(path.absolute().parent / name)

    for entry in file.clusters:
        entry.cluster.certificate_authority = anchored(entry.cluster.certificate_authority)
    for user in (entry.user for entry in file.users):
        user.token_file = anchored(user.token_file)
        user.client_certificate = anchored(user.client_certificate)
        user.client_key = anchored(user.client_key)
        if user.exec and os.sep in user.exec.command:  # a bare name is looked up in PATH
            user.exec.command = anchored(user.exec.command)
    return file


def _without_nulls(value: object) -> object:
    """kubectl writes `null` for what is not set."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value if item is not None]
    return value
