"""Gives kopf the scheduler's credentials. Its own logins lack --context, proxy-url and tls-server-name."""

import asyncio
from typing import Any

import aiohttp
import kopf

from scheduler.controller.watches import Watches
from scheduler.kube.credentials import RENEWAL_PAUSE, Credentials, CredentialsError, Identity


def register(registry: kopf.OperatorRegistry, credentials: Credentials, watches: Watches) -> None:
    identity: Identity | None = None

    async def authenticate(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Tokens, certificates and the CA file change without kopf logging in again."""
        nonlocal identity
        try:
            identity = await credentials.identity()
        except CredentialsError as error:
            raise aiohttp.ClientConnectionError(str(error)) from None  # which kopf retries
        request.headers.extend(identity.headers)
        # aiohttp has no setter for this. It pools connections by context, so a new one gets new connections.
        request._ssl = identity.ssl_context
        request.server_hostname = credentials.tls_server_name
        try:
            return await send(request)
        except aiohttp.ClientError as error:
            # kopf logs an error's repr, which can hold the request's headers or the proxy's password.
            cause = getattr(error, "strerror", None) or getattr(error, "status", "")
            raise aiohttp.ClientConnectionError(f"{type(error).__name__} {cause}") from None

    @kopf.on.login(id="login", registry=registry)
    async def login(**_: Any) -> kopf.AiohttpSession:
        """kopf calls this at the start, and again straight after each 401."""
        try:
            if identity is not None:
                await asyncio.sleep(RENEWAL_PAUSE)
                await credentials.reload(identity)
            await credentials.identity()
        except CredentialsError as error:
            raise kopf.TemporaryError(str(error), delay=5) from None
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            proxy=credentials.proxy,
            middlewares=[watches.observe, authenticate],
        )
        return kopf.AiohttpSession(server=credentials.server, aiohttp_session=session)
