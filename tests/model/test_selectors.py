import msgspec
import pytest

from scheduler.model.selectors import LabelSelector, Requirement, WireNodeSelector, to_selector
from scheduler.model.taints import Taint, Toleration, untolerated
from scheduler.model.wire import only_fields
from tests.parity.dice import POD_LABELS, Dice


def selector(wire):
    return to_selector(msgspec.convert(wire, LabelSelector | None))


def node_selector(*terms):
    return msgspec.convert({"nodeSelectorTerms": list(terms)}, WireNodeSelector).to_selector()


def named(name, operator="In"):
    return {"key": "metadata.name", "operator": operator, "values": [name]}


@pytest.mark.parametrize(
    ("operator", "values", "admitted"),
    [
        ("In", ("", "5"), {"", "5"}),
        ("NotIn", ("", "5"), {None, "010", "2.5", "9" * 20}),
        ("Exists", (), {"", "5", "010", "2.5", "9" * 20}),
        ("DoesNotExist", (), {None}),
        ("Gt", ("5",), {"010"}),
        ("Lt", ("10",), {"5"}),
    ],
)
def test_operators(operator, values, admitted):
    requirement = Requirement("key", operator, values)
    assert set(filter(requirement.admits, [None, "", "5", "010", "2.5", "9" * 20])) == admitted


def test_a_null_selector_matches_nothing_and_an_empty_one_everything():
    for labels in ({}, {"app": "web"}, {"": ""}):
        assert not selector(None).matches(labels)
        assert selector({}).matches(labels)


def test_a_label_selector_has_no_comparisons():
    with pytest.raises(ValueError, match="'Gt' is not a label selector operator"):
        selector({"matchExpressions": [{"key": "gen", "operator": "Gt", "values": ["1"]}]})


def test_every_match_carries_exactly_one_anchor():
    dice, anchored = Dice(0), 0
    for _ in range(2000):
        both = selector(dice.selector(POD_LABELS)) & selector(dice.selector(POD_LABELS))
        labels = dice.labels(POD_LABELS)
        if both.matches(labels) and both.anchors() is not None:
            assert sum(anchor in labels.items() for anchor in both.anchors()) == 1
            anchored += 1
    assert anchored > 50


@pytest.mark.parametrize(
    "term",
    [
        {},
        {"matchExpressions": [{"key": "gen", "operator": "NotIn", "values": []}]},
        {"matchExpressions": [{"key": "gen", "operator": "NotIn", "values": ["not a label"]}]},
        {"matchExpressions": [{"key": "gen", "operator": "Exists", "values": ["2"]}]},
        {"matchExpressions": [{"key": "gen", "operator": "Gt", "values": ["1.5"]}]},
        {"matchExpressions": [{"key": "gen", "operator": "Near", "values": ["2"]}]},
        {"matchFields": [{"key": "spec.other", "operator": "NotIn", "values": ["x"]}]},
    ],
)
def test_an_empty_or_unparsable_term_matches_nothing_and_spoils_no_other(term):
    assert not node_selector(term).matches("n", {"gen": "2"})
    assert node_selector(term, {"matchFields": [named("n")]}).matches("n", {"gen": "2"})


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ([[named("a")], [named("b")]], {"a", "b"}),
        ([[named("a"), named("b")]], set()),
        ([[named("a")], [named("b", "NotIn")]], None),
        ([], None),
    ],
)
def test_narrowing_needs_a_name_in_every_term(terms, names):
    assert node_selector(*({"matchFields": fields} for fields in terms)).named_nodes() == names


@pytest.mark.parametrize(
    ("toleration", "tolerates"),
    [
        (Toleration(operator="Exists"), True),
        (Toleration("level", value="5"), True),
        (Toleration("level", "", "5", "NoSchedule"), True),
        (Toleration("level", value="6"), False),
        (Toleration("level", "Exists", effect="NoExecute"), False),
        (Toleration("other", "Exists"), False),
        (Toleration("level", "Gt", "4"), True),
        (Toleration("level", "Gt", "04"), False),
        (Toleration("level", "Lt", "5"), False),
        (Toleration("level", "Unheard", "5"), False),
    ],
)
def test_tolerations(toleration, tolerates):
    assert toleration.tolerates(Taint("level", "5", "NoSchedule")) is tolerates


def test_only_the_fields_asked_for_are_kept():
    json = b'{"spec": {"a": {"b": 1, "c": 2}, "d": 3}, "status": {"e": 4}}'
    kept = only_fields(json, frozenset(("spec.a.b", "spec.d.deeper", "spec.absent", "status")))
    assert msgspec.json.decode(kept) == {"spec": {"a": {"b": 1}}, "status": {"e": 4}}


def test_a_taint_of_an_unknown_effect_keeps_pods_out():
    novel, soft = Taint("a", effect="NoNewFangledPods"), Taint("b", effect="PreferNoSchedule")
    assert untolerated((novel, soft), ()) == [novel]
    assert untolerated((novel, soft), (), soft=True) == [soft]
    assert untolerated((novel,), (Toleration("a", "Exists"),)) == []
