"""The objects of a simulated cluster, each with the place that it came from."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from scheduler.config.documents import Document
from scheduler.config.errors import FieldPath, spell
from scheduler.model.kubernetes_version import DEFAULT_VERSION
from scheduler.model.resource import Resource
from scheduler.model.selectors import LabelSelector, Selector, to_selector
from scheduler.simulation.packed_pods import PackedPod, Part

if TYPE_CHECKING:
    from scheduler.simulation.rollouts.plans import Plan

Manifest = dict[str, Any]
Cause = Literal["drain", "taint", "repack", "scale-down", "next-run"]

_MOST_NAMED = 10


class InputError(Exception):
    """The input cannot be simulated. Its text is `file:line:column: cause`."""


@dataclass(frozen=True, slots=True)
class Origin:
    document: Document
    path: FieldPath = ()

    def place(self, path: FieldPath = ()) -> str:
        return self.document.place((*self.path, *path))

    def error(self, cause: str, path: FieldPath = ()) -> InputError:
        return InputError(
            f"{self.place(path)}: {spell(path)}: {cause}" if path else f"{self.place()}: {cause}"
        )


@dataclass(slots=True)
class Entry:
    """Manifests share their parts, so a change replaces `manifest`, or follows `own`."""

    outline: Manifest
    """The manifest, or a `PackedPod` until `manifest` is read. Passes over all pods avoid reading that."""
    origin: Origin
    stored: bool = False
    """It is a dump of an object that an API server has admitted."""
    refusal: str = ""
    """Why an API server would not admit this pod."""
    before: Manifest | None = None
    """The dump over which this manifest was applied."""
    held: bool = False
    """This pod does not exist until its rollout creates it."""
    replaces: "Entry | None" = None
    """The pod that has this one's name until then."""

    @property
    def manifest(self) -> Manifest:
        if type(self.outline) is PackedPod:
            self.outline = self.outline.unpacked()
        return self.outline

    @manifest.setter
    def manifest(self, manifest: Manifest) -> None:
        self.outline = manifest

    @property
    def kind(self) -> str:
        kind: str = self.outline["kind"]
        return kind

    @property
    def metadata(self) -> Manifest:
        metadata: Manifest = self.outline["metadata"]
        return metadata

    def field(self, part: Part, key: str) -> Any:
        """To read, or None. It leaves a `PackedPod` packed."""
        outline = self.outline
        return outline.field(part, key) if type(outline) is PackedPod else dig(outline, part).get(key)

    @property
    def node_name(self) -> str:
        return self.field("spec", "nodeName") or ""

    def with_scheduler(self, name: str) -> Manifest:
        """This pod's manifest with another `schedulerName`, only to be encoded."""
        if type(self.outline) is PackedPod:
            return self.outline.with_scheduler(name)
        return self.manifest | {"spec": self.spec | {"schedulerName": name}}

    @property
    def spec(self) -> Manifest:
        return self.manifest.get("spec") or {}

    @property
    def name(self) -> str:
        return str(self.outline["metadata"]["name"])

    @property
    def namespace(self) -> str:
        return str(self.outline["metadata"].get("namespace", ""))

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"

    def own(self) -> Manifest:
        """The manifest, now free to be changed in place."""
        self.manifest = msgspec.json.decode(msgspec.json.encode(self.outline), type=Manifest)
        return self.manifest


@dataclass(frozen=True)
class Eviction:
    """A pod that leaves its node before anything is placed. It is an entry of the JSON, key for key."""

    namespace: str
    name: str
    node: str
    cause: Cause
    replaced: bool

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class Objects:
    def __init__(self) -> None:
        self._kinds: dict[tuple[str, str], dict[tuple[str, str], Entry]] = {}
        self._sorted: dict[tuple[str, str], list[Entry]] = {}
        self.kubernetes_version = DEFAULT_VERSION
        self.notes: list[str] = []
        """What was ignored or assumed, for the user."""
        self.warnings: list[str] = []
        """The notes that keep the answer from being an all-clear."""
        self.evictions: list[Eviction] = []
        self.rollouts: list[Plan] = []

    def warn(self, sentence: str) -> None:
        self.notes.append(sentence)
        self.warnings.append(sentence)

    def copy(self) -> "Objects":
        """One to which objects can be added. All else is shared."""
        other = copy.copy(self)
        other._kinds = {kind: dict(entries) for kind, entries in self._kinds.items()}
        other._sorted = dict(self._sorted)
        return other

    def put(self, entry: Entry) -> None:
        manifest, metadata = entry.outline, entry.metadata
        if "uid" not in metadata:
            metadata["uid"] = f"{manifest['kind']}/{entry.namespace}/{entry.name}"
        kind = manifest["apiVersion"], manifest["kind"]
        self._kinds.setdefault(kind, {})[metadata.get("namespace", ""), metadata["name"]] = entry
        self._sorted.pop(kind, None)

    def remove(self, entry: Entry) -> None:
        kind = entry.outline["apiVersion"], entry.kind
        del self._kinds[kind][entry.namespace, entry.name]
        self._sorted.pop(kind, None)

    def get(self, kind: Resource[Any], name: str, namespace: str = "") -> Entry | None:
        return self._kinds.get((kind.api_version, kind.kind), {}).get((namespace, name))

    def of(self, kind: Resource[Any]) -> list[Entry]:
        """In order of namespace and name, so that the order of the input never matters."""
        name = kind.api_version, kind.kind
        if name not in self._sorted:
            entries = self._kinds.get(name, {})
            self._sorted[name] = [entries[key] for key in sorted(entries)]
        return self._sorted[name][:]

    def __iter__(self) -> Iterator[Entry]:
        return (entry for entries in self._kinds.values() for entry in entries.values())


def dig(manifest: Manifest, *keys: str) -> Manifest:
    """The mapping under these keys, or an empty one."""
    for key in keys:
        manifest = manifest.get(key) or {}
    return manifest


def blank(kind: Resource[Any], name: str, namespace: str = "", **metadata: Any) -> Manifest:
    scope = {"namespace": namespace} if namespace else {}
    return {
        "apiVersion": kind.api_version,
        "kind": kind.kind,
        "metadata": {**metadata, "name": name, **scope},
    }


def owned_by(owner: Entry) -> list[Manifest]:
    """The `ownerReferences` of an object that `owner` controls."""
    identity = {key: owner.manifest[key] for key in ("apiVersion", "kind")}
    return [{**identity, "name": owner.name, "uid": owner.metadata["uid"], "controller": True}]


def controller_of(entry: Entry) -> tuple[str, str]:
    """Its kind and name, or empty strings."""
    for owner in entry.metadata.get("ownerReferences", ()):
        if owner.get("controller"):
            return owner.get("kind", ""), owner.get("name", "")
    return "", ""


def is_active(pod: Entry) -> bool:
    """It has not finished, and is not being deleted."""
    is_over = pod.field("status", "phase") in ("Succeeded", "Failed")
    return not is_over and "deletionTimestamp" not in pod.metadata


def is_ready(pod: Entry) -> bool:
    """A bound pod is taken to be ready unless it says that it is not."""
    conditions = pod.field("status", "conditions") or ()
    denies = any(each.get("type") == "Ready" and each.get("status") != "True" for each in conditions)
    return bool(pod.node_name) and not denies


def some(names: Sequence[str]) -> str:
    """The first few, for a note."""
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def selector_of(entry: Entry) -> Selector:
    """Its `spec.selector`, a label selector. With none, everything."""
    try:
        return to_selector(msgspec.convert(dig(entry.spec, "selector"), LabelSelector))
    except ValueError as error:
        raise entry.origin.error(str(error), ("spec", "selector")) from None
