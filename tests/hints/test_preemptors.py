"""A change that lets a parked pod preempt requeues it too."""

import pytest

from tests.core.offline import drain, offline
from tests.harness import objects
from tests.hints import streams
from tests.hints.completeness import Checker
from tests.parity.dice import Dice


class Preempting(Checker):
    def succeeds(self, attempt):
        if attempt.feasible():
            return True
        preemption = attempt.post_filter().preemption
        return bool(preemption and preemption.candidates)


@pytest.mark.parametrize("seed", range(20))
def test_whenever_a_preemption_becomes_possible(seed):
    stream = streams.Narrow(seed, ["room", *Dice(seed).some(streams.RULES, 2)], priorities=(0, 0, 5, 9))
    stream.play(Preempting(stream.config), 150)


def test_a_nominee_whose_room_is_taken_preempts_elsewhere():
    def filling(name, **spec):
        return objects.pod(name, requests={"cpu": 4}, **spec)

    first, second = filling("first", nodeName="a"), filling("second", nodeName="b", priority=1)
    scheduler = offline(objects.node("a"), objects.node("b"), first, second, filling("p", priority=5))
    assert [victim.name for each in drain(scheduler) for victim in each.victims] == ["first"]
    scheduler.apply(filling("usurper", nodeName="a", priority=9))
    scheduler.delete(first)
    assert [victim.name for each in drain(scheduler) for victim in each.victims] == ["second"]
