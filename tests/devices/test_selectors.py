"""CEL selectors."""

import contextlib
import json
import math

import pytest

from scheduler.model.device_slices import RESOURCE_SLICES
from scheduler.plugins.devices.cel import library, values
from scheduler.plugins.devices.cel.meter import METER, Abort
from scheduler.plugins.devices.selectors import Selector, SelectorCache, names_read
from tests.devices import expressions, selector_grammar
from tests.devices.manifests import resource_slice
from tests.devices.offline import steps
from tests.parity.dice import Dice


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
        ("device.attributes['unclosed'", "compile error: Syntax error: unexpected end"),
        ("device.driver = 'a'", "compile error: Syntax error: unexpected '=' at character 15"),
        (r"'\q' == ''", "compile error: Syntax error: invalid literal"),
        ("9223372036854775808 > 0", "compile error: Syntax error: invalid literal"),
        ("true || devise.driver == ''", "compile error: undeclared reference to 'devise'"),
        ("true || 'a'.shout()", "compile error: undeclared reference to 'shout'"),
        ("true || 'a'.trim(1)", "compile error: found no matching overload for 'trim'"),
        ("[1].all(x, true) && x == 1", "compile error: undeclared reference to 'x'"),
        ("[1].all(1, true)", "compile error: a macro's variables must be simple names"),
        ("has(device)", "compile error: invalid argument to has() macro"),
        ("(" * 300 + "true" + ")" * 300, "compile error: the expression is nested more than 250 deep"),
        (" + ".join("1" * 300), "compile error: the expression is nested more than 250 deep"),
        ("true" + " " * 11_000, "compile error: the expression is longer than 10,240 characters"),
        ("device.attributes['x.io'].model == 'a'", "runtime error: no such key: model"),
        ("device.driver > 1", "runtime error: no such overload: >(string, int)"),
        ("device.?driver", "runtime error: the result is of type optional_type, not bool"),
        ("'a'.matches('(')", "runtime error: invalid regular expression"),
    ],
    ids=lambda text: text[:40],
)
def test_an_error_names_its_cause(expression, reason):
    assert verdict(expression).startswith(f"CEL {reason}")


@pytest.mark.parametrize("opening", ["(", "bool(", "cel.bind(x, 1, ", "[1].all(x, ", "!(", "dyn("])
def test_the_deepest_nesting_fits_the_stack(opening):
    assert verdict(opening * 248 + "true" + ")" * 248) is True


def test_an_operator_and_its_parenthesis_are_two_levels():
    assert verdict("true && (" * 125 + "true" + ")" * 125) is True
    assert "nested more than 250 deep" in verdict("true && (" * 126 + "true" + ")" * 126)


def test_damaged_selectors_give_a_value_or_an_error():
    dice, results = Dice(0), set()
    for _ in range(1000):
        first, second = selector_grammar.selector(dice), selector_grammar.selector(dice)
        cut = dice.randrange(len(first))
        result = verdict(first[:cut] + dice.choice([first[cut + 1 :], second[cut:]]))
        results.add(result if isinstance(result, bool) else result.partition(":")[0])
    assert results == {True, False, "CEL compile error", "CEL runtime error"}


def test_no_function_fails_on_extreme_arguments_except_with_a_cel_error():
    least, most = values.INT_RANGE[0], values.INT_RANGE[-1]
    texts = [
        "",
        "\0",
        "%.9999s%",
        "0x1p9999",
        "9" * 5000,
        "1e99999",
        "/",
        "a/../b",
        "99:59",
        "[",
        "\U0010ffff",
    ]
    scalars = [True, None, 0, -1, least, most, values.Uint(2**64 - 1), values.EmptySum(), b"\xff", *texts]
    scalars += [math.nan, math.inf, -0.0, values.Duration(least), values.FIRST_INSTANT, values.NONE]
    scalars += [library.function("quantity", False, 1)(text) for text in ("0e999", "-9e999", "1n")]
    scalars += [library.function("timestamp", False, 1)("9999-12-31T23:59:59+23:59")]
    pool = [*scalars, [], {}, *([each, each] for each in scalars), *({"a": each} for each in scalars)]
    dice, calls = Dice(0), 0
    for (_, _, arity), function in library._FUNCTIONS.items():
        for types in function.overloads:
            choices = [[each for each in pool if type(each) is wanted] for wanted in types]
            for _ in range(1 + 200 // len(function.overloads) if arity and all(choices) else 0):
                METER.steps, calls = 0, calls + 1
                with contextlib.suppress(ValueError, Abort):
                    result = function.call(*map(dice.choice, choices))
                    assert type(result) in (*values.TYPE_NAMES, values.EmptySum)
    assert calls > 10_000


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
        ("cel.bind(d, device, d.attributes['x.io'].a)", ("a",)),
        ("cel.bind(g, device.attributes['x.io'], g.a && 'b' in g && cel.bind(g, {'c': 1}, g.c))", ("a", "b")),
        ("cel.bind(g, device.attributes['x.io'], g.a || g.size() > 1)", None),
        ("device.attributes[device.attributes['x.io'].a].b", ("a", "b")),
        ("'x.io' in device.attributes", None),
        ("[device.attributes['x.io']].all(g, g.a)", None),
        ("r'\\' == device['attributes']['x.io'].a", ("a",)),
    ],
)
def test_what_a_selector_reads(expression, reads):
    assert Selector.of(expression).reads == reads


def test_very_much_text_is_not_analysed():
    selectors = [Selector.of(f"device.attributes['x.io'].a == {number}") for number in range(1000)]
    assert names_read(selectors[:10] * 100) == {"a"}
    assert names_read(selectors) is None


def doubled(first, step, last):
    return f"cel.bind(x, {first}, " + f"cel.bind(x, {step}, " * 60 + last + ")" * 61


@pytest.mark.parametrize(
    "slow",
    [
        f"lists.range(5000).all(n, isURL('/{'slow' * 200}'))",
        "lists.range(1000).all(a, lists.range(1000).all(b, true))",
        "lists.range(1000000000000).size() > 0",
        "lists.range(20000).distinct().size() > 0",
        "'%.999999999999f'.format([1.0]) != ''",
        r"'a'.matches('\\pL{300}')",
        r"'a'.matches('((\\p{^Greek}){20}(?i)){20}')",
        f"'a'.matches('{'.{0,1000}' * 9}')",
        doubled("'a'", "x + x", "x != ''"),
        doubled("'aa'", "x.replace('a', x)", "x != ''"),
        doubled("[1]", "[x, x]", "x == x"),
        doubled("[1]", "[x, x]", "x.flatten(99) != []"),
        doubled("[1]", "[x, x]", "'%s'.format([x]) != ''"),
    ],
    ids=lambda text: text[:30] + text[-90:].rstrip(")")[-30:],
)
def test_an_evaluation_that_takes_too_long_is_cut_short(slow):
    limit = steps()
    assert "takes more than 400,000 steps" in verdict(f"{slow} || true", limit)
    assert limit.budget.spent < 450_000
    assert verdict("isURL('/quick')") is True


def test_a_pattern_that_would_make_a_backtracking_engine_hang():
    assert verdict(f"'{'a' * 64}'.find('(a+)+b') == ''") is True
