"""Label selectors and node selectors."""

import re
from collections.abc import Iterable, Mapping

from scheduler.model.quantity import INT64_MAX
from scheduler.model.wire import Value, Wire

LABEL_KEY = re.compile(
    r"([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII
)
_INTEGER = re.compile(r"[+-]?[0-9]+")
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?", re.ASCII)


def parse_int64(text: str | None) -> int | None:
    if text is None or not _INTEGER.fullmatch(text):
        return None
    number = int(text)
    return number if -INT64_MAX - 1 <= number <= INT64_MAX else None


class Requirement(Value, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] | None = None

    def admits(self, value: str | None) -> bool:
        """Whether a label's value, None for a missing label, meets this requirement."""
        values = self.values or ()
        match self.operator:
            case "In":
                return value in values
            case "NotIn":
                return value not in values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        number, bound = parse_int64(value), parse_int64(values[0] if values else None)
        if number is None or bound is None:
            return False
        return number > bound if self.operator == "Gt" else self.operator == "Lt" and number < bound

    @property
    def is_valid(self) -> bool:
        values = self.values or ()
        if not all(_LABEL_VALUE.fullmatch(value) for value in values):
            return False
        if self.operator in ("Gt", "Lt"):
            return len(values) == 1 and parse_int64(values[0]) is not None
        return self.operator in (("In", "NotIn") if values else ("Exists", "DoesNotExist"))


class Selector(Value, frozen=True):
    """Requirements that must all hold. With none, it matches everything."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, labels: Mapping[str, str]) -> "Selector":
        return cls(tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items())))

    @classmethod
    def all_of(cls, selectors: Iterable["Selector"]) -> "Selector":
        return cls(tuple(dict.fromkeys(each for selector in selectors for each in selector.requirements)))

    def matches(self, labels: Mapping[str, str]) -> bool:
        for requirement in self.requirements:  # noqa: SIM110 (twice as fast as `all`)
            if not requirement.admits(labels.get(requirement.key)):
                return False
        return True

    def __and__(self, other: "Selector") -> "Selector":
        return Selector(tuple(dict.fromkeys(self.requirements + other.requirements)))

    def anchors(self) -> tuple[tuple[str, str], ...] | None:
        """Labels of which every match carries one, for looking matches up in an index."""
        for requirement in self.requirements:
            if requirement.operator == "In":
                return tuple((requirement.key, value) for value in dict.fromkeys(requirement.values or ()))
        return None


EVERYTHING = Selector()
NOTHING = Selector((Requirement("", "In", ()),))


class LabelSelector(Wire):
    match_labels: dict[str, str] | None = None
    match_expressions: tuple[Requirement, ...] | None = None


def to_selector(wire: LabelSelector | None) -> Selector:
    """A null selector matches nothing, an empty one everything."""
    if wire is None:
        return NOTHING
    expressions = wire.match_expressions or ()
    for requirement in expressions:
        if requirement.operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
            raise ValueError(f"{requirement.operator!r} is not a label selector operator")
    return Selector.of(wire.match_labels or {}) & Selector(expressions)


class NodeSelectorTerm(Value, frozen=True):
    """One term of a node selector: requirements on labels, and on the node's name."""

    labels: Selector = EVERYTHING
    name: tuple[Requirement, ...] = ()

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return all(requirement.admits(name) for requirement in self.name) and self.labels.matches(labels)


class NodeSelector(Value, frozen=True):
    """Terms of which one must hold."""

    terms: tuple[NodeSelectorTerm, ...]

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return any(term.matches(name, labels) for term in self.terms)

    def named_nodes(self) -> frozenset[str] | None:
        """The only nodes that can match, if every term names some."""
        names: set[str] = set()
        for term in self.terms:
            listed = [set(rule.values or ()) for rule in term.name if rule.operator == "In"]
            if not listed:
                return None
            names |= set.intersection(*listed)
        return frozenset(names) if self.terms else None


class WireNodeSelectorTerm(Wire):
    match_expressions: tuple[Requirement, ...] | None = None
    match_fields: tuple[Requirement, ...] | None = None

    def to_term(self) -> NodeSelectorTerm:
        """An empty or unparsable term matches nothing."""
        expressions, fields = self.match_expressions or (), self.match_fields or ()
        sound = (
            (expressions or fields)
            and all(rule.is_valid for rule in expressions)
            and all(rule.key == "metadata.name" and rule.operator in ("In", "NotIn") for rule in fields)
        )
        return NodeSelectorTerm(Selector(expressions) if sound else NOTHING, fields)


class WireNodeSelector(Wire):
    node_selector_terms: list[WireNodeSelectorTerm] | None = None

    def to_selector(self) -> NodeSelector:
        return NodeSelector(tuple(term.to_term() for term in self.node_selector_terms or ()))


def changed_keys(old: Mapping[str, str], new: Mapping[str, str], keys: Iterable[str]) -> bool:
    return any(old.get(key) != new.get(key) for key in keys)
