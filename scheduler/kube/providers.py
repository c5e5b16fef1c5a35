"""Credentials that something else issues: exec plugins and OpenID Connect."""

import asyncio
import base64
import contextlib
import math
import os
import signal
import ssl
from datetime import datetime
from subprocess import DEVNULL, PIPE
from typing import Annotated, Any

import msgspec

from scheduler.kube.errors import CredentialsError
from scheduler.kube.kubeconfig import AuthProvider, Cluster, Exec, decode

EXEC_TIMEOUT = 30.0


class Issued(msgspec.Struct, rename="camel"):
    """The status of an ExecCredential."""

    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None

    @property
    def expires(self) -> float:
        """A Unix time, or infinity. Go writes a time that is not set as the first day of the year 1."""
        when = self.expiration_timestamp
        return when.timestamp() if when and when.year > 1 else math.inf

    def __repr__(self) -> str:
        return "<Issued>"


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: Issued


async def run_exec_plugin(plugin: Exec, cluster: Cluster, authority: bytes) -> Issued:
    """Runs the plugin. What it prints may be secret, so no error quotes it."""
    name = f"exec plugin {plugin.command!r}"
    if plugin.interactive_mode == "Always":
        raise CredentialsError(f"{name} has interactiveMode Always, and berth gives plugins no input")
    environment = os.environ | {variable.name: variable.value for variable in plugin.env}
    environment["KUBERNETES_EXEC_INFO"] = _exec_info(plugin, cluster, authority)
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            env=environment,
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=None if os.isatty(2) else DEVNULL,  # a person may read it, a log may not
            start_new_session=True,  # so that its children can be ended with it
        )
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "bad arguments or environment"
        raise CredentialsError(f"cannot run {name}: {cause}. {plugin.install_hint}".strip()) from None
    try:
        async with asyncio.timeout(EXEC_TIMEOUT):
            output, _ = await process.communicate()
    except (TimeoutError, asyncio.CancelledError) as error:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(process.communicate(), 1)
        if isinstance(error, TimeoutError):
            raise CredentialsError(f"{name} did not finish within {EXEC_TIMEOUT:g} s") from None
        raise
    if process.returncode:
        raise CredentialsError(f"{name} exited with status {process.returncode}; run it by hand to see why")
    try:
        credential = decode(output, _ExecCredential)
    except ValueError as error:
        raise CredentialsError(f"{name} did not print an ExecCredential: {error}") from None
    if credential.api_version != plugin.api_version:
        raise CredentialsError(f"{name} did not answer in apiVersion {plugin.api_version}")
    if not (credential.status.token or credential.status.client_certificate_data):
        raise CredentialsError(f"{name} returned neither a token nor a certificate")
    return credential.status


def _exec_info(plugin: Exec, cluster: Cluster, authority: bytes) -> str:
    spec: dict[str, object] = {"interactive": False}
    if plugin.provide_cluster_info:
        extensions = {each.name: each.extension for each in cluster.extensions}
        details = {
            "server": cluster.server,
            "tls-server-name": cluster.tls_server_name,
            "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
            "certificate-authority-data": base64.b64encode(authority).decode(),
            "proxy-url": cluster.proxy_url,
            "config": extensions.get("client.authentication.k8s.io/exec"),
        }
        spec["cluster"] = {key: value for key, value in details.items() if value}
    info = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    return msgspec.json.encode(info).decode()


def oidc_token(provider: AuthProvider) -> Issued:
    """The provider's ID token, renewed in `provider.config` if it has expired. Blocks."""
    # Importing the official client costs half a second, which only this kind of user pays.
    from kubernetes.client import Configuration
    from kubernetes.config.kube_config import KubeConfigLoader

    if not any(key.startswith("idp-certificate-authority") for key in provider.config):
        # Given no authority, the official client would not verify the issuer at all.
        trusted = ssl.get_default_verify_paths()
        provider.config["idp-certificate-authority"] = trusted.cafile or trusted.openssl_cafile
    user = {"auth-provider": {"name": provider.name, "config": provider.config}}
    document = {
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": {}}],
        "users": [{"name": "only", "user": user}],
    }
    configuration = Configuration()
    loader: Any = KubeConfigLoader  # it has no annotations
    try:
        loader(document, active_context="only").load_and_set(configuration)
        header = configuration.get_api_key_with_prefix("BearerToken")
    except Exception as error:  # its message may quote the issuer's reply
        raise CredentialsError(f"auth-provider oidc cannot renew its token: {type(error).__name__}") from None
    if not header:
        raise CredentialsError("auth-provider oidc has no usable id-token; log in again")
    return Issued(token=header.removeprefix("Bearer "))
