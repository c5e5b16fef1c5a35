"""The name and the args of the plugin that turns moves on."""

from typing import Annotated

import msgspec

PLUGIN = "MovablePodRelocation"


class RelocationArgs(msgspec.Struct, rename="camel"):
    max_moves_per_job: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 16
    max_moves_per_minute: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 32
    reservation_seconds: Annotated[float, msgspec.Meta(ge=1, le=86_400)] = 120
