"""A node, as far as scheduling is concerned."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw, field

from scheduler.model import wire
from scheduler.model.quantity import parse_amounts
from scheduler.model.resource import Json, Object, Resource
from scheduler.model.taints import Taint, decode_taints
from scheduler.model.wire import ABSENT, Metadata, Quantities, Wire, intern, shared


class Node(Object, kw_only=True):
    """A node. It is shared and must not be changed."""

    annotations: dict[str, str] = {}
    allocatable: dict[str, int] = {}
    """Millicores for `cpu`, else whole units, such as bytes."""
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False
    conditions: dict[str, str] = {}
    """Status by type, such as `{"Ready": "True"}`."""

    # The fields below serve the built-in plugins and are not part of the public API.
    images: dict[str, int] = {}
    declared_features: frozenset[str] = frozenset()
    json: bytes = b""

    @property
    def raw(self) -> dict[str, Any]:
        """The fields that `Handle.keep` asked for, as the API server sent them."""
        return wire.as_dict(self.json)


class _Spec(Wire):
    unschedulable: bool = False
    taints: Raw = ABSENT


class _Condition(Wire):
    type: str
    status: str = ""


class _Image(Wire):
    names: list[str] | None = None
    size_bytes: int = 0


class _Status(Wire):
    allocatable: Raw = ABSENT
    conditions: list[_Condition] | None = None
    images: Raw = ABSENT
    declared_features: Raw = ABSENT


class _Node(Wire):
    metadata: Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


def _image_sizes(images: list[_Image]) -> dict[str, int]:
    return {intern(name): image.size_bytes for image in images for name in image.names or ()}


_decode = msgspec.json.Decoder(_Node).decode
_decode_allocatable: Callable[[Raw], dict[str, int]] = shared(Quantities, parse_amounts, {})
_decode_images: Callable[[Raw], dict[str, int]] = shared(list[_Image], _image_sizes, {})
_decode_features: Callable[[Raw], frozenset[str]] = shared(list[str], frozenset, frozenset())


def decode_node(json: Json) -> Node:
    node = _decode(json)
    return Node(
        **node.metadata.identity(),
        annotations=wire.decode_annotations(node.metadata.annotations),
        allocatable=_decode_allocatable(node.status.allocatable),
        taints=decode_taints(node.spec.taints),
        unschedulable=node.spec.unschedulable,
        conditions={intern(each.type): intern(each.status) for each in node.status.conditions or ()},
        images=_decode_images(node.status.images),
        declared_features=_decode_features(node.status.declared_features),
    )


NODES = Resource("v1", "Node", "nodes", decode_node)
