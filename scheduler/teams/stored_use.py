"""A team's past use as its status holds it, so that a restart or a failover loses none.

This is a stored format. Later releases must still read version 1.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec

FIELD = "pastUse"


class _Stored(msgspec.Struct):
    version: Literal[1]
    time: Annotated[datetime, msgspec.Meta(tz=True)]
    amounts: Annotated[dict[str, Annotated[float, msgspec.Meta(ge=0, le=1e19)]], msgspec.Meta(max_length=64)]
    """Decayed means over time: millicores for cpu, and else whole units."""


def to_status(use: Mapping[str, float], time: float) -> dict[str, Any]:
    amounts = {resource: float(f"{amount:.4g}") for resource, amount in use.items()}
    stored: dict[str, Any] = msgspec.to_builtins(_Stored(1, datetime.fromtimestamp(int(time), UTC), amounts))
    return stored


def stored_use(status: Mapping[str, Any]) -> tuple[dict[str, float], float] | None:
    """The amounts and their time. None if there are none, or somebody has spoiled them."""
    try:
        stored = msgspec.convert(status.get(FIELD), _Stored)
    except msgspec.ValidationError:
        return None
    return stored.amounts, stored.time.timestamp()
