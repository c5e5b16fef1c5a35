"""What a pod or a PodGroup says about topology, as written: in berth's words or another scheduler's."""

import re
from collections.abc import Mapping
from enum import Enum, auto
from typing import Annotated, Any

import msgspec

from scheduler.gangs.topology.splits import PodSets, Segments, Split, SubGroups
from scheduler.model.memo import memoized
from scheduler.model.pod import Pod
from scheduler.model.selectors import EVERYTHING, LABEL_KEY, LabelSelector, to_selector
from scheduler.model.wire import Value

REQUIRED_TOPOLOGY = "berth.scheduler/required-topology"
PREFERRED_TOPOLOGY = "berth.scheduler/preferred-topology"
KAI_TOPOLOGY = "kai.scheduler/topology"
MOST_LEVELS = 16

_KUEUE = "kueue.x-k8s.io/podset-"
_KUEUE_ADMITTED = "kueue.x-k8s.io/workload"
_KUEUE_INDEX_LABEL = "kueue.x-k8s.io/pod-group-pod-index-label"
_KAI_INDEX_LABEL = "kai.scheduler/pod-index-label"
_VOLCANO = "volcano.sh/network-topology-"
_PREFIXES = (
    REQUIRED_TOPOLOGY,
    PREFERRED_TOPOLOGY,
    "berth.scheduler/segment-",
    _KUEUE,
    _KUEUE_INDEX_LABEL,
    KAI_TOPOLOGY,
    "kai.scheduler/segment-",
    _KAI_INDEX_LABEL,
    _VOLCANO,
)
_WHOLE_NUMBER = re.compile(r"[1-9][0-9]{0,8}")


class Dialect(Enum):
    BERTH = auto()
    KUEUE = auto()
    KAI = auto()
    VOLCANO = auto()


class Level(Value, frozen=True):
    """One request for closeness."""

    dialect: Dialect
    source: str
    """The annotation or field, for messages."""
    is_required: bool
    keys: tuple[str, ...] = ()
    """For Volcano, the name of the tier if it is given by name."""
    tier: int | None = None


class Terms(Value, frozen=True):
    whole: tuple[Level, ...] = ()
    parts: tuple[tuple[Split, tuple[Level, ...]], ...] = ()
    kai_topology: str = ""
    problem: str = ""

    @property
    def first_required(self) -> Level | None:
        levels = (*self.whole, *(level for _, levels in self.parts for level in levels))
        return next((level for level in levels if level.is_required), None)


NO_TERMS = Terms()


def is_about_topology(annotation: str) -> bool:
    return annotation.startswith(_PREFIXES)


def terms_of(pod: Pod) -> Terms:
    return terms_in(pod.annotations) if pod.annotations else NO_TERMS


def terms_in(annotations: Mapping[str, str]) -> Terms:
    written = [each for each in annotations.items() if each[0].startswith(_PREFIXES)]
    if written and _KUEUE_ADMITTED in annotations:  # Kueue has met its own terms, with node selectors.
        written = [each for each in written if not each[0].startswith(_KUEUE)]
    return _read(tuple(written)) if written else NO_TERMS


@memoized
def _read(annotations: tuple[tuple[str, str], ...]) -> Terms:
    try:
        terms = _Annotations(annotations).terms()
    except ValueError as error:
        return Terms(problem=str(error))
    return NO_TERMS if terms == NO_TERMS else terms


class _Annotations:
    """Each is taken out as it is read, so that what is left can be refused. Methods raise `ValueError`."""

    def __init__(self, annotations: tuple[tuple[str, str], ...]) -> None:
        self._left = {key: text.strip() for key, text in annotations if text.strip()}

    def terms(self) -> Terms:
        left = self._left
        whole = (
            *self._levels(Dialect.BERTH, REQUIRED_TOPOLOGY, PREFERRED_TOPOLOGY),
            *self._levels(
                Dialect.KAI, f"{KAI_TOPOLOGY}-required-placement", f"{KAI_TOPOLOGY}-preferred-placement"
            ),
            *self._tier(),
        )
        pod_sets = PodSets(left.pop(f"{_KUEUE}group-name", ""))
        of_kueue = self._levels(Dialect.KUEUE, f"{_KUEUE}required-topology", f"{_KUEUE}preferred-topology")
        parts: list[tuple[Split, tuple[Level, ...]]] = [(pod_sets, of_kueue), *self._segments()]
        kai_topology = left.pop(KAI_TOPOLOGY, "")
        left.pop(f"{_KUEUE}unconstrained-topology", None)
        if left:
            raise ValueError(f"berth cannot evaluate the annotation {', '.join(sorted(left))}")
        return Terms(whole, tuple(each for each in parts if each[1]), kai_topology)

    def _segments(self) -> list[tuple[Split, tuple[Level, ...]]]:
        labels = [self._left.pop(key, "") for key in (_KAI_INDEX_LABEL, _KUEUE_INDEX_LABEL)]
        found: list[tuple[Split, tuple[Level, ...]]] = []
        for dialect, prefix, required, preferred in (
            (Dialect.BERTH, "berth.scheduler/segment-", "required-topology", "preferred-topology"),
            (Dialect.KUEUE, f"{_KUEUE}slice-", "required-topology", ""),
            (
                Dialect.KAI,
                "kai.scheduler/segment-",
                "topology-required-placement",
                "topology-preferred-placement",
            ),
        ):
            size = self._number(f"{prefix}size")
            levels = self._levels(dialect, prefix + required, preferred and prefix + preferred)
            if size and not levels:
                raise ValueError(f"{prefix}size needs {prefix}{required}")
            found.append((Segments(size or 0, labels[0] or labels[1]), levels))
        return found

    def _levels(self, dialect: Dialect, required: str, preferred: str) -> tuple[Level, ...]:
        levels = []
        for source in (required, preferred):
            if (text := self._left.pop(source, None)) is None:
                continue
            is_list = dialect is Dialect.BERTH
            keys = tuple(key.strip() for key in text.split(",")) if is_list else (text,)
            if len(keys) > MOST_LEVELS or not all(map(LABEL_KEY.fullmatch, keys)):
                expected = f"up to {MOST_LEVELS} label keys, split by commas" if is_list else "a label key"
                raise ValueError(f"{source} must be {expected}, and is {text[:80]!r}")
            levels.append(Level(dialect, source, source == required, keys))
        return tuple(levels)

    def _tier(self) -> tuple[Level, ...]:
        mode, tier = self._left.pop(f"{_VOLCANO}mode", None), self._number(f"{_VOLCANO}highest-tier")
        return (_tier(f"{_VOLCANO}mode", _NetworkTopology(mode, tier)),) if mode or tier else ()

    def _number(self, key: str) -> int | None:
        if (text := self._left.pop(key, None)) is not None and not _WHOLE_NUMBER.fullmatch(text):
            raise ValueError(f"{key} must be a whole number above 0, and is {text[:80]!r}")
        return None if text is None else int(text)


# The fields of Volcano's PodGroup

_Count = Annotated[int, msgspec.Meta(ge=0)]


class _NetworkTopology(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    mode: str | None = None
    highest_tier_allowed: _Count | None = None
    highest_tier_name: str | None = None


class _SubGroupPolicy(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    name: str = ""
    sub_group_size: _Count | None = None
    min_sub_groups: _Count | None = None
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] | None = None
    network_topology: _NetworkTopology | None = None


class _VolcanoSpec(msgspec.Struct, rename="camel"):
    network_topology: _NetworkTopology | None = None
    sub_group_policy: list[_SubGroupPolicy] | None = None


def terms_in_spec(fields: dict[str, Any]) -> Terms:
    """Raises `ValueError`."""
    if not (fields.get("networkTopology") or fields.get("subGroupPolicy")):
        return NO_TERMS
    spec = msgspec.convert(fields, _VolcanoSpec)
    whole = (_tier("spec.networkTopology", spec.network_topology),) if spec.network_topology else ()
    return Terms(whole, tuple(map(_sub_groups, spec.sub_group_policy or ())))


def _sub_groups(policy: _SubGroupPolicy) -> tuple[Split, tuple[Level, ...]]:
    selector = to_selector(policy.label_selector) if policy.label_selector else EVERYTHING
    counts = policy.sub_group_size or 1, policy.min_sub_groups or 0
    split, network = (
        SubGroups(policy.name, selector, policy.match_label_keys or (), *counts),
        policy.network_topology,
    )
    return split, (_tier("spec.subGroupPolicy.networkTopology", network),) if network else ()


def _tier(source: str, network: _NetworkTopology) -> Level:
    if network.mode not in (None, "", "hard", "soft"):
        raise ValueError(f"the mode in {source} must be hard or soft, and is {str(network.mode)[:80]!r}")
    if network.mode == "soft":  # It goes as near as it can, whatever tier is given.
        return Level(Dialect.VOLCANO, source, False)
    tier, name = network.highest_tier_allowed, network.highest_tier_name
    return Level(
        Dialect.VOLCANO, source, True, (name,) if name else (), 1 if tier is None and not name else tier
    )
