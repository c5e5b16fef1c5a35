import itertools
import math

from scheduler.replay.history import Place, Run
from scheduler.report.lanes import BAND, lay_out
from tests.report.histories import long_history, random_history, run

LANE = BAND // 8


def lanes_of(*runs):
    return [(box.run, box.top / LANE, box.bottom / LANE) for box in lay_out(runs, {"a": 8})]


def test_a_run_takes_the_first_free_lanes_even_if_they_lie_apart():
    runs = run(0, 10, 1), run(0, 99, 2), run(10, 20, 3)
    assert lanes_of(*runs) == [(0, 0, 1), (1, 1, 3), (2, 0, 1), (2, 3, 5)]


def test_shares_lie_in_the_lane_of_their_card():
    half = Run(0, 10, [Place("a", 0.5, (3,))])
    assert lanes_of(half, half) == [(0, 3, 3.5), (1, 3.5, 4)]


def test_pods_without_gpus_get_a_strip_below_the_lanes():
    assert lanes_of(run(0, 10, 8), run(0, 10, 0), run(0, 10, 0)) == [(0, 0, 6.4), (1, 6.4, 7.2), (2, 7.2, 8)]


def test_every_run_is_shown_and_none_covers_another():
    for replay in (long_history(200, nodes=2), *map(random_history, range(100))):
        runs = [each for job in replay.jobs for each in job.runs if each.start != each.end]
        boxes = lay_out(runs, {node.name: node.gpus for node in replay.nodes})
        assert {box.run for box in boxes} == set(range(len(runs)))
        assert all(0 <= box.top < box.bottom <= BAND for box in boxes)
        for one, other in itertools.combinations(boxes, 2):
            if one.node == other.node and one.top < other.bottom and other.top < one.bottom:
                first, second = sorted((runs[one.run], runs[other.run]), key=lambda each: each.start)
                assert (first.end or math.inf) <= second.start
