"""CEL selectors."""

import json

import pytest

from scheduler.model.device_slices import RESOURCE_SLICES
from scheduler.plugins.devices.selectors import Selector, SelectorCache
from tests.devices import expressions
from tests.devices.manifests import resource_slice
from tests.devices.offline import steps


def verdict(expression, limit=None):
    (device,) = RESOURCE_SLICES.decode(json.dumps(resource_slice("a", [expressions.DEVICE])).encode()).devices
    return SelectorCache().result(Selector.of(expression), device.properties, limit or steps())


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


def test_iterations_are_charged():
    few, many = steps(), steps()
    assert verdict("lists.range(1000).exists(n, n == 1)", few) is True
    assert verdict("lists.range(1000).exists(n, n == 999)", many) is True
    assert many.budget.spent > few.budget.spent + 5000


@pytest.mark.parametrize(
    ("expression", "reads"),
    [
        ("device.driver == 'device.example.com' // device", ()),
        ("device.attributes['x.io'].b > 1 && has(device.capacity[device.driver].a)", ("a", "b")),
        ("device.attributes[?'x.io'].?a.hasValue() || device.attributes.x['b'].size() > 1", ("a", "b")),
        ("device.attributes['x.io'].size() > 1", None),
        ("device.attributes['x.io'].size // a call\n () > 1", None),
        ("device.attributes['x.io']['a' + 'b'] == 1", None),
        ("device.attributes['x.io'].exists(name, name == 'a')", None),
        ("cel.bind(d, device, d.attributes['x.io'].a)", None),
        ("r'\\' == device['attributes']['x.io'].a", None),
    ],
)
def test_what_a_selector_reads(expression, reads):
    assert Selector.of(expression).reads == reads


def test_an_evaluation_that_takes_too_long_is_cut_short():
    limit, slow = steps(), f"lists.range(5000).all(n, isURL('/{'slow' * 200}')) || true"
    assert "takes more than 400,000 steps" in verdict(slow, limit)
    assert limit.budget.spent < 410_000
    assert verdict("isURL('/quick')") is True


def test_a_pattern_that_would_make_a_backtracking_engine_hang():
    assert verdict(f"'{'a' * 64}'.find('(a+)+b') == ''") is True
