"""Whether kopf's watches work. kopf retries a failed one for ever and tells no handler."""

import aiohttp


class Watches:
    """Learns from kopf's requests, as a middleware of its session."""

    def __init__(self) -> None:
        self._problems: dict[str, str | None] = {}  # by the resource's plural

    def expect(self, plural: str) -> None:
        self._problems[plural] = "not started"

    def problem(self) -> str | None:
        failing = [f"cannot watch {plural}: {why}" for plural, why in self._problems.items() if why]
        return "; ".join(failing) or None

    async def observe(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        plural = request.url.name
        if plural not in self._problems:
            return await send(request)
        try:
            response = await send(request)
        except aiohttp.ClientError as error:
            self._problems[plural] = str(error)
            raise
        if not response.ok:
            self._problems[plural] = f"{response.status} {response.reason}"
        elif "watch" in request.url.query:  # kopf opens the watch once it has the whole list.
            self._problems[plural] = None
        return response
