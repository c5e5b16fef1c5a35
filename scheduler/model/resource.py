"""What every API object has, and how a kind of object is addressed and decoded."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import msgspec

Json = bytes | msgspec.Raw


class Object(msgspec.Struct, kw_only=True, gc=False):
    """An API object. It is shared and never changed: an update replaces it whole."""

    name: str
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] = {}

    @property
    def key(self) -> str:
        """`namespace/name`, or the name alone for a cluster-scoped object."""
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


T = TypeVar("T", bound=Object)
T_co = TypeVar("T_co", bound=Object, covariant=True)


@dataclass(frozen=True)
class Resource(Generic[T_co]):
    """A kind of object. `decode` raises `ValueError` for JSON that it cannot read."""

    api_version: str
    kind: str
    plural: str
    decode: Callable[[Json], T_co] = field(compare=False, repr=False)

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def __str__(self) -> str:
        """The name that kubectl and RBAC messages use, such as `replicasets.apps`."""
        return f"{self.plural}.{self.group}" if self.group else self.plural
