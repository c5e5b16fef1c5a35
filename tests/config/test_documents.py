import json
import re

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from scheduler.config.documents import DocumentError, Limits, read_documents, read_file

LIMITS = Limits(size=100_000, depth=10, aliased=1000)


def read(text, limits=LIMITS):
    data = text if isinstance(text, bytes) else text.encode()
    return [document.value for document in read_documents(data, "f", limits)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("text", ["---\n# none\n---\na:\n- é\n---\n", '{\n\t"a": ["é"]\n}\n'])
def test_a_file_reads_the_same_however_it_was_saved(encoding, newline, text):
    assert read(text.replace("\n", newline).encode(encoding)) == [{"a": ["é"]}]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("yes", True), ("Off", False), ("~", None), ("", None), ("'true'", "true"), ("!!str 1", "1")],
        *[("0x10", 16), ("010", 8), ("0o10", 8), ("-1_000", -1000), ("1e3", 1000.0), (".5", 0.5), ("0", 0)],
        *[("12:30", "12:30"), ("2024-01-02", "2024-01-02"), ("100m", "100m"), ("1.2.3", "1.2.3"), ("=", "=")],
        ("9" * 5000, "9" * 5000),
    ],
    ids=lambda value: str(value)[:12],
)
def test_scalars_are_typed_as_kubernetes_types_them(text, value):
    (document,) = read(f"1: {text}")
    assert document == {"1": value}
    assert type(document["1"]) is type(value)


def test_own_keys_beat_merged_ones_and_the_first_merged_beats_the_second():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 0, <<: [*a, *b]}"
    assert read(text)[0]["c"] == {"x": 0, "y": 1, "z": 2}


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))
NESTED_ALIASES = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(20))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1\n "b": 2}', "f:2:5: invalid YAML: did not find expected ',' or '}'"),
        ("é:\n\tb: 1", "on line 2); indent with spaces, not tabs"),
        ("a: 1\nb: \x1b[0m", r"f:2:4: the character '\x1b' is not allowed"),
        (b"a: 1\nb: \xe9\n", "f:2:4: not valid UTF-8"),
        ("a:\u00a01\nb: 2", "there is a no-break space (U+00A0) nearby"),
        ("a: *b", "f:1:4: the alias 'b' has no complete anchor"),
        ("a: &a [*a]", "f:1:8: the alias 'a' has no complete anchor"),
        ("a: !secret b", "f:1:4: unknown tag '!secret'"),
        ("a: {{ .Values.a }}", "f:1:5: a key must be a string, not a mapping"),
        ("<<: 1", "f:1:1: << merges mappings, not 1"),
        ("#" * 100_001, "f: larger than the limit of 100,000 bytes"),
        ("[" * 11 + "]" * 11, "f:1:11: nested deeper than the limit of 10 levels"),
        ("[" * 100_000, "nested deeper than the limit of 10 levels"),
        (NESTED_ALIASES, "f:10:10: nested deeper than the limit of 10 levels"),
        (LAUGHS, "aliases expand past the limit of 1,000 characters"),
        (f"a: &a {'x' * 600}\nb: [*a, *a]", "f:2:9: aliases expand past the limit"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_broken_or_oversized_file_gets_its_place_and_cause(text, message):
    with pytest.raises(DocumentError, match=re.escape(message)):
        read(text)


@pytest.mark.parametrize(
    ("text", "place"), [("a: 1\n---\nc: 1.10\nc: 2", "f:4:1"), ('{"a": 1}\n{"c": 1.10, "c": 2}', "f")]
)
def test_a_repeated_key_has_its_last_value_and_is_reported(text, place):
    first, second = read_documents(text.encode(), "f", LIMITS)
    assert (second.value, second.spelling(second.value, "c")) == ({"c": 2}, "2")
    assert (first.repeats, second.repeats) == ([], [f"{place}: duplicate key 'c'"])


def test_a_file_at_the_limits_is_read():
    assert read("[" * 10 + "]" * 10) == read("# YAML\n" + "[" * 10 + "]" * 10) != []
    assert read("#" * 100_000) == []


def test_a_huge_file_is_refused_without_being_read(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(2**40)
    with pytest.raises(DocumentError, match="larger than the limit"):
        read_file(tmp_path / "huge", LIMITS)


@pytest.mark.parametrize(
    ("path", "place"),
    [((), "4:1"), (("b",), "5:1"), (("b", 1), "7:3"), (("b", 1, "d"), "8:3"), (("b", 1, "absent", 0), "7:3")],
)
def test_a_field_is_placed_at_its_key_or_else_at_its_closest_ancestor(path, place):
    text = b"---\nb: 1\n---\na: {b: [1]}\nb:\n- [x, y]\n- c: 1\n  d: 2\n"
    assert read_documents(text, "f", LIMITS)[1].place(path) == f"f:{place}"


WORDS = st.text("abé :#-\n\"'", max_size=5)
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@given(DATA)
@settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=[HealthCheck.too_slow])
def test_what_other_libraries_write_is_read_back(value):
    roomy = Limits(size=100_000, depth=100, aliased=1000)
    assert read(yaml.safe_dump([value]), roomy) == read(json.dumps([value]), roomy) == [[value]]
