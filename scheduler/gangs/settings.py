"""The args of Coscheduling."""

from typing import Annotated

import msgspec


class CoschedulingArgs(msgspec.Struct, rename="camel"):
    hold_after_seconds: Annotated[float, msgspec.Meta(ge=0)] = 60
    """0 means that room is never reserved for a starving gang."""
    hold_for_single_pods: bool = False
    hold_timeout_seconds: Annotated[float, msgspec.Meta(gt=0, le=86_400)] = 600
    min_resources_timeout_seconds: Annotated[float, msgspec.Meta(ge=0, le=86_400)] = 600
    """0 means that minResources is checked, but not reserved."""
    enqueue_volcano_groups: bool | None = None
    """Unset enqueues the empty groups that are known to be berth's. True adds those of unknown owner."""
    automatic_gangs: bool = False
    """Whether operators' workloads are gangs without being annotated."""
