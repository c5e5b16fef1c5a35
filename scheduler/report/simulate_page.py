"""The page of `berth simulate --report`: a map of the nodes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from scheduler.cache.cache import Cache
from scheduler.cache.reservation import demand
from scheduler.model.node import Node
from scheduler.report import page, simulate_figures
from scheduler.report.figures import natural_order, notes_of
from scheduler.simulation.simulation import Result, differences
from scheduler.simulation.summary import ZONE, Usage


@dataclass(frozen=True)
class Bar:
    resource: str
    usage: Usage
    placed: int
    """The part of what is requested that the simulation placed."""

    def percent(self, amount: int) -> float:
        return round(min(100, 100 * amount / max(1, self.usage.allocatable)), 1)


@dataclass(frozen=True)
class Tile:
    node: str
    bars: list[Bar]
    pods: list[tuple[str, str, list[int]]]
    """Each pod's name, what became of it, and its requests for the bars' resources."""
    placed: int
    evicted: int


@dataclass(frozen=True)
class NodeMap:
    zones: dict[str, list[Tile]]
    totals: list[Bar]


def simulate_page(labels: Sequence[str], results: Sequence[Result], caches: Sequence[Cache]) -> bytes:
    maps = [_map(result, cache) for result, cache in zip(results, caches, strict=True)]
    data = [
        [
            {"name": tile.node, "resources": [bar.resource for bar in tile.bars], "pods": tile.pods}
            for tiles in each.zones.values()
            for tile in tiles
        ]
        for each in maps
    ]
    return page.render(
        "simulate.html",
        page.own_scripts("simulate.js"),
        data,
        figures=simulate_figures,
        labels=labels,
        results=results,
        maps=maps,
        differences=differences(*results) if len(results) > 1 else [],
        notes=notes_of(labels, [result.notes for result in results]),
    )


def _map(result: Result, cache: Cache) -> NodeMap:
    placed = {f"{each.namespace}/{each.name}" for each in result.placements if each.node}
    victims: dict[str, list[tuple[str, str, list[int]]]] = {}
    for each in result.victims:
        victim = f"{each.namespace}/{each.name}", f"evicted for {each.preemptor}", list[int]()
        victims.setdefault(each.node, []).append(victim)
    resources = simulate_figures.main_resources(result.summary)
    totals = Counter[str]()

    def tile(node: Node) -> Tile:
        info = cache.table.infos[node.name]
        pods = sorted(info.pods.values(), key=lambda pod: (pod.key not in placed, natural_order(pod.key)))
        new = [pod for pod in pods if pod.key in placed]
        added = {
            name: sum(demand(pod, name) for pod in new)
            for name in result.summary.resources
            if node.allocatable.get(name)
        }
        totals.update(added)
        names = [name for name in resources if name in added]
        bars = [
            Bar(name, Usage(info.requested.get(name, 0), node.allocatable[name]), added[name])
            for name in names
        ]
        rows = [
            (
                pod.key,
                "placed" if pod.key in placed else "already there",
                [demand(pod, name) for name in names],
            )
            for pod in pods
        ]
        evicted = victims.get(node.name, [])
        return Tile(node.name, bars, evicted + rows, len(new), len(evicted))

    zones: dict[str, list[Tile]] = {}
    for node in sorted(cache.nodes, key=lambda node: (node.labels.get(ZONE, ""), natural_order(node.name))):
        zones.setdefault(node.labels.get(ZONE, ""), []).append(tile(node))
    return NodeMap(
        zones, [Bar(name, usage, totals[name]) for name, usage in result.summary.resources.items()]
    )
