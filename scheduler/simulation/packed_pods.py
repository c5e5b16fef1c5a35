"""The running pods of a large dump, kept mostly as JSON.

They are nearly all of a dump, and most simulations only hand them on to the cache. As dicts they take
several times the memory, and filling that memory takes longer than parsing them.
"""

from typing import Any, Literal

import msgspec
from msgspec import Raw

from scheduler.simulation.schemas import is_in_order

Part = Literal["spec", "status"]

_ASKED_OF_EVERY_POD = ("nodeName", "schedulerName", "priority", "schedulingGroup")
_encode = msgspec.json.Encoder().encode


class PackedPod(dict[str, Any]):
    """A stored, bound pod whose shape is checked. Its spec and status are `Raw`."""

    __slots__ = ("_of_spec",)

    def __init__(self, pod: dict[str, Any]) -> None:
        spec = pod["spec"]
        super().__init__(pod, spec=Raw(_encode(spec)), status=Raw(_encode(pod["status"])))
        self._of_spec = tuple(map(spec.get, _ASKED_OF_EVERY_POD))

    def field(self, part: Part, key: str) -> Any:
        if part == "spec" and key in _ASKED_OF_EVERY_POD:
            return self._of_spec[_ASKED_OF_EVERY_POD.index(key)]
        value = msgspec.json.decode(self[part], type=dict[str, Raw]).get(key)
        return None if value is None else msgspec.json.decode(value)

    def with_scheduler(self, name: str) -> dict[str, Any]:
        """Only to be encoded. Of a repeated key, decoders take the last."""
        return self | {"spec": Raw(b'%b,"schedulerName":%b}' % (bytes(self["spec"])[:-1], _encode(name)))}

    def unpacked(self) -> dict[str, Any]:
        """It shares the metadata."""
        return self | {part: msgspec.json.decode(self[part]) for part in ("spec", "status")}


def packed_if_running(item: Any) -> Any:
    """Either way it encodes to the same JSON."""
    is_pod = type(item) is dict and item.get("kind") == "Pod" and item.get("apiVersion") == "v1"
    if not (is_pod and "status" in item and is_in_order(item, "Pod")):
        return item
    metadata = item.get("metadata", {})
    is_stored = metadata.get("uid") and "creationTimestamp" in metadata
    return PackedPod(item) if is_stored and item.get("spec", {}).get("nodeName") else item
