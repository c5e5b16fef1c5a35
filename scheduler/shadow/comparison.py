"""One pod's story in shadow mode.

1. The watches' changes go into the history, and the other scheduler's outcomes are picked out of them.
2. When it is an attempt's turn, the cache is moved to where that scheduler's probably was. If berth's profile
   allows the outcome there, the two agree.
3. If not, the other scheduler's own profile is asked. If that allows the outcome, the view was right and
   berth's config makes the difference. On a large cluster it may show that a sample missed berth's node.
4. If neither profile allows it, the view is in doubt. Steps 2 and 3 are repeated on the other possible views.
5. The real outcome is applied, so that no difference carries over to the next pod.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from msgspec.structs import replace

from scheduler.cache.cache import Feed
from scheduler.framework import PODS
from scheduler.kube.listing import Pacer
from scheduler.shadow.attempts import LONGEST_DELAY, Attempt, Attempts, is_refused
from scheduler.shadow.claims import writes_of
from scheduler.shadow.findings import Cause, Findings, Mismatch, Skip, describe
from scheduler.shadow.history import Change, History, flipped
from scheduler.shadow.judge import Judge, Verdict
from scheduler.shadow.profiles import Profiles
from scheduler.shadow.views import View, Winners, other_views

_REVERSIBLE_SECONDS = 30.0
_REVERSIBLE_ATTEMPTS = 2000
_CHANGES_AT_ONCE = 100


class Comparison:
    def __init__(
        self, judge: Judge, profiles: Profiles, findings: Findings, is_watching: Callable[[], bool]
    ) -> None:
        """`is_watching` says whether changes arrive as they happen."""
        self._judge = judge
        self._profiles = profiles
        self._findings = findings
        self._is_watching = is_watching
        self._clock = judge.scheduler.clock
        self._history = History()
        self._attempts = Attempts(profiles.berths)
        self._taken: deque[Attempt] = deque(maxlen=_REVERSIBLE_ATTEMPTS)
        self._pacer = Pacer()
        self._is_loaded = False
        self.feeds = [self._recording(feed) for feed in judge.scheduler.cache.feeds()]
        """For the watches, in the place of the cache's own."""

    # 1. Listening

    def _recording(self, feed: Feed[Any]) -> Feed[Any]:
        return Feed(
            feed.resource,
            lambda obj: self._record(feed, obj.key, obj),
            lambda key: self._record(feed, key, None),
            partial(self._history.keys, feed.resource),
        )

    def _record(self, feed: Feed[Any], key: str, obj: Any) -> None:
        is_pod, name = feed.resource == PODS, self._profiles.berths
        if is_pod and obj and obj.nominated_node_name and obj.scheduler_name == name and not is_refused(obj):
            # This is no preemptor. From Kubernetes 1.35 a scheduler announces a slow binding in this way.
            obj = replace(obj, nominated_node_name="")
        if (change := self._history.record(feed, key, obj, self._clock.now())) is None or not is_pod:
            return
        if not self._attempts.observe(change, is_live=self._is_watching()) and self._is_loaded:
            self._findings.skipped(Skip.UNWATCHED)

    async def load(self) -> None:
        """Once every watch has listed. What a first list holds is not news, so none of it is in doubt."""
        self._is_loaded = True
        await self._advance(self._attempts.before_attempts)
        self._history.expire(math.inf)

    async def step(self) -> bool:
        """Compare the next attempt. False if none is ready."""
        attempts, history, now = self._attempts, self._history, self._clock.now()
        self._judge.scheduler.run_timers()
        if attempt := attempts.take(now):
            await self._take_turn(attempt)
        else:
            attempts.notice_silence(now)
            await self._advance(attempts.before_attempts)
        history.expire((history.future[0].at if history.future else now) - _REVERSIBLE_SECONDS)
        return attempt is not None

    async def _advance(self, serial: float) -> None:
        history = self._history
        serial = min(serial, history.serial)  # The watches go on meanwhile.
        while history.future and history.future[0].serial <= serial:
            history.advance(min(serial, history.future[0].serial + _CHANGES_AT_ONCE))
            await self._let_watches_run()

    async def _let_watches_run(self) -> None:
        if self._pacer.due():
            await self._pacer.pause()

    # 2 to 5. Comparing

    async def _take_turn(self, attempt: Attempt) -> None:
        await self._advance(attempt.since.serial if attempt.is_in_order else attempt.ended.serial - 1)
        attempt.writes = writes_of(attempt, self._history)
        for write in attempt.writes:
            write.matters = False  # It is moved with its attempt from now on.
        if self._clock.now() - attempt.ended.at > LONGEST_DELAY:
            self._findings.skipped(Skip.OVERLOAD)
        else:
            await self._compare(attempt)
        for change in attempt.changes:
            change.apply()
        self._taken.append(attempt)

    async def _compare(self, attempt: Attempt) -> None:
        own = {change for change in attempt.changes if change.is_applied}
        waiting = {attempt.ended.slot: attempt.ended.previous}
        first: Mismatch | None = None
        winners: dict[frozenset[Change], str] = {}
        for view in self._views(attempt, winners):
            with flipped(view.flips | own, waiting):
                mismatch, cause, winners[view.flips] = await self._look(attempt)
            first = first or mismatch
            if first is None:
                self._findings.agreed()
                return
            if cause is not Cause.UNKNOWN:
                self._findings.mismatched(mismatch or first, cause)
                # The scheduler's view never goes back, so the next attempt has seen as much.
                await self._advance(
                    min(view.reaches, attempt.ended.serial - 1, self._attempts.before_outcomes)
                )
                return
        assert first is not None
        self._findings.mismatched(first, Cause.UNKNOWN)

    def _views(self, attempt: Attempt, winners: Winners) -> Iterator[View]:
        yield View()
        yield from other_views(attempt, self._history, self._taken, self._attempts.ended, winners)

    async def _look(self, attempt: Attempt) -> tuple[Mismatch | None, Cause, str]:
        """On the cache as it stands. With no mismatch, the cause is that of any on an earlier view.

        The last is the node that the other scheduler's profile chooses, if the cause is unknown.
        """
        await self._let_watches_run()
        profiles, pod, outcome = self._profiles, attempt.pod, attempt.node_name
        berths = await self._judge.verdict(pod, profiles.berths)
        if berths.allows(outcome):
            return None, Cause.TIMING, ""
        mismatch = describe(attempt, berths, self._judge)
        others = (
            berths if profiles.others == profiles.berths else await self._judge.verdict(pod, profiles.others)
        )
        if others.allows(outcome):
            return mismatch, Cause.CONFIG, ""
        if not self._may_have_won_a_sample(others, outcome):
            return mismatch, Cause.UNKNOWN, others.node_name
        # Only if it would have preferred berth's node, had it looked there.
        ours, theirs = others.total_of(berths.node_name), others.total_of(outcome)
        missed = berths.total_of(outcome) is not None and (ours or 0) > (theirs or 0)
        return mismatch, Cause.SAMPLING if missed else Cause.CONFIG, ""

    def _may_have_won_a_sample(self, verdict: Verdict, node_name: str) -> bool:
        total, nodes = verdict.total_of(node_name), len(self._judge.scheduler.cache.nodes)
        return total is not None and int((verdict.totals <= total).sum()) >= self._profiles.sample_size(nodes)
