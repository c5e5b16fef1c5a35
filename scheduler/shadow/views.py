"""The views of the cluster on which an attempt may have been made, the likeliest first.

A view is given as the changes in which it differs from the cache. In each, a decision comes after its pod's
arrival and before its outcome.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import accumulate, chain, combinations, islice, takewhile, zip_longest
from typing import Any, NamedTuple

from scheduler.framework import PODS
from scheduler.shadow.attempts import SETTLING, Attempt
from scheduler.shadow.history import Change, History

# Pods come on one watch, but kube-scheduler's queue and its cache each read that at their own pace.
_POD_LAG = 0.1
_SINGLES = 16  # From each source of doubt.
_COMBINED = 16


class View(NamedTuple):
    flips: frozenset[Change] = frozenset()
    reaches: int = 0
    """The serial of the latest change that it takes to have happened, if it is ahead of the cache."""


def other_views(
    attempt: Attempt, history: History, taken: Sequence[Attempt], ended: Sequence[Attempt]
) -> Iterator[View]:
    """`taken` are the attempts that the cache has, the latest last. It lacks those that have `ended`."""
    taken = [each for each in reversed(taken) if all(c.serial > history.expired for c in each.changes)]
    seen = {View().flips}
    for view in _candidates(attempt, history, taken, ended):
        if view.flips not in seen:
            seen.add(view.flips)
            yield view


def _candidates(
    attempt: Attempt, history: History, taken: Sequence[Attempt], ended: Sequence[Attempt]
) -> Iterator[View]:
    if attempt.backlog:  # A scheduler that has just started has listed its pods, and so has them by name.
        of_taken, of_ended = ([a for a in some if a.backlog == attempt.backlog] for some in (taken, ended))
        yield _ordered(attempt, of_taken, of_ended, lambda each: (-each.priority, each.since.slot.key))

    maybe_later = [each for each in taken if not each.precedes(attempt)]
    maybe_earlier = [each for each in ended if not attempt.precedes(each)]
    # One that keeps up takes pods as they come, whatever their priorities.
    by_arrival = _ordered(attempt, maybe_later, maybe_earlier, lambda each: each.since.serial)
    yield by_arrival

    # Whatever is certain to have come after a decision goes back with it, and likewise forward.
    later = [_of(o for o in maybe_later if o is a or a.precedes(o)) for a in maybe_later[:_SINGLES]]
    earlier = [_of(o for o in maybe_earlier if o is a or o.precedes(a)) for a in maybe_earlier[:_SINGLES]]
    ahead, behind = (islice(views(attempt, history), _SINGLES) for views in (_ahead, _behind))
    singles = _by_turns(later, earlier, ahead, behind)
    yield from singles
    yield from _by_turns(accumulate(later, _both), accumulate(earlier, _both))
    for count in (2, 3):
        yield from (reduce(_both, some) for some in combinations((by_arrival, *singles[:_COMBINED]), count))

    # One that is not kube-scheduler may have any order.
    yield _ordered(attempt, taken, ended, lambda each: each.ended.serial)


def _ordered(
    attempt: Attempt, taken: Iterable[Attempt], ended: Iterable[Attempt], rank: Callable[[Attempt], Any]
) -> View:
    """As if these attempts had been made by rank."""
    own = rank(attempt)
    return _of(
        chain((each for each in taken if rank(each) > own), (each for each in ended if rank(each) < own))
    )


def _by_turns(*sources: Iterable[View]) -> list[View]:
    return [view for views in zip_longest(*sources) for view in views if view is not None]


def _both(one: View, other: View) -> View:
    return View(one.flips | other.flips, max(one.reaches, other.reaches))


def _of(attempts: Iterable[Attempt]) -> View:
    return View(frozenset(change for each in attempts for change in each.changes))


def _ahead(attempt: Attempt, history: History) -> Iterator[View]:
    """The scheduler had seen one more change than the cache has, or two more, and so on."""
    outcome, changes = attempt.ended, []
    for change in takewhile(lambda change: change.at <= outcome.at + SETTLING, history.future):
        came_after = change.serial > outcome.serial and change.slot.feed.resource == PODS
        if change.matters and not (change.is_applied or came_after):
            changes.append(change)
            yield View(frozenset(changes), change.serial)


def _behind(attempt: Attempt, history: History) -> Iterator[View]:
    """It had not yet seen the cache's last change, or the last two, and so on."""
    changes = []
    for change in takewhile(
        lambda change: change.at >= attempt.not_before - SETTLING, reversed(history.past)
    ):
        had_seen = change.at < attempt.not_before - _POD_LAG and change.slot.feed.resource == PODS
        if change.matters and not had_seen:
            changes.append(change)
            yield View(frozenset(changes))
