"""From the terms of a PodGroup and of its pods to one topology. Every requirement of any of them holds."""

from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from scheduler.config.errors import show
from scheduler.gangs.topology.levels import Keys, Levels, Part, Topology
from scheduler.gangs.topology.network import Network
from scheduler.gangs.topology.splits import PodSets, Segments, Split, SubGroups
from scheduler.gangs.topology.terms import KAI_TOPOLOGY, MOST_LEVELS, NO_TERMS, Dialect, Level, Terms
from scheduler.gangs.topology.tiers import is_tier, tier_key

_MOST_TERMS = 64
_OUTERMOST_FIRST = (PodSets, SubGroups, Segments)


class Asked(NamedTuple):
    """All that a gang's topology depends on, beside the network."""

    of_group: tuple[Terms, ...]
    of_pods: frozenset[tuple[Terms, str]]
    """Each with the role of a pod that has it."""
    by_every_pod: bool
    job_sizes: tuple[tuple[str, int], ...]


def resolve(asked: Asked, network: Network) -> Topology:
    """Raises `ValueError`, which names what is not understood."""
    if len(asked.of_pods) > _MOST_TERMS:
        raise ValueError(f"its pods ask for topology in more than {_MOST_TERMS} different ways")
    of_pods = sorted({terms for terms, _ in asked.of_pods}, key=repr)
    everyone = (*asked.of_group, *of_pods)
    if problem := next((terms.problem for terms in everyone if terms.problem), ""):
        raise ValueError(problem)
    kai_topology = next((terms.kai_topology for terms in everyone if terms.kai_topology), "")

    def levels(terms: Terms, written: Iterable[Level]) -> Levels:
        return _all_of(_levels(each, terms.kai_topology or kai_topology, network) for each in written)

    def parts(terms: Terms) -> list[Part]:
        return [Part(split, levels(terms, written)) for split, written in terms.parts]

    shared = [part for terms in asked.of_group for part in parts(terms)]
    own = {terms: parts(terms) for terms in of_pods}
    # A pod set that is the whole gang is planned as the whole gang.
    lifted = [part for part in shared if isinstance(part.split, PodSets)] + _only_pod_set(asked, own)
    whole = _all_of([*(levels(terms, terms.whole) for terms in everyone), *(part.levels for part in lifted)])
    by_terms = []
    for terms, some in {NO_TERMS: [], **own}.items():
        kept = [_in_path(part, whole) for part in (*shared, *some) if part not in lifted and part.levels.keys]
        kept.sort(key=lambda part: _OUTERMOST_FIRST.index(type(part.split)))
        by_terms += [(terms, tuple(dict.fromkeys(kept)))] if kept else []
    keys = {*whole.keys, *(key for _, some in by_terms for part in some for key in part.levels.keys)}
    if len(keys) > MOST_LEVELS:
        raise ValueError(f"it asks for more than {MOST_LEVELS} levels of topology")
    revision = network.version if any(map(is_tier, keys)) else 0
    return Topology(whole, tuple(by_terms), asked.job_sizes if by_terms else (), revision)


def sub_group_policies(of_group: Iterable[Terms]) -> tuple[SubGroups, ...]:
    """Those that set a minimum, if any does."""
    splits: list[Split] = [split for terms in of_group for split, _ in terms.parts]
    policies = tuple(split for split in splits if isinstance(split, SubGroups))
    return policies if any(each.size > 1 or each.minimum for each in policies) else ()


def _all_of(levels: Iterable[Levels]) -> Levels:
    """The longest path settles the order."""
    return reduce(or_, sorted(levels, key=lambda each: (-each.depth, -len(each.keys))), Levels())


def _only_pod_set(asked: Asked, own: dict[Terms, list[Part]]) -> list[Part]:
    pod_sets = set[tuple[Part, str] | None]()
    for terms, role in asked.of_pods:
        part = next((each for each in own[terms] if isinstance(each.split, PodSets)), None)
        pod_sets.add((part, role if part.split == PodSets() else "") if part else None)
    only = next(iter(pod_sets)) if asked.by_every_pod and len(pod_sets) == 1 else None
    return [only[0]] if only else []


def _in_path(part: Part, whole: Levels) -> Part:
    """A level that the whole gang has too is known by the path that leads to it there."""
    levels = part.levels
    if levels.keys[0] not in whole.keys or is_tier(levels.keys[0]):
        return part
    above = whole.keys[: whole.keys.index(levels.keys[0])]
    return Part(part.split, Levels(above, len(above) if levels.depth else 0) | levels)


def _levels(level: Level, kai_topology: str, network: Network) -> Levels:
    match level.dialect:
        case Dialect.BERTH:
            keys = tuple(dict.fromkeys(level.keys))
            depth = len(keys)
        case Dialect.KUEUE:
            keys, depth = _of_kueue(level, network)
        case Dialect.KAI:
            keys, depth = _of_kai(level, kai_topology, network)
        case Dialect.VOLCANO:
            keys, depth = _of_volcano(level, network), 1
    return Levels(keys, depth if level.is_required else 0)


def _of_kueue(level: Level, network: Network) -> tuple[Keys, int]:
    """Only a ResourceFlavor names a Topology, so all that have the level must agree on its path."""
    (key,), topologies = level.keys, {each.name: each for store in network.kueue for each in store}
    if broken := next((each for each in topologies.values() if each.problem), None):
        raise ValueError(f'{level.source}: Kueue\'s Topology "{broken.name}" is not valid: {broken.problem}')
    having = sorted(name for name, each in topologies.items() if key in each.keys)
    if topologies and not having:
        raise ValueError(f'{level.source}: no Topology of Kueue has the level "{key}"')
    paths: Sequence[Keys] = [topologies[name].keys for name in having] or [(key,)]
    above = {path[: path.index(key)] for path in paths}
    if len(above) > 1 and key != "kubernetes.io/hostname":
        raise ValueError(f'{level.source}: Kueue\'s Topologies {_listed(having)} differ above "{key}"')
    keys = (key,) if len(above) > 1 else paths[0]
    return keys, keys.index(key) + 1


def _of_kai(level: Level, name: str, network: Network) -> tuple[Keys, int]:
    if not name:
        raise ValueError(f"{level.source} needs the annotation {KAI_TOPOLOGY}")
    if (topology := network.kai.get(name)) is None:
        raise ValueError(f"{KAI_TOPOLOGY}: berth sees no Topology of KAI named {show(name)}")
    if topology.problem:
        raise ValueError(f'{KAI_TOPOLOGY}: the Topology "{name}" is not valid: {topology.problem}')
    for names in (topology.keys, topology.aliases):
        if level.keys[0] in names:
            return topology.keys, names.index(level.keys[0]) + 1
    raise ValueError(f'{level.source}: the Topology "{name}" has no level "{level.keys[0]}"')


def _of_volcano(level: Level, network: Network) -> Keys:
    tiers = network.tiers
    if not level.is_required:
        return tuple(map(tier_key, tiers.numbers[-MOST_LEVELS:]))
    if tiers.problem:
        raise ValueError(f"{level.source}: {tiers.problem}")
    if level.keys and level.keys[0] not in tiers.by_name:
        raise ValueError(f"{level.source}: berth sees no HyperNode with the tierName {show(level.keys[0])}")
    limits = (level.tier, *map(tiers.by_name.get, level.keys))
    highest = min(limit for limit in limits if limit is not None)
    if not (allowed := [tier for tier in tiers.numbers if tier <= highest]):
        raise ValueError(f"{level.source}: berth sees no HyperNode of tier {highest} or lower")
    return tuple(map(tier_key, allowed))


def _listed(names: Collection[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)
