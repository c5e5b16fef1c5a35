"""Where the API server is, and who we are to it as tokens and certificates come and go."""

import asyncio
import base64
import contextlib
import ipaddress
import math
import os
import ssl
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote

import structlog
from yarl import URL

from scheduler.kube import providers
from scheduler.kube.errors import CredentialsError
from scheduler.kube.kubeconfig import Cluster, Selection, User, find, read_file, select
from scheduler.kube.providers import Issued
from scheduler.kube.tls import Tls

__all__ = ["Credentials", "CredentialsError", "Identity"]

REREAD_PERIOD = 60.0  # of token and certificate files
RENEWAL_PAUSE = 1.0  # at least, so that a flood of 401s is not a flood of plugin runs

log = structlog.get_logger()


@dataclass(frozen=True, repr=False, eq=False)
class Identity:
    """What a request presents. `expires` is a Unix time, or infinity."""

    token: str
    headers: tuple[tuple[str, str], ...]  # Authorization and impersonation
    tls: Tls
    ssl_context: ssl.SSLContext
    expires: float


class Credentials:
    """One cluster and one user. The server never changes; the identity is renewed as needed."""

    def __init__(self, selection: Selection) -> None:
        server = _server_url(selection.cluster)
        self.server = str(server).rstrip("/")
        self.namespace = selection.namespace
        self.tls_server_name = selection.cluster.tls_server_name or None
        self.proxy = _proxy_url(selection.cluster, server)
        self._selection = selection
        self._identity: Identity | None = None
        self._renew_at = -math.inf
        self._renewal: asyncio.Task[None] | None = None
        self._paused_until = -math.inf
        self._failure = ""

        user = self._user
        if user.auth_provider and user.auth_provider.name != "oidc":
            raise CredentialsError(
                f"auth-provider {user.auth_provider.name!r} is not supported; use its exec plugin"
            )
        identity = self._assemble(Issued())  # a bad file is reported now, not at the first request
        if not self._needs_provider:
            self._adopt(identity)

    @classmethod
    def load(cls, kubeconfig: Path | None = None, context: str | None = None) -> Self:
        """Reads the configuration. It runs no plugin and opens no connection."""
        return cls(find(kubeconfig, context))

    async def identity(self) -> Identity:
        """The identity to use now. One that is still valid is renewed in the background."""
        now = time.time()
        if now >= self._renew_at:
            self._start_renewal(reload=False)
        if self._identity is None or now >= self._identity.expires:
            await self._finish_renewal()
        if self._identity is None or (self._failure and now >= self._identity.expires):
            raise CredentialsError(self._failure or "the renewal was interrupted")
        return self._identity

    async def reload(self, rejected: Identity) -> Identity:
        """Reads everything again after a 401. Requests that were rejected together share one reload."""
        if self._identity is rejected:
            self._start_renewal(reload=True)
            await self._finish_renewal()
            if self._failure:
                raise CredentialsError(self._failure)
        return await self.identity()

    async def close(self) -> None:
        """Ends a plugin that is still running."""
        if renewal := self._renewal:
            renewal.cancel()
            await asyncio.wait([renewal])

    @property
    def _user(self) -> User:
        """Like kubectl, we present nothing to a server that is reached without TLS."""
        return self._selection.user if self.server.startswith("https:") else User()

    @property
    def _needs_provider(self) -> bool:
        user = self._user
        static = user.token or user.token_file or user.username
        certified = user.client_certificate or user.client_certificate_data
        return bool(user.auth_provider or (user.exec and not certified)) and not static

    def _start_renewal(self, *, reload: bool) -> None:
        idle = self._renewal is None or self._renewal.done()
        if idle and time.monotonic() >= self._paused_until:
            self._renewal = asyncio.create_task(self._renew(reload), name="renew credentials")

    async def _finish_renewal(self) -> None:
        if self._renewal and not self._renewal.done():
            await asyncio.wait([self._renewal])  # a caller that gives up leaves it running

    async def _renew(self, reload: bool) -> None:
        try:
            if reload:
                self._reread_kubeconfig()
            self._adopt(self._assemble(await self._issue()))
            self._failure = ""
        except (CredentialsError, OSError) as error:
            if str(error) != self._failure:
                log.warning("cannot renew credentials", error=str(error))
            self._failure = str(error)
        if reload or self._failure or time.time() >= self._renew_at:
            self._paused_until = time.monotonic() + RENEWAL_PAUSE

    def _reread_kubeconfig(self) -> None:
        if self._selection.files:
            # A file that is gone, half written or now meant for another server changes nothing.
            with contextlib.suppress(CredentialsError):
                selection = select(self._selection.files, self._selection.context)
                if selection.cluster.server == self._selection.cluster.server:
                    self._selection = selection

    async def _issue(self) -> Issued:
        user = self._user
        if self._needs_provider and user.exec:
            return await providers.run_exec_plugin(user.exec, self._selection.cluster, self._authority())
        if self._needs_provider and user.auth_provider:
            return await asyncio.to_thread(providers.oidc_token, user.auth_provider)
        return Issued()

    def _adopt(self, identity: Identity) -> None:
        now = time.time()
        self._identity = identity
        if self._needs_provider and self._user.exec:
            # Early, so that no request waits for the plugin; not so early that it only repeats itself.
            self._renew_at = identity.expires - min(REREAD_PERIOD, (identity.expires - now) / 4)
        else:
            self._renew_at = now + REREAD_PERIOD

    def _authority(self) -> bytes:
        cluster = self._selection.cluster
        return _pem(
            cluster.certificate_authority_data, cluster.certificate_authority, "certificate-authority"
        )

    def _assemble(self, issued: Issued) -> Identity:
        user = self._user
        token = self._token_from_file() if user.token_file else issued.token or user.token
        certificate = issued.client_certificate_data.encode() or _pem(
            user.client_certificate_data, user.client_certificate, "client-certificate"
        )
        key = issued.client_key_data.encode()
        if not key and (certificate or not token):  # A key that is left over beside a token is never read.
            key = _pem(user.client_key_data, user.client_key, "client-key")
        tls = Tls(
            authority=self._authority(),
            certificate=certificate,
            key=key,
            insecure=self._selection.cluster.insecure_skip_tls_verify,
        )
        # Open connections are kept for as long as the context is the same object.
        context = (
            self._identity.ssl_context if self._identity and self._identity.tls == tls else tls.context()
        )
        return Identity(token.strip(), _headers(user, token.strip()), tls, context, issued.expires)

    def _token_from_file(self) -> str:
        """As in kubectl, a `token` beside the file serves for as long as the file has none."""
        user = self._user
        try:
            if token := read_file(user.token_file, "token file").decode(errors="replace").strip():
                return token
            raise CredentialsError(f"token file {user.token_file} is empty")
        except CredentialsError as error:
            if not user.token:
                raise
            if self._identity is None or self._identity.token != user.token.strip():
                log.warning("using the kubeconfig's token in place of its tokenFile", error=str(error))
            return user.token


def basic_authorization(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


def _headers(user: User, token: str) -> tuple[tuple[str, str], ...]:
    headers = []
    if token:
        headers.append(("Authorization", f"Bearer {token}"))
    elif user.username:
        headers.append(("Authorization", basic_authorization(user.username, user.password)))
    if user.as_user:
        headers.append(("Impersonate-User", user.as_user))
    if user.as_uid:
        headers.append(("Impersonate-Uid", user.as_uid))
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    for name, value in headers:
        if not value.isprintable():
            raise CredentialsError(f"the value for the {name} header holds a control character")
    return tuple(headers)


def _pem(data: str, file: str, field: str) -> bytes:
    if not data:
        return read_file(file, field) if file else b""
    try:
        return base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise CredentialsError(f"{field}-data is not base64") from None


def _http_url(text: str, field: str, default_scheme: str) -> URL:
    """A URL may hold a password, so no error quotes it."""
    try:
        url = URL(text if "://" in text else f"{default_scheme}://{text}")
    except ValueError:
        raise CredentialsError(f"{field} is not a URL") from None
    if url.scheme not in ("http", "https"):
        raise CredentialsError(f"{field} has the scheme {url.scheme!r}; only http and https are supported")
    if not url.host:
        raise CredentialsError(f"{field} names no host")
    return url


def _server_url(cluster: Cluster) -> URL:
    return _http_url(cluster.server, "the cluster's server", "https").with_user(None).with_query(None)


def _proxy_url(cluster: Cluster, server: URL) -> URL | None:
    if cluster.proxy_url:
        return _http_url(cluster.proxy_url, "proxy-url", "http")
    variable = f"{server.scheme.upper()}_PROXY"
    proxy = _environment(variable)
    return _http_url(proxy, variable, "http") if proxy and not _bypasses_proxy(server) else None


def _bypasses_proxy(server: URL) -> bool:
    """Whether the server is on loopback or in NO_PROXY, as a host, a domain or a network."""
    host = server.host or ""
    for entry in ["localhost", "127.0.0.0/8", "::1", *_environment("NO_PROXY").lower().split(",")]:
        pattern = entry.strip().removesuffix(f":{server.port}")
        try:
            if ipaddress.ip_address(host) in ipaddress.ip_network(pattern.strip("[]"), strict=False):
                return True
        except ValueError:
            if pattern == "*" or (pattern and f".{host}".endswith("." + pattern.lstrip("*."))):
                return True
    return False


def _environment(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")
