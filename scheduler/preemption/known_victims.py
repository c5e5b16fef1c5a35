"""What one kind of preemptor must evict from each node. Replicas ask again, and few nodes change between."""

from scheduler.cache.nodes import Nodes
from scheduler.model.victims import Victims


class KnownVictims:
    def __init__(self) -> None:
        self._by_row: dict[int, tuple[int, Victims | None]] = {}

    def on(self, nodes: Nodes) -> list[Victims | None]:
        """None where they are unknown, or the node, its pods or its reservations have changed since."""
        entries = map(self._by_row.get, nodes.indices.tolist())
        return [
            entry[1] if entry and entry[0] == version else None
            for entry, version in zip(entries, nodes.versions().tolist(), strict=True)
        ]

    def keep(self, nodes: Nodes, victims: list[Victims | None]) -> None:
        entries = zip(nodes.versions().tolist(), victims, strict=True)
        self._by_row.update(zip(nodes.indices.tolist(), entries, strict=True))
