"""A preset lies under the config file."""

from pathlib import Path
from typing import get_args

import pytest

from scheduler.cli.options import PresetName
from scheduler.cli.policies import Policy
from scheduler.config import parse_config
from scheduler.config.presets import PRESETS
from scheduler.loading import registry_with

BALANCE = "NodeResourcesBalancedAllocation"


def profile(**written):
    return parse_config({"profiles": [written]}, registry_with().catalog(), preset="gpu").profiles[0]


def test_the_flag_knows_every_preset():
    assert set(get_args(PresetName)) == set(PRESETS)


def test_the_preset_fills_in_only_the_args_that_the_file_leaves_out():
    configs = [
        {"name": "NodeResourcesFit", "args": {"ignoredResources": ["a/b"]}},
        {"name": "DynamicResources", "args": {"preemptByPriority": False}},
        {"name": "PodTopologySpread", "args": {"defaultingType": "System"}},
    ]
    args = profile(pluginConfig=configs).args
    assert args["NodeResourcesFit"].ignored_resources == ("a/b",)
    assert args["NodeResourcesFit"].scoring_strategy.type == "MostAllocated"
    assert not args["DynamicResources"].preempt_by_priority
    assert args["PodTopologySpread"].defaulting_type == "System"
    assert profile().args["DynamicResources"].preempt_by_priority


@pytest.mark.parametrize("point", ["score", "multiPoint"])
def test_the_file_can_enable_a_score_that_the_preset_leaves_out(point):
    assert BALANCE not in profile().plugins["score"]
    assert BALANCE in profile(plugins={point: {"enabled": [{"name": BALANCE}]}}).plugins["score"]


@pytest.mark.parametrize(
    ("text", "file", "preset"),
    [
        ("b.yaml", "b.yaml", "gpu"),
        ("none", "a.yaml", None),
        ("b,c.yaml,none", "b,c.yaml", None),
        ("gpu", "gpu", "gpu"),
    ],
)
def test_a_value_of_compare_replaces_what_it_names(tmp_path, monkeypatch, text, file, preset):
    monkeypatch.chdir(tmp_path)
    Path("gpu").touch()
    assert Policy(Path("a.yaml"), "gpu").changed_by(text) == (Path(file), preset)
