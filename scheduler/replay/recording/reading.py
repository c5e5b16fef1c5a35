"""From the lines of a recording to the life of each object."""

import gzip
import io
import json
import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from scheduler.config.documents import Document
from scheduler.config.errors import FieldError, spell
from scheduler.model.kubernetes_version import DEFAULT_VERSION, KubernetesVersion
from scheduler.model.resource import Object, Resource
from scheduler.replay.recording import lines
from scheduler.replay.timeline import rounded
from scheduler.simulation.kinds import is_namespaced
from scheduler.simulation.objects import InputError, Manifest
from scheduler.simulation.schemas import conform

MAX_BYTES = 2**31
_MAX_LINE = 2**24  # Several times what an API server stores in one object.
_DAMAGED_IN_FULL = 3
_DAMAGED_BY_NUMBER = 20

_decode_line = msgspec.json.Decoder(lines.AnyLine).decode


class Version(NamedTuple):
    time: float
    json: bytes
    """A manifest takes several times the memory."""

    def manifest(self) -> Manifest:
        """A copy of the caller's own."""
        return msgspec.json.decode(self.json, type=Manifest)


@dataclass(eq=False, slots=True)
class Life:
    """One object. A later one of the same name has another life."""

    kind: Resource[Any]
    key: str
    uid: str
    versions: list[Version]
    deleted: float | None = None


@dataclass
class Gap:
    since: float
    cause: str
    until: float = math.inf


@dataclass
class Recording:
    header: lines.Header
    kubernetes_version: KubernetesVersion
    lives: list[Life] = field(default_factory=list)
    """In the order in which they began."""
    gaps: dict[str, list[Gap]] = field(default_factory=dict)
    """By kind."""
    notes: list[str] = field(default_factory=list)

    def of(self, kind: Resource[Any]) -> list[Life]:
        return [life for life in self.lives if life.kind == kind]

    def gap_at(self, kind: Resource[Any], time: float) -> Gap | None:
        gaps = self.gaps.get(lines.name_of(kind), ())
        return next((gap for gap in gaps if gap.since <= time <= gap.until), None)

    def when(self, kind: Resource[Any], seen: float, stamp: float | None) -> float:
        """When something happened. The server's stamps are whole seconds, so they count only in a gap."""
        gap = self.gap_at(kind, seen)
        if gap is None or not stamp:
            return seen
        return rounded(min(max(stamp - self.header.start.timestamp(), gap.since), seen))


def is_recording(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(lines.SUFFIX) and not path.is_dir()


def read_recording(path: Path, wanted: Iterable[Resource[Any]]) -> Recording:
    """With the objects of the wanted kinds. Raises `InputError`."""
    numbered = ((number, text) for number, text in enumerate(_text_lines(path), 1) if text.strip())
    reader = _Reader(_begin(path, *next(numbered, (1, ""))), wanted)
    damaged, cut = dict[int, str](), None
    for number, text in numbered:
        try:
            reader.add(_decode_line(text))
        except (ValueError, RecursionError) as error:
            if _version_in(text) is not None:
                raise InputError(
                    f"{path}:{number}: another recording begins here; replay each alone"
                ) from None
            if text.endswith("\n"):
                damaged[number] = str(error)
            else:
                cut = number
    notes = reader.recording.notes
    notes += _damage_notes(damaged)
    if cut:
        notes.append(f"Passed over line {cut} of the recording, its last, which is cut short.")
    if not reader.is_listed:
        notes.append(
            "The recording ends before the cluster's first state is complete, so objects are missing."
        )
    return reader.recording


def _text_lines(path: Path) -> Iterator[str]:
    too_large = InputError(f"{path}: larger than the limit of {MAX_BYTES >> 30} GiB; replay its first lines")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise too_large
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            text = io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), "surrogateescape")
            size = number = 0
            while line := text.readline(_MAX_LINE):
                size, number = size + len(line), number + 1
                if len(line) == _MAX_LINE:
                    raise InputError(f"{path}:{number}: longer than the limit of {_MAX_LINE >> 20} MiB")
                if size > MAX_BYTES:
                    raise too_large
                yield line
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _begin(path: Path, number: int, text: str) -> Recording:
    version = _version_in(text)
    if version is None:
        raise InputError(f"{path}:{number}: expected the first line of a file from `berth record`")
    if version != lines.VERSION:
        raise InputError(
            f"{path}: the recording has version {version}, and this berth reads version {lines.VERSION}"
        )
    try:
        header = msgspec.json.decode(text, type=lines.Header)
        written = header.kubernetes_version
        return Recording(header, KubernetesVersion.parse(written) if written else DEFAULT_VERSION)
    except ValueError as error:
        raise InputError(f"{path}:{number}: {error}") from None


def _version_in(text: str) -> int | None:
    try:
        return msgspec.json.decode(text, type=lines.Versioned).berth_recording
    except (ValueError, RecursionError):
        return None


def _damage_notes(damaged: dict[int, str]) -> Iterator[str]:
    numbers = list(damaged)
    for number in numbers[:_DAMAGED_IN_FULL]:
        yield f"Passed over line {number} of the recording, which is damaged: {damaged[number]}"
    if rest := numbers[_DAMAGED_IN_FULL:]:
        more = f" and {len(rest) - _DAMAGED_BY_NUMBER:,} others" if len(rest) > _DAMAGED_BY_NUMBER else ""
        yield f"Passed over more damaged lines: {', '.join(map(str, rest[:_DAMAGED_BY_NUMBER]))}{more}."


class _Reader:
    def __init__(self, recording: Recording, wanted: Iterable[Resource[Any]]) -> None:
        self.recording = recording
        self.is_listed = False
        self._kinds = {lines.name_of(kind): kind for kind in wanted}
        self._alive: dict[tuple[str, str], Life] = {}

    def add(self, line: lines.AnyLine) -> None:
        """Raises `ValueError`, and has then changed nothing."""
        match line:
            case lines.Put():
                self._put(rounded(line.time), line.object)
            case lines.Delete():
                self._check_recorded(line.kind)
                self._end(line.kind, line.key, rounded(line.time))
            case lines.Listed():
                self.is_listed = True
            case lines.Gap() if line.kind in self._kinds:
                self.recording.gaps.setdefault(line.kind, []).append(Gap(line.since, line.cause))
            case lines.Resumed() if line.kind in self.recording.gaps:
                self.recording.gaps[line.kind][-1].until = line.time
            case lines.Note():
                self.recording.notes.append(f"While recording: {line.text}")

    def _put(self, time: float, manifest: Manifest) -> None:
        name = f"{manifest.get('apiVersion')} {manifest.get('kind')}"
        self._check_recorded(name)
        if (kind := self._kinds.get(name)) is None:
            return
        obj, data = _checked(kind, manifest)
        life = self._alive.get((name, obj.key))
        if life and life.uid == obj.uid:
            life.versions.append(Version(max(time, life.versions[-1].time), data))
            return
        self._end(name, obj.key, time)
        self._alive[name, obj.key] = life = Life(kind, obj.key, obj.uid, [Version(time, data)])
        self.recording.lives.append(life)

    def _end(self, kind: str, key: str, time: float) -> None:
        if life := self._alive.pop((kind, key), None):
            life.deleted = max(time, life.versions[-1].time)

    def _check_recorded(self, kind: str) -> None:
        if kind not in self.recording.header.kinds:
            raise ValueError("its kind is not among those of the first line")


def _checked(kind: Resource[Any], manifest: Manifest) -> tuple[Object, bytes]:
    namespaced = is_namespaced(kind)
    try:
        conform(
            manifest, None if namespaced is None else kind.kind, Document(manifest, "", "", 0), stored=True
        )
    except FieldError as error:
        raise ValueError(f"{spell(error.path)}: {error.cause}") from None
    for key in ("name", "uid", "namespace") if namespaced else ("name", "uid"):
        if not manifest.get("metadata", {}).get(key):
            raise ValueError(f"metadata.{key}: required")
    data = msgspec.json.encode(manifest)
    return kind.decode(data), data
