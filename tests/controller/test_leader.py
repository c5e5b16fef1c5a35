"""When a Lease counts as held, on a fake clock."""

from datetime import UTC, datetime, timedelta

import pytest

from scheduler.controller.leader import Leadership
from scheduler.kube.lease_record import LeaseSpec

EPOCH = datetime(2030, 1, 1, tzinfo=UTC)


class Observer:
    def __init__(self):
        self.now = 0
        self.leadership = Leadership(lambda: self.now)

    def sees(self, *, at, renewed, holder="a"):
        self.now = at
        spec = LeaseSpec(holder, 15, EPOCH + timedelta(seconds=renewed))
        self.leadership.observe(spec, EPOCH + timedelta(seconds=at))
        return self.leadership.held

    def held(self, *, at):
        self.now = at
        return self.leadership.held


@pytest.fixture
def observer():
    return Observer()


def test_nothing_is_held_before_the_first_look(observer):
    assert not observer.held(at=0)


def test_a_lease_runs_out_whether_or_not_it_can_be_read(observer):
    assert observer.sees(at=1, renewed=0)
    assert observer.sees(at=10, renewed=0)
    assert observer.held(at=14.9)
    assert not observer.held(at=15)


def test_a_long_dead_leader_is_not_believed_at_the_first_look(observer):
    assert not observer.sees(at=100, renewed=0)


def test_a_leader_that_died_during_an_outage_is_not_believed_after_it(observer):
    observer.sees(at=1, renewed=0)
    assert not observer.sees(at=100, renewed=10)


def test_a_released_lease_is_free_at_once(observer):
    observer.sees(at=1, renewed=0)
    assert not observer.sees(at=3, renewed=2, holder="")


def test_a_leader_whose_clock_is_behind_is_believed_from_its_next_renewal(observer):
    assert not observer.sees(at=0, renewed=-3600)
    assert observer.sees(at=2, renewed=-3598)


def test_a_leader_whose_clock_is_ahead_gets_one_lease_duration(observer):
    assert observer.sees(at=0, renewed=3600)
    assert not observer.sees(at=15, renewed=3600)
