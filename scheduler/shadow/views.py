"""The views of the cluster on which an attempt may have been made, the likeliest first.

A view is given as the changes in which it differs from the cache. In each, a decision comes after its pod's
arrival and before its outcome.
"""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, reduce
from itertools import accumulate, chain, combinations, count, islice, takewhile, zip_longest
from typing import Any, NamedTuple

from scheduler.framework import PODS, Node, Pod
from scheduler.shadow.attempts import SETTLING, Attempt
from scheduler.shadow.history import Change, History

# Pods come on one watch, but kube-scheduler's queue and its cache each read that at their own pace.
_POD_LAG = 0.1
_SINGLES = 16  # From each source of doubt.
_COMBINED = 16
_FARTHEST = 128  # Changes, ahead of the cache or behind it.
_GUIDED = 300


class View(NamedTuple):
    flips: frozenset[Change] = frozenset()
    reaches: int = 0
    """The serial of the latest change that it takes to have happened, if it is ahead of the cache."""


Winners = Mapping[frozenset[Change], str]
"""For each view that was tried, the node that the other scheduler's profile chose there, or "" for none."""


def other_views(
    attempt: Attempt, history: History, taken: Sequence[Attempt], ended: Sequence[Attempt], winners: Winners
) -> Iterator[View]:
    """`taken` are the attempts that the cache has, the latest last. It lacks those that have `ended`.

    The caller adds each view to `winners` before it asks for the next.
    """
    taken = [each for each in reversed(taken) if all(c.serial > history.expired for c in each.changes)]
    seen = {View().flips}
    for view in _candidates(attempt, history, taken, ended, winners):
        if view.flips not in seen:
            seen.add(view.flips)
            yield view


def _candidates(
    attempt: Attempt, history: History, taken: Sequence[Attempt], ended: Sequence[Attempt], winners: Winners
) -> Iterator[View]:
    if attempt.backlog:  # A scheduler that has just started has listed its pods, and so has them by name.
        of_taken, of_ended = ([a for a in some if a.backlog == attempt.backlog] for some in (taken, ended))
        yield _ordered(attempt, of_taken, of_ended, lambda each: (-each.priority, each.since.slot.key))

    maybe_later = [each for each in taken if not each.precedes(attempt)]
    maybe_earlier = [each for each in ended if not attempt.precedes(each)]
    # One that keeps up takes pods as they come, whatever their priorities.
    by_arrival = _ordered(attempt, maybe_later, maybe_earlier, lambda each: each.since.serial)
    yield by_arrival

    yield from islice(_guided(attempt, history, maybe_later, maybe_earlier, winners), _GUIDED)

    # Spreading and affinity count pods on other nodes too, so the nearest doubts are tried wherever they lie.
    later = [_back(each, maybe_later) for each in maybe_later[:_SINGLES]]
    earlier = [_forward(each, maybe_earlier) for each in maybe_earlier[:_SINGLES]]
    ahead, behind = (islice(views(attempt, history), _SINGLES) for views in (_ahead, _behind))
    singles = _by_turns(later, earlier, ahead, behind)
    yield from singles
    yield from _by_turns(accumulate(later, _both), accumulate(earlier, _both))
    for size in (2, 3):
        yield from (reduce(_both, some) for some in combinations((by_arrival, *singles[:_COMBINED]), size))

    # One that is not kube-scheduler may have any order.
    yield _ordered(attempt, taken, ended, lambda each: each.ended.serial)


def _guided(
    attempt: Attempt,
    history: History,
    maybe_later: Sequence[Attempt],
    maybe_earlier: Sequence[Attempt],
    winners: Winners,
) -> Iterator[View]:
    """Views that differ from a failed one on the outcome's node or on the node that beat it, smallest first.

    In a burst each priority's bindings are out of order by themselves, and so are the deletions. That allows
    too many views to try, but only a doubt about one of those two nodes is likely to turn the result.
    """
    shifts = [
        (view, max(view.flips, key=lambda change: sign * change.serial))
        for views, sign in ((_ahead, 1), (_behind, -1))
        for view in islice(views(attempt, history), _FARTHEST)
    ]

    @cache
    def doubts_about(node_name: str) -> list[View]:
        later, earlier = (
            islice((each for each in some if each.node_name == node_name), _SINGLES)
            for some in (maybe_later, maybe_earlier)
        )
        return [
            *(_back(each, maybe_later) for each in later),
            *(_forward(each, maybe_earlier) for each in earlier),
            *(view for view, farthest in shifts if node_name in _nodes_of(farthest)),
        ]

    order, seen = count(), {View().flips}
    heap = [(0, next(order), View())]
    while heap:
        *_, failed = heapq.heappop(heap)
        yield failed
        for node_name in filter(None, (attempt.node_name, winners[failed.flips])):
            for doubt in doubts_about(node_name):
                if (view := _both(failed, doubt)).flips not in seen:
                    seen.add(view.flips)
                    heapq.heappush(heap, (len(view.flips), next(order), view))


def _nodes_of(change: Change) -> Iterator[str]:
    for obj in (change.old, change.obj):
        if isinstance(obj, Pod):
            yield obj.node_name or obj.nominated_node_name
        elif isinstance(obj, Node):
            yield obj.name


def _back(attempt: Attempt, among: Iterable[Attempt]) -> View:
    """Without this decision, and so without any that is certain to have come after it."""
    return _of(each for each in among if each is attempt or attempt.precedes(each))


def _forward(attempt: Attempt, among: Iterable[Attempt]) -> View:
    """With this decision, and so with all that are certain to have come before it."""
    return _of(each for each in among if each is attempt or each.precedes(attempt))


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
