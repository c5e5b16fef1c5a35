"""The running pods of a large dump, kept mostly as JSON.

They are nearly all of a dump, and most simulations only hand them on to the cache. As dicts they take
several times the memory, and filling that memory takes longer than parsing them.
"""

from typing import Any

import msgspec

from scheduler.simulation.schemas import is_in_order

_PARTS = ("spec", "status")
_encode = msgspec.json.Encoder().encode


class PackedPod(dict[str, Any]):
    """A stored, bound pod whose shape is checked. The lists and mappings in its spec and status are `Raw`."""

    def unpacked(self) -> dict[str, Any]:
        """It shares the metadata."""
        return self | {part: msgspec.json.decode(_encode(self[part])) for part in _PARTS}


def packed_if_running(item: Any) -> Any:
    """Either way it encodes to the same JSON."""
    match item:
        case {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"uid": uid, "creationTimestamp": _},
            "spec": {"nodeName": node_name},
            "status": _,
        } if uid and node_name and is_in_order(item, "Pod"):
            for fields in (item["spec"], item["status"]):
                for key, value in fields.items():
                    if type(value) is list or type(value) is dict:
                        fields[key] = msgspec.Raw(_encode(value))
            return PackedPod(item)
    return item
