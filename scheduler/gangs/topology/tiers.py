"""Volcano's HyperNodes as levels: at each tier, a node's domain is the highest one above it up to there."""

from collections.abc import Iterable, Mapping
from typing import Any

from scheduler.cache.bounded import Bounded
from scheduler.gangs.topology.objects import HyperNode
from scheduler.model.node import Node
from scheduler.model.selectors import Selector

_TIER = "HyperNode tier "  # No label's key has a space.


def tier_key(tier: int) -> str:
    return f"{_TIER}{tier}"


def is_tier(key: str) -> bool:
    return key.startswith(_TIER)


class Tiers:
    """Good until a HyperNode changes.

    What several HyperNodes select is put down to the lowest, and then the first by name. That can only make
    a domain smaller.
    """

    def __init__(self, hyper_nodes: Iterable[HyperNode]) -> None:
        ordered = sorted(hyper_nodes, key=_order)
        self.numbers = sorted({each.tier for each in ordered if not each.problem}, reverse=True)
        self.by_name = {each.tier_name: each.tier for each in reversed(ordered) if each.tier_name}
        self._of_nodes = _Selectors(ordered, of_nodes=True)
        self._of_hyper_nodes = _Selectors(ordered, of_nodes=False)
        problems = [(each.name, each.problem) for each in ordered if each.problem]
        problems += self._of_nodes.problems + self._of_hyper_nodes.problems
        self.problem = 'HyperNode "{}" is not valid: {}'.format(*min(problems)) if problems else ""
        self._above: dict[str, list[HyperNode]] = {}
        self._known: Bounded[str, tuple[Mapping[str, str], list[HyperNode]]] = Bounded(32_768)

    def domain(self, node: Node, key: str) -> str | None:
        tier = int(key.removeprefix(_TIER))
        return next((each.name for each in reversed(self._chain(node)) if each.tier <= tier), None)

    def _chain(self, node: Node) -> list[HyperNode]:
        known = self._known.get(node.name)
        if known is None or known[0] != node.labels:
            leaf = min(self._of_nodes.selecting(node.name, node.labels), key=_order, default=None)
            known = self._known.put(node.name, (node.labels, self._upwards_from(leaf) if leaf else []))
        return known[1]

    def _upwards_from(self, leaf: HyperNode) -> list[HyperNode]:
        """Tiers only rise, so a cycle ends."""
        if leaf.name not in self._above:
            chain = self._above[leaf.name] = [leaf]
            while True:
                parents = self._of_hyper_nodes.selecting(chain[-1].name, chain[-1].labels)
                if not (higher := [each for each in parents if each.tier > chain[-1].tier]):
                    break
                chain.append(min(higher, key=_order))
        return self._above[leaf.name]


def _order(hyper_node: HyperNode) -> tuple[int, str]:
    return hyper_node.tier, hyper_node.name


class _Selectors:
    """Indexed, since each of thousands of nodes is put to each of hundreds of HyperNodes."""

    def __init__(self, hyper_nodes: Iterable[HyperNode], *, of_nodes: bool) -> None:
        self.problems: list[tuple[str, str]] = []
        self._by_name: dict[str, list[HyperNode]] = {}
        self._by_label: dict[tuple[str, str] | None, list[tuple[Selector, HyperNode]]] = {}
        self._by_pattern: list[HyperNode] = []
        self._patterns: Any = None
        patterns = []
        for owner in hyper_nodes:
            for member in (each for each in owner.members if each.is_node == of_nodes):
                if member.labels is not None:
                    for anchor in member.labels.anchors() or (None,):
                        self._by_label.setdefault(anchor, []).append((member.labels, owner))
                elif member.pattern:
                    patterns.append((member.pattern, owner))
                else:
                    self._by_name.setdefault(member.name, []).append(owner)
        if patterns:
            self._compile(patterns)

    def _compile(self, patterns: list[tuple[str, HyperNode]]) -> None:
        import re2  # Most clusters have no HyperNode with a pattern.

        options = re2.Options()
        options.log_errors, options.never_capture = False, True
        compiled = re2.Set.SearchSet(options)
        for pattern, owner in patterns:
            try:
                compiled.Add(pattern)
                self._by_pattern.append(owner)
            except re2.error:
                self.problems.append((owner.name, "its regexMatch is no regular expression"))
        try:
            compiled.Compile()
            self._patterns = compiled
        except re2.error:
            largest = max(patterns, key=lambda each: len(each[0]))[1]
            self.problems.append((largest.name, "the patterns of all HyperNodes together are too large"))

    def selecting(self, name: str, labels: Mapping[str, str]) -> list[HyperNode]:
        found = list(self._by_name.get(name, ()))
        if self._patterns is not None:
            found += [self._by_pattern[number] for number in self._patterns.Match(name) or ()]
        for anchor in (None, *labels.items()) if self._by_label else ():
            found += [owner for selector, owner in self._by_label.get(anchor, ()) if selector.matches(labels)]
        return found
