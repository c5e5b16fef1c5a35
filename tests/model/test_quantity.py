from fractions import Fraction
from math import ceil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity

from scheduler.model.quantity import INT64_MAX, parse_amounts, parse_nanos


@pytest.mark.parametrize(
    ("resource", "text", "expected"),
    [
        ("cpu", "2", 2000),
        ("cpu", "0.1", 100),
        ("cpu", ".5", 500),
        ("cpu", "5.", 5000),
        ("cpu", "1n", 1),
        ("cpu", "1001u", 2),
        ("cpu", "1e-3", 1),
        ("cpu", "1e-999999999", 1),
        ("cpu", "0e999999999", 0),
        ("cpu", 0.25, 250),
        ("memory", "1.5Gi", 3 * 2**29),
        ("memory", "+1k", 1000),
        ("memory", "1E", 10**18),
        ("memory", "1E3", 1000),
        ("memory", "1Ei", 2**60),
        ("memory", "1500m", 2),
        ("memory", "9007199254740993", 2**53 + 1),
        ("memory", "100E", 10**20),
    ],
)
def test_amounts_are_exact_and_round_up(resource, text, expected):
    assert parse_amounts({resource: text}) == {resource: expected}


def test_an_enormous_exponent_is_merely_huge():
    assert parse_amounts({"memory": "1e999999999"})["memory"] > INT64_MAX


@pytest.mark.parametrize(
    "text", ["", "Gi", "1K", "1gi", "1 Gi", "1e", "1e1.5", "1.2.3", "0x10", "nan", "\u0661"]
)
def test_what_is_no_quantity_is_named_in_the_error(text):
    with pytest.raises(ValueError, match="is not a quantity") as error:
        parse_nanos(text)
    assert repr(text) in str(error.value)


@given(
    st.from_regex(r"[0-9]{1,5}(\.[0-9]{1,4})?", fullmatch=True),
    st.sampled_from(["", "u", "m", "k", "M", "G", "T", "Ki", "Mi", "Gi", "Ti", "e2", "e-7"]),
)
@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
def test_it_agrees_with_the_official_client(number, suffix):
    assert parse_nanos(number + suffix) == ceil(Fraction(parse_quantity(number + suffix)) * 10**9)
