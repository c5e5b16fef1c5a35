"""A Team's status: how it is written and read, and which differences are worth a write."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

import msgspec

from scheduler.model.quantity import NANO, parse_nanos
from scheduler.model.quota import format_amount
from scheduler.teams.standings import Amounts, Check, Problem

_MATERIAL = 0.05
_MEBIBYTE = 2**20
_LONGEST_MESSAGE = 4096


class Condition(msgspec.Struct, rename="camel"):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    observed_generation: int = 0
    last_transition_time: str = ""


class TeamStatus(msgspec.Struct, rename="camel"):
    """All but `pastUse`, which stored_use.py describes."""

    used: dict[str, str] = {}
    share: dict[str, str] = {}
    waiting: dict[str, str] = {}
    waiting_pods: int = 0
    gpus: dict[str, str] = {}
    """For kubectl's columns, which cannot know the resource's name."""
    conditions: list[Condition] = []


def read_status(status: Mapping[str, Any]) -> TeamStatus:
    """Empty if somebody has spoiled it."""
    try:
        found = msgspec.convert(status, TeamStatus)
        for quantity in (*found.used.values(), *found.share.values(), *found.waiting.values()):
            parse_nanos(quantity)
    except ValueError:
        return TeamStatus()
    return found


def status_of(amounts: Amounts, main_device: str, conditions: list[Condition]) -> TeamStatus:
    columns = {
        field: {name: as_quantity(name, amount) for name, amount in getattr(amounts, field).items()}
        for field in ("used", "share", "waiting")
    }
    gpus = {"resource": main_device} | {field: each.get(main_device, "0") for field, each in columns.items()}
    return TeamStatus(**columns, waiting_pods=amounts.waiting_pods, gpus=gpus, conditions=conditions)


def conditions_of(
    problems: Iterable[Problem], generation: int, before: TeamStatus, now: float
) -> list[Condition]:
    """`Valid` is always there. The others are there only while they are False."""
    found = {Check.VALID: ("True", "Valid", "")}
    found |= {each.check: ("False", each.reason, each.message[:_LONGEST_MESSAGE]) for each in problems}
    since = {(each.type, each.status): each.last_transition_time for each in before.conditions}
    time = f"{datetime.fromtimestamp(now, UTC):%Y-%m-%dT%H:%M:%SZ}"
    return [
        Condition(check.value, status, reason, message, generation, since.get((check, status)) or time)
        for check, (status, reason, message) in found.items()
    ]


def as_quantity(resource: str, amount: float) -> str:
    """A share need not be whole."""
    if amount >= 64 * _MEBIBYTE and amount % 1:
        amount = round(amount / _MEBIBYTE) * _MEBIBYTE
    if resource == "cpu" or amount >= 1000:
        return format_amount(resource, round(amount))
    return f"{amount:.2f}".rstrip("0").rstrip(".")


def as_number(quantity: str) -> float:
    """Cores for cpu, and bytes for memory."""
    return min(parse_nanos(quantity), 2**63 * NANO) / NANO


def differs_materially(old: TeamStatus, new: TeamStatus) -> bool:
    def gist(status: TeamStatus) -> object:
        conditions = [
            (c.type, c.status, c.reason, c.message, c.observed_generation) for c in status.conditions
        ]
        return conditions, status.gpus.get("resource")

    pairs: list[tuple[float, float]] = [(old.waiting_pods, new.waiting_pods)]
    for before, after in ((old.used, new.used), (old.share, new.share), (old.waiting, new.waiting)):
        pairs += [
            (as_number(before.get(name, "0")), as_number(after.get(name, "0"))) for name in before | after
        ]
    return gist(old) != gist(new) or any(abs(a - b) > _MATERIAL * max(a, b) for a, b in pairs)
