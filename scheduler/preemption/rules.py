"""Victim rules: what no preemption may do, whichever plugin proposes it.

A rule judges the whole set of victims, because each victim alone may be harmless where all together are not.
A gang may be able to spare one member but not two, and a namespace may have borrowed one GPU but not three.
"""

from collections.abc import Callable, Collection, Iterable, Sequence, Set
from dataclasses import dataclass
from functools import cached_property

from scheduler.framework import Hint, Pod


@dataclass(frozen=True, eq=False)
class VictimUnit:
    """Pods that go together or not at all: a single pod, or a whole gang."""

    pods: tuple[Pod, ...]
    is_gang: bool = False

    @cached_property
    def priority(self) -> int:
        return max(pod.priority for pod in self.pods)


class Check:
    """One rule, as it applies to one preemptor in one search. It may remember what it works out."""

    def protects(self, victim: Pod) -> bool:
        """Whether this pod must stay, whoever else goes."""
        return False

    def gang_of(self, victim: Pod) -> VictimUnit | None:
        """The gang that evicting this pod might break. It gives the same object for every member."""
        return None

    def broken_by(self, victims: Iterable[Pod]) -> Collection[VictimUnit]:
        """The gangs that these evictions would leave unable to run."""
        return ()

    def allows(self, victims: Sequence[VictimUnit], short: Set[str]) -> bool:
        """`short` are the resources that the preemptor lacks.

        If a rule refuses some victims, it must refuse every larger set too.
        """
        return True

    def kind_of(self, victim: Pod) -> object:
        """Pods of one kind, namespace and size are interchangeable to this rule."""
        return None


@dataclass(frozen=True)
class VictimRule:
    name: str
    """It stands among the plugins that a refused preemptor waits for, so it must not be a class's name."""
    check_for: Callable[[Pod], Check | None]
    """None where the rule has nothing to say about a preemptor."""
    hints: Sequence[Hint] = ()
    """The changes that could lift the rule's objection. A rule with none must judge each victim by itself."""
    profile: str | None = None
    """None binds every profile."""


class Protection(Check):
    def __init__(self, protects: Callable[[Pod], bool]) -> None:
        self._protects = protects

    def protects(self, victim: Pod) -> bool:
        return self._protects(victim)


def protecting(name: str, protects: Callable[[Pod], bool], profile: str | None = None) -> VictimRule:
    """The rule that some pods are never victims."""
    check = Protection(protects)
    return VictimRule(name, lambda preemptor: check, profile=profile)
