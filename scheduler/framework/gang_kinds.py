"""How a plugin says that the pods of some kind of workload are a gang."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from scheduler.model.resource import Resource
from scheduler.model.unstructured import Unstructured


@dataclass(frozen=True)
class Role:
    """Some of a workload's pods, which have one template."""

    name: str
    """Their value of the kind's `role_label`."""
    count: int
    """How many of them the gang needs. Any more are placed one by one."""
    template: Mapping[str, Any] | None = None
    """The pod template. Without it, no room is reserved for pods that do not exist yet."""
    _: KW_ONLY
    after_ready: Sequence[str] = ()
    """Earlier roles that must be running before the operator creates these pods."""
    after_complete: Sequence[str] = ()
    """Earlier roles that must have finished by then."""
    domain_key: str = ""
    """Private. Each pod of `after_ready` leads an equal part of these into its domain of this node label."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise TypeError(f"a role's name must be a string, not {self.name!r}")
        if not isinstance(self.count, int) or self.count < 0:
            raise ValueError(f'the role "{self.name}" needs a count of 0 or more, not {self.count!r}')
        if isinstance(self.after_ready, str) or isinstance(self.after_complete, str):
            raise TypeError("after_ready and after_complete take lists of role names")


@dataclass(frozen=True)
class GangKind:
    """A kind of workload, each object of which is one gang."""

    resource: Resource[Unstructured]
    _: KW_ONLY
    name_label: str
    """The label in which a pod has the name of its workload."""
    roles: Callable[[Unstructured], Iterable[Role]]
    role_label: str = ""
    """Without it, the roles' counts are only added up."""
    selector: Mapping[str, str] = field(default_factory=dict)
    """Further labels that a member has, where several kinds share `name_label`."""

    def __post_init__(self) -> None:
        if not isinstance(self.resource, Resource):
            raise TypeError("a GangKind's first argument must come from resource(...)")


class GangKinds:
    """Those that plugins have declared. A plugin may be set up before Coscheduling or after it."""

    def __init__(self) -> None:
        self._declared: list[GangKind] = []
        self._listener: Callable[[GangKind], None] | None = None

    def declare(self, kind: GangKind) -> None:
        self._declared.append(kind)
        if self._listener:
            self._listener(kind)

    def follow(self, listener: Callable[[GangKind], None]) -> None:
        self._listener = listener
        for kind in self._declared:
            listener(kind)
