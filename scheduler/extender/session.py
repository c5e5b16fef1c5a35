"""HTTP to one extender."""

import asyncio
import io

import aiohttp

from scheduler.config import ExtenderConfig
from scheduler.extender import wire
from scheduler.extender.tls import ReloadingTls

# A filter reply may echo every node, indented and with its empty fields spelled out.
_REPLY_BYTES = 16 * 2**20
_REPLY_BYTES_PER_REQUEST_BYTE = 4


class Session:
    ERRORS = (wire.ReplyError, aiohttp.ClientError, OSError, ValueError)

    def __init__(self, config: ExtenderConfig, tls: ReloadingTls) -> None:
        self._config = config
        self._tls = tls
        self._session = aiohttp.ClientSession(
            headers={"Content-Type": "application/json"},
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    async def post(self, verb: str, request: bytes) -> bytes:
        url = f"{self._config.url_prefix.rstrip('/')}/{verb}"
        secure = url.lower().startswith("https:")
        hostname = self._config.tls_config.server_name if secure else None
        limit = _REPLY_BYTES + _REPLY_BYTES_PER_REQUEST_BYTE * len(request)
        async with (
            asyncio.timeout(self._config.http_timeout),
            self._session.post(
                url, data=io.BytesIO(request), ssl=self._tls.context(), server_hostname=hostname or None
            ) as response,
        ):
            if response.status != 200:
                text = wire.printable((await response.content.read(200)).decode(errors="replace"))
                raise wire.ReplyError(f"HTTP {response.status}{': ' if text else ''}{text}")
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > limit:
                    raise wire.ReplyError(f"the reply is larger than the limit of {limit:,} bytes")
            return bytes(body)

    def reason(self, error: Exception) -> str:
        """The same fault gives the same text, so that a pod's condition is not written again and again."""
        match error:
            case wire.ReplyError():
                return str(error)
            case TimeoutError():
                return f"no reply within {self._config.http_timeout:g}s"
            case aiohttp.InvalidURL() | aiohttp.NonHttpUrlClientError():
                return "not a valid http:// or https:// URL"
            case aiohttp.ClientConnectorCertificateError():
                return f"cannot connect: {error.certificate_error}"
            case aiohttp.ClientConnectorError():
                return f"cannot connect: {error.os_error}"
            case aiohttp.ServerDisconnectedError() | aiohttp.ClientPayloadError():
                return "the reply was cut off"
            case aiohttp.TooManyRedirects():
                return "too many redirects"
            case aiohttp.ClientResponseError():
                return f"the reply is not HTTP: {wire.printable(error.message)}"
            case _:
                return wire.printable(wire.without_credentials(str(error))) or type(error).__name__
