"""What berth must know of one kind of workload."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import msgspec

from scheduler.framework import GangKind, Pod, Role, Unstructured
from scheduler.model.pod import Membership
from scheduler.model.resource import Resource

Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
Template = dict[str, Any]


class PodSet(NamedTuple):
    """A `Role` as it is kept."""

    role: str
    size: int
    pod: Pod | None = None
    """What its template would make. Known only if some of the workload's pods are created late."""
    after_ready: frozenset[str] = frozenset()
    after_complete: frozenset[str] = frozenset()
    domain_key: str = ""

    @property
    def is_late(self) -> bool:
        return bool(self.after_ready or self.after_complete)


def own_annotations(workload: Unstructured) -> Mapping[str, str]:
    annotations: Mapping[str, str] = workload.raw["metadata"].get("annotations") or {}
    return annotations


@dataclass(frozen=True)
class Entry:
    kind: str
    label: str
    """Every member has it, as a label or an annotation."""
    membership: Callable[[Pod], Membership | None]
    resources: Sequence[Resource[Any]] = ()
    """The versions in which the workload may be served. None if its pods have no owner."""
    roles: Callable[[Unstructured], Iterable[Role]] = lambda workload: ()
    annotations: Callable[[Unstructured], Mapping[str, str]] = own_annotations
    sized_by_pod: Callable[[Pod, Sequence[PodSet]], Sequence[PodSet]] | None = None
    """Where each member tells the gang's size. It is given the owner's pod sets, if there is an owner."""
    is_always_gang: bool = False


def entry_of(declared: GangKind) -> Entry:
    kind, selector = declared.resource.kind, dict(declared.selector).items()

    def membership(pod: Pod) -> Membership | None:
        name = pod.labels.get(declared.name_label)
        if not name or not selector <= pod.labels.items():
            return None
        return Membership(kind, name, pod.labels.get(declared.role_label, ""))

    resources = (declared.resource,)
    return Entry(kind, declared.name_label, membership, resources, declared.roles, is_always_gang=True)


def size_in(pod: Pod, annotation: str) -> int:
    """Raises `ValueError`."""
    text = pod.annotations.get(annotation, "")
    if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text) > 0):
        raise ValueError(f"its pods need the annotation {annotation}, with a whole number above 0")
    return int(text)
