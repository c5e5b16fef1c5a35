"""How a request can fail, told apart by what the caller may conclude about its effect."""


class KubeError(Exception):
    """A request did not succeed. No message holds a secret."""


class ApiError(KubeError):
    """The server answered with an error.

    A 4xx changed nothing. After a 5xx a write may still have happened: the server answers so
    when it stops waiting for its own storage.
    """

    def __init__(self, code: int, reason: str, message: str) -> None:
        super().__init__(code, reason, message)
        self.code = code
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        status = f"{self.code} {self.reason}".rstrip()
        return f"{self.message} ({status})" if self.message else status


class NotSent(KubeError):
    """The request certainly never reached the server."""


class ReplyLost(KubeError):
    """The request was sent and no whole, readable reply came: its outcome is unknown."""


class Fenced(KubeError):
    """The caller's `fence`, a check made just before sending, returned False. The request was not sent."""


class CredentialsError(Exception):
    """Credentials cannot be found, read or renewed. No message holds a secret."""
