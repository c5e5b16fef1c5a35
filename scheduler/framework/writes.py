"""Writes to the API server, as data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from scheduler.model.resource import Resource


@dataclass(frozen=True, slots=True)
class Write:
    """One request. The body of a `patch` is a JSON merge patch."""

    verb: Literal["create", "update", "patch", "delete"]
    resource: Resource[Any]
    body: Mapping[str, Any]
    name: str = ""
    namespace: str = ""
    subresource: str = ""
    background: bool = False
    """No pod is waiting for this write, so bindings go ahead of it."""


class WriteError(Exception):
    """A write failed. `code` is the HTTP status, or 0 if no answer came and the outcome is unknown."""

    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code
