"""Random gangs, quotas, claims, ports, budgets and departures, against the brute-force oracle."""

from collections import Counter

import pytest

from tests.oracle.checks import AgainstForcedRetries, AgainstOracle

_SEEDS = 30
_FOR_DEVICES = {"devices reclaimed", "devices by priority"}
FIRST_SEEDS = [35, *(pytest.param(first, marks=pytest.mark.slow) for first in range(65, 500, _SEEDS))]


@pytest.mark.parametrize("first", FIRST_SEEDS)
def test_berth_finds_what_is_legal_and_does_nothing_else(first):
    seen = sum((AgainstOracle(seed).play() for seed in range(first, first + _SEEDS)), Counter())
    kinds = {"pods", "gangs", "waits", "preempting pods", "preempting gangs", "reclaims", "gangs evicted"}
    assert seen.keys() - _FOR_DEVICES == kinds


@pytest.mark.parametrize("seeds", [(6, 12), pytest.param(range(600, 1200, 6), marks=pytest.mark.slow)])
def test_where_devices_are_scarce_too(seeds):
    seen = sum((AgainstOracle(seed).play() for seed in seeds), Counter())
    assert seen.keys() >= _FOR_DEVICES


@pytest.mark.parametrize("first", FIRST_SEEDS)
def test_no_forced_retry_achieves_anything(first):
    seen = sum((AgainstForcedRetries(seed).play() for seed in range(first, first + _SEEDS)), Counter())
    assert seen.keys() == {"pods", "gangs", "victims", "failed bindings", "reserved", "kept"}


@pytest.mark.parametrize(
    ("check", "seed"),
    [
        pytest.param(AgainstOracle, 172, id="nine possible victims, of which three do no harm"),
        pytest.param(AgainstOracle, 196, id="a whole gang must go, where a spare member was tried first"),
        pytest.param(AgainstOracle, 786, id="the reclaimer shares a claim that its team holds"),
        pytest.param(AgainstForcedRetries, 233, id="a nomination opens reserved room"),
        pytest.param(AgainstForcedRetries, 332, id="a nomination opens reserved room to minResources"),
        pytest.param(AgainstForcedRetries, 486, id="joining the line opens reserved room"),
    ],
)
def test_rare_histories(check, seed):
    assert check(seed).play()
