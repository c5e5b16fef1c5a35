"""The histories are worth running only if they catch faults. Each case here puts one fault into berth."""

from collections import Counter

import pytest

from scheduler.gangs import backtracking, roster
from scheduler.gangs import victim_rule as gang_rule
from scheduler.gangs.min_resources import MinResources
from scheduler.plugins.devices.holders import Holders
from scheduler.preemption.disruption_budgets import DisruptionBudgets
from scheduler.runtime import reserved_nodes
from scheduler.teams import victim_rule as quota_rule
from scheduler.teams.capacity_scheduling import CapacityScheduling
from scheduler.teams.devices import Devices
from scheduler.teams.reclaim import Reclaim
from tests.oracle.checks import AgainstForcedRetries, AgainstOracle

_allows, _minimums = quota_rule.MinimumCheck.allows, CapacityScheduling._minimums_against


def returning(value):
    return lambda *_: value


def exited_with_zero(pod):
    return pod.phase == "Succeeded"


def one_at_a_time(self, victims, short):
    return all(_allows(self, [each], short) for each in victims)


def any_resource(held, short, is_borrowed):
    return any(map(is_borrowed, held))


def only_against_quotas(self, pod):
    return _minimums(self, pod) if self._quotas.of(pod.namespace) else None


# The number is a seed that is known to show the fault. If it no longer does, the next ones are tried.
FAULTS_FOR_THE_ORACLE = {
    "an evicted member that exits with 0 counts": (roster, "has_succeeded", exited_with_zero, 25),
    "an earlier run counts": (roster.Roster, "_is_of_earlier_run", returning(False), 0),
    "victims are judged one at a time": (quota_rule.MinimumCheck, "allows", one_at_a_time, 53),
    "GPUs are taken from a borrower of CPU": (quota_rule, "_are_borrowed", any_resource, 30),
    "a pod with no quota evicts within a min": (
        CapacityScheduling,
        "_minimums_against",
        only_against_quotas,
        26,
    ),
    "a gang dies where a spare member would do": (gang_rule._Check, "_falls_short", returning(True), 10),
    "a gang is evicted in part": (gang_rule._Check, "_falls_short", returning(False), 5),
    "disruption budgets are lost": (DisruptionBudgets, "violating", returning(set()), 10),
    "placement does not backtrack": (backtracking, "_search", returning(None), 3),
    "claims escape quota": (Devices, "of_claim", returning(Counter()), 12),
    "a victim keeps its devices": (Holders, "release", returning(None), 6),
    "any victim's devices may be taken": (Reclaim, "takes_devices", lambda *_, **__: returning(True), 36),
    "a new borrower wakes nobody": (CapacityScheduling, "_borrows_more", returning(False), 8),
}
FAULTS_FOR_FORCED_RETRIES = {
    "minResources is not kept": (MinResources, "_reservation_for", returning(None), 4),
    "reserved room overrides a min": (CapacityScheduling, "_is_owed_ahead_of", returning(False), 3),
    "a reservation's end wakes nobody": (reserved_nodes, "hint_name", lambda *_, **__: "NodeName", 71),
}


@pytest.mark.parametrize("name", [*FAULTS_FOR_THE_ORACLE, *FAULTS_FOR_FORCED_RETRIES])
def test_a_fault_is_caught(monkeypatch, name):
    check = AgainstOracle if name in FAULTS_FOR_THE_ORACLE else AgainstForcedRetries
    owner, attribute, faulty, first = (FAULTS_FOR_THE_ORACLE | FAULTS_FOR_FORCED_RETRIES)[name]
    with monkeypatch.context() as patch, pytest.raises(AssertionError):
        patch.setattr(owner, attribute, faulty)
        for seed in range(first, first + 200):
            check(seed).play()
    check(seed).play()
