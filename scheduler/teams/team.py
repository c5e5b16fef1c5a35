"""The one form of a team, and how berth's own Team objects are read into it."""

import math
from collections.abc import Callable
from enum import StrEnum
from functools import partial
from typing import Annotated, Any, NamedTuple

import msgspec

from scheduler.config.durations import parse_seconds
from scheduler.model.quantity import parse_amounts
from scheduler.model.resource import Json, Object, Resource
from scheduler.model.wire import ABSENT, Metadata, Quantities, Wire

EVERYONE = "*"


class Source(StrEnum):
    """What a team was read from. Of two with one name, the first here counts."""

    TEAM = "Team"
    KAI = "KAI Queue"
    VOLCANO = "Volcano Queue"
    ELASTIC_QUOTA = "ElasticQuota"


class Weight(NamedTuple):
    amount: float = 1
    tier: float = 0
    """Siblings of a higher tier get all that they want first."""


class TeamSpec(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    source: Source = Source.TEAM
    parent: str = ""
    namespaces: frozenset[str] = frozenset()
    min: dict[str, int] = {}
    max: dict[str, int] = {}
    """A resource that is not listed has no limit."""
    weight: float = 1
    weights: dict[str, Weight] = {}
    """For the resources that have one of their own."""
    min_runtime: float | None = None
    default_time_limit: float | None = None
    max_time_limit: float | None = None
    """These three are in seconds. With None, the parent's holds."""
    movable: bool | None = None
    """Whether its pods may be moved, unless they say otherwise. With None, the parent's holds."""
    is_reclaimable: bool = True
    is_closed: bool = False
    problem: str = ""
    """Why none of its pods can be judged."""


class TeamObject(Object, kw_only=True):
    spec: TeamSpec
    generation: int = 0
    status: dict[str, Any]


ReadSpec = Callable[[str, Any, dict[str, Any]], TeamSpec]
"""From an object's name, spec and status. It may raise `ValueError`."""


class _Object(Wire):
    metadata: Metadata
    spec: msgspec.Raw = ABSENT
    status: Any = None


def decoder(source: Source, read_spec: ReadSpec) -> Callable[[Json], TeamObject]:
    return partial(_decode, source, read_spec)


def _decode(source: Source, read_spec: ReadSpec, json: Json) -> TeamObject:
    whole = msgspec.json.decode(json, type=_Object)
    meta, status = whole.metadata, whole.status if isinstance(whole.status, dict) else {}
    fields = msgspec.json.decode(whole.spec) or {}
    try:
        spec = read_spec(meta.name, fields, status)
    except ValueError as error:  # A CRD without a schema lets anything in.
        # Its namespaces' pods must still find it, or they would run as pods of no team.
        listed = fields.get("namespaces") if isinstance(fields, dict) else None
        namespaces = frozenset(map(str, listed if isinstance(listed, list) else filter(None, [listed])))
        spec = TeamSpec(
            name=meta.name, source=source, namespaces=namespaces, problem=f"its spec is not valid: {error}"
        )
    return TeamObject(**meta.identity(), spec=spec, generation=meta.generation, status=status)


def amounts(field: str, quantities: Quantities | None) -> dict[str, int]:
    try:
        parsed = parse_amounts(quantities or {})
    except ValueError as error:
        raise ValueError(f"{field}: {error}") from None
    if negative := [name for name, amount in parsed.items() if amount < 0]:
        raise ValueError(f"{field}: {negative[0]} is negative")
    return parsed


class _Spec(Wire, forbid_unknown_fields=True):
    parent: str | None = None
    namespaces: list[str] | None = None
    min: Quantities | None = None
    max: Quantities | None = None
    weight: Annotated[float, msgspec.Meta(ge=0, le=1e9)] | None = None
    min_runtime: str | float | None = None
    default_time_limit: str | float | None = None
    max_time_limit: str | float | None = None
    movable: bool | None = None


def _seconds(field: str, written: str | float | None) -> float | None:
    try:
        return None if written is None else parse_seconds(str(written))
    except ValueError as error:
        raise ValueError(f"{field}: {error}") from None


def _team(name: str, fields: Any, status: dict[str, Any]) -> TeamSpec:
    spec = msgspec.convert(fields, _Spec)
    team = TeamSpec(
        name=name,
        parent=spec.parent or "",
        namespaces=frozenset(spec.namespaces or ()),
        min=amounts("min", spec.min),
        max=amounts("max", spec.max),
        weight=1 if spec.weight is None else spec.weight,
        min_runtime=_seconds("minRuntime", spec.min_runtime),
        default_time_limit=_seconds("defaultTimeLimit", spec.default_time_limit),
        max_time_limit=_seconds("maxTimeLimit", spec.max_time_limit),
        movable=spec.movable,
    )
    if 0 in (team.default_time_limit, team.max_time_limit):
        raise ValueError("a time limit must be more than 0")
    if (team.default_time_limit or 0) > (team.max_time_limit or math.inf):
        raise ValueError("defaultTimeLimit is above maxTimeLimit")
    return team


TEAMS = Resource("berth.scheduler/v1alpha1", "Team", "teams", decoder(Source.TEAM, _team))
