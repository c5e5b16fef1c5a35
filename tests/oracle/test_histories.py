"""Random gangs, quotas, claims, ports, budgets and departures, against the brute-force oracle."""

from collections import Counter

import pytest

from tests.oracle.checks import AgainstForcedRetries, AgainstOracle

_SEEDS = 30
FIRST_SEEDS = [35, *(pytest.param(first, marks=pytest.mark.slow) for first in range(65, 500, _SEEDS))]


@pytest.mark.parametrize("first", FIRST_SEEDS)
def test_berth_finds_what_is_legal_and_does_nothing_else(first):
    seen = sum((AgainstOracle(seed).play() for seed in range(first, first + _SEEDS)), Counter())
    kinds = {"pods", "gangs", "waits", "preempting pods", "preempting gangs", "reclaims", "gangs evicted"}
    assert seen.keys() == kinds


@pytest.mark.parametrize("first", FIRST_SEEDS)
def test_no_forced_retry_achieves_anything(first):
    seen = sum((AgainstForcedRetries(seed).play() for seed in range(first, first + _SEEDS)), Counter())
    assert seen.keys() == {"pods", "gangs", "victims", "failed bindings", "reserved", "kept"}
