"""Where a gang's placed members are."""

from collections import Counter
from collections.abc import Collection

from scheduler.framework import Node, Pod
from scheduler.gangs.topology.levels import Domain, Scope, Topology
from scheduler.gangs.topology.network import Network

_Path = tuple[str, ...]


class Homes:
    """Counts the members of each scope by domain, at each of its levels. Good until a node changes."""

    def __init__(self, topology: Topology, network: Network) -> None:
        self.topology = topology
        self._network = network
        self._counts: dict[tuple[Scope, int], Counter[_Path]] = {}

    def count(self, pod: Pod, node: Node | None, sign: int) -> None:
        for scope in self.topology.scopes_of(pod) if node else ():
            assert node is not None
            path = self._network.path(node, scope.levels.keys)
            for depth in range(1, len(path) + 1):
                if (counts := self._counts.get((scope, depth))) is None:
                    counts = self._counts[scope, depth] = Counter()
                if total := counts.pop(path[:depth], 0) + sign:
                    counts[path[:depth]] = total

    def paths(self, scope: Scope, depth: int) -> Collection[_Path]:
        return self._counts.get((scope, depth), ())

    def home(self, scope: Scope, depth: int) -> Domain | None:
        """The domain at this depth that has most of the members, within their required one."""
        counts = self._counts.get((scope, depth)) or Counter()
        outer = self.required(scope) if depth > scope.levels.depth else None
        paths = [path for path in counts if outer is None or path[: len(outer.values)] == outer.values]
        best = min(paths, key=lambda path: (-counts[path], path), default=None)
        return None if best is None else Domain(scope.levels.keys[:depth], best)

    def required(self, scope: Scope) -> Domain | None:
        """Where further members must go, if that is settled."""
        return self.home(scope, scope.levels.depth) if scope.levels.depth else None
