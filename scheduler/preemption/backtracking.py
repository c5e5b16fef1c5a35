"""Choosing victims where rules forbid some sets of them.

kube-scheduler evicts all that may go, and then spares each pod in turn if the preemptor still fits. That
never goes back on a choice, so it can end at a forbidden set although an allowed one exists. This does the
same, but goes back. It finds the allowed set that spares the earliest units, and no unit in it is needless.
"""

from collections.abc import Callable, Hashable, Sequence

from scheduler.framework.budget import Budget
from scheduler.preemption.rules import VictimUnit

MOST_UNITS = 500  # Each is a level of recursion.
_MOST_TRIES = 2000


def fewest_victims(
    units: Sequence[VictimUnit],
    *,
    makes_room: Callable[[Sequence[VictimUnit]], bool],
    allowed: Callable[[Sequence[VictimUnit]], bool],
    kind_of: Callable[[VictimUnit], Hashable],
    budget: Budget,
    accepted: Callable[[Sequence[VictimUnit]], bool] = lambda chosen: True,
) -> list[VictimUnit] | None:
    """More victims must never make less room, or be `allowed` where fewer are not.

    `accepted` has the last word.
    """
    units, kinds, tries = units[-MOST_UNITS:], [kind_of(unit) for unit in units[-MOST_UNITS:]], 0

    def choose(
        position: int, chosen: list[VictimUnit], taken: frozenset[Hashable]
    ) -> list[VictimUnit] | None:
        """On entry, `chosen` is allowed, and makes room together with all units from `position` on."""
        nonlocal tries
        if position == len(units):
            return chosen if accepted(chosen) else None
        tries += 1
        budget.spent += len(units)
        if tries > _MOST_TRIES + len(units):
            budget.gave_up = True
            return None
        if budget.runs_out():
            return None
        # If an earlier unit of this kind could not be spared, this one cannot be either.
        if kinds[position] not in taken and makes_room([*chosen, *units[position + 1 :]]):
            found = choose(position + 1, chosen, taken)
            if found is not None:
                return found
        more = [*chosen, units[position]]
        return choose(position + 1, more, taken | {kinds[position]}) if allowed(more) else None

    return choose(0, [], frozenset()) if makes_room(units) else None
