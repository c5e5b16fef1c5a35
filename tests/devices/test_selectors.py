"""CEL selectors."""

import itertools
import json
import math

import pytest

from scheduler.model.device_slices import RESOURCE_SLICES
from scheduler.plugins.devices import cel
from scheduler.plugins.devices.selectors import selector
from tests.devices import expressions
from tests.devices.manifests import resource_slice


def verdict(expression):
    (device,) = RESOURCE_SLICES.decode(json.dumps(resource_slice("a", [expressions.DEVICE])).encode()).devices
    return selector(expression).verdict(device.properties, math.inf)


@pytest.mark.parametrize(
    "expression", expressions.TRUE + expressions.TRUE_BUT_NOT_ADMITTED + expressions.FALSE
)
def test_value(expression):
    assert verdict(expression) is (expression not in expressions.FALSE)


@pytest.mark.parametrize("expression", expressions.FAILING)
def test_an_error_is_not_taken_for_a_value(expression):
    assert verdict(expression).startswith("CEL runtime error: ")


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("format.dns1123Label().validate('a').hasValue()", "compile error: undeclared reference to 'format'"),
        ("optional.unwrap([optional.of(1)]) == [1]", "compile error: undeclared reference to 'optional'"),
        ("string(ip('::1')) == '::1'", "compile error: found no matching overload for 'string'"),
        ("cel.bind(all, device.attributes, has(all['x.io'].a))", "runtime error: no such key: x.io"),
        ("device.attributes['unclosed'", "compile error: Syntax error"),
        ("{'a': 1}.transformMap(k, v, v).size() == 1", "runtime error: No overload found"),
        ("lists.range(101).all(a, lists.range(101).all(b, true))", "runtime error: Iteration budget"),
        ("device.?driver", "runtime error: "),
    ],
)
def test_what_the_runtime_lacks_is_an_error(expression, reason):
    assert verdict(expression).startswith(f"CEL {reason}")


def test_an_evaluation_that_takes_too_long_is_cut_short(monkeypatch):
    clock = itertools.count(step=0.01)
    monkeypatch.setattr(cel, "thread_time", clock.__next__)
    assert "takes more than 0.5 s" in verdict("lists.range(5000).all(n, isURL('/slow')) || true")
    assert next(clock) < 1
    assert verdict("isURL('/quick')") is True


def test_a_pattern_that_would_make_a_backtracking_engine_hang():
    assert verdict(f"'{'a' * 64}'.find('(a+)+b') == ''") is True
