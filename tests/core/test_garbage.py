"""The daemon collects cycles rarely, so a decision must leave none: each would hold arrays of every node."""

import gc

from scheduler.core.decisions import Placement, Refusal
from tests.core.offline import offline
from tests.harness.objects import node, pod


def test_decisions_are_freed_by_reference_counting():
    nodes = [node(f"n{number}", cpu=2) for number in range(12)]
    lesser = [pod(f"low-{number}", requests={"cpu": 2}) for number in range(14)]
    scheduler = offline(*nodes, *lesser)
    gc.collect()
    gc.disable()
    try:
        kinds = {type(decision) for _ in lesser for decision in scheduler.step()}
        scheduler.apply(pod("high", requests={"cpu": 2}, priority=1))
        assert scheduler.step()[0].victims
        assert (kinds, gc.collect()) == ({Placement, Refusal}, 0)
    finally:
        gc.enable()
