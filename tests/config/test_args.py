"""Plugin args, as a plugin's author declares them and a user writes them."""

import enum
import re
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Annotated, Any, Literal

import msgspec
import pytest

from scheduler.config import ConfigError, PluginSpec, parse_config
from tests.config.catalog import catalog_with


class Mode(enum.Enum):
    PACK = "Pack"
    SPREAD = "Spread"


@dataclass
class Rack:
    label_key: str
    max_pods: Annotated[int, msgspec.Meta(ge=1)] = 10

    def __post_init__(self):
        if " " in self.label_key:
            raise ValueError("labelKey has a space")


@dataclass
class Args:
    racks: Annotated[list[Rack], msgspec.Meta(max_length=2)] = field(default_factory=list)
    by_team: dict[str, Rack] = field(default_factory=dict)
    by_priority: dict[int, float] = field(default_factory=dict)
    fallback: Rack | None = None
    poll_every: timedelta = timedelta(seconds=5)
    mode: Mode = Mode.PACK
    policy: Literal["Strict", "BestEffort"] = "Strict"
    limit: int | str = 0
    span: tuple[int, int] = (0, 1)
    extra: Any = None


def load(args, kind=Args):
    profile = {"plugins": {"filter": {"enabled": [{"name": "Mine"}]}}}
    if args is not None:
        profile["pluginConfig"] = [{"name": "Mine", "args": args}]
    catalog = catalog_with(Mine=PluginSpec(frozenset({"filter"}), kind))
    return parse_config({"profiles": [profile]}, catalog).profiles[0].args["Mine"]


def test_args_are_typed_at_every_depth_and_take_either_spelling():
    written = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "MineArgs",
        "racks": [{"labelKey": "a", "max_pods": 2.0}],
        "byTeam": {"snake_team": {"label_key": "b", "maxPods": None}},
        "byPriority": {"100": 1},
        "mode": "Spread",
        "limit": "50%",
        "span": [2, 3],
        "extra": {"any_thing": [None]},
    }
    assert load(written) == Args(
        racks=[Rack("a", 2)],
        by_team={"snake_team": Rack("b")},
        by_priority={100: 1.0},
        mode=Mode.SPREAD,
        limit="50%",
        span=(2, 3),
        extra={"any_thing": [None]},
    )


def test_a_plugin_that_is_not_configured_gets_its_defaults():
    assert load(None) == Args()


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("10s", 10), ("1m30s", 90), ("1.5h", 5400), ("250ms", 0.25), ("0", 0), ("-2m", -120)],
)
def test_a_timedelta_takes_a_go_duration(text, seconds):
    assert load({"pollEvery": text}).poll_every == timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"rack": []}, "args.rack: unknown field; did you mean 'racks'?"),
        ({"racks": [{"labelkey": "a"}]}, "racks[0].labelkey: unknown field; did you mean 'labelKey'?"),
        ({"byTeam": {"a.b": {"zzz": 1}}}, "['a.b'].zzz: unknown field; expected one of labelKey, maxPods"),
        ({"fallback": {"zzz": None}}, "args.fallback.zzz: unknown field"),
        ({"fallback": {}}, "args.fallback.labelKey: required"),
        ({"fallback": {"labelKey": "a b"}}, "args.fallback: labelKey has a space"),
        ({"fallback": {"labelKey": 1}}, "labelKey: expected a string, got 1; put it in quotes"),
        ({"fallback": {"labelKey": "a", "maxPods": 0}}, "maxPods: expected an integer >= 1, got 0"),
        ({"fallback": {"labelKey": "a", "maxPods": True}}, "maxPods: expected an integer, got true"),
        ({"racks": [{"labelKey": "a"}] * 3}, "args.racks: expected `array` of length <= 2"),
        ({"racks": {"labelKey": "a"}}, "args.racks: expected a list, got a mapping"),
        ({"byTeam": {}, "by_team": {}}, "given twice"),
        ({"span": [1]}, "args.span: expected 2 items, got 1"),
        ({"mode": "pack"}, "args.mode: unknown value 'pack'; did you mean 'Pack'?"),
        ({"policy": "BestEfort"}, "unknown value 'BestEfort'; did you mean 'BestEffort'?"),
        ({"pollEvery": 10}, "args.pollEvery: expected a duration such as 10s or 1m30s, got 10"),
        ({"pollEvery": "1d"}, "expected a duration"),
        ({"pollEvery": "9" * 400 + "h"}, "is too long"),
        ({"kind": "Other"}, "args.kind: expected MineArgs, got 'Other'"),
        ({"apiVersion": "v1"}, "args.apiVersion: expected kubescheduler.config.k8s.io/v1, got 'v1'"),
    ],
)
def test_wrong_args_are_named(args, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        load(args)


def test_required_args_cannot_be_left_out():
    with pytest.raises(ConfigError, match="Mine is enabled and needs args: labelKey: required"):
        load(None, Rack)


def test_args_for_a_plugin_that_takes_none_are_refused():
    with pytest.raises(ConfigError, match="Mine takes no args"):
        load({"a": 1}, None)


def test_a_fault_in_the_args_type_names_the_plugin():
    @dataclass
    class Faulty:
        def __post_init__(self):
            raise KeyError("oops")

    with pytest.raises(ConfigError, match=r"the args type of Mine failed: KeyError\('oops'\)"):
        load({}, Faulty)
