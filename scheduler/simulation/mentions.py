"""One object out of its several mentions in the input, whatever their order."""

import dataclasses
import json

from scheduler.simulation.kinds import is_workload
from scheduler.simulation.objects import Entry, Manifest, Objects
from scheduler.simulation.scrubbing import scrubbed


def reconcile(mentions: list[Entry], objects: Objects, cluster_sources: set[str]) -> Entry:
    """A manifest is applied on top of the latest dump. `cluster_sources` are the files that hold nodes."""
    if len(mentions) == 1:
        return mentions[0]
    latest = max((_age(entry) for entry in mentions if entry.stored), default=None)
    dumps = [entry for entry in mentions if entry.stored and _age(entry) == latest]
    manifests = [entry for entry in mentions if not entry.stored]
    specs = set(map(_spec_as_saved, dumps))
    for older in [each for each in mentions if each.stored and _spec_as_saved(each) not in specs]:
        if older.metadata.get("generation") and _generation(older) == _generation(dumps[0]):
            dumps.append(older)
        elif older.manifest["kind"] == "Node" or older.origin.document.source not in cluster_sources:
            objects.warn(
                f"Passed over the dump of {older} at {older.origin.place()}, as a newer one has another "
                "spec. To change an object, give a manifest with no uid."
            )
    if len({_spec_as_saved(each) for each in dumps}) > 1:
        # A cluster never has two specs under one resourceVersion or generation, so a dump has been edited.
        originals = [each for each in dumps if each.origin.document.source in cluster_sources]
        if 0 < len(originals) < len(dumps) and is_workload(dumps[0].manifest["kind"]):
            manifests += [dataclasses.replace(each, stored=False) for each in dumps if each not in originals]
            dumps = originals
        elif used := _only(dumps):
            objects.warn(
                f"Two dumps of {used} are of one version and have different specs; the one at "
                f"{used.origin.place()} counts. To change an object, give a manifest with no uid."
            )
    dumped, written = _only(dumps), _only(manifests)
    if dumped and written and written.manifest["kind"] != "Pod":
        merged = applied(dumped.manifest, written.manifest)
        return dataclasses.replace(written, outline=merged, before=dumped.manifest)
    return written or dumped or mentions[0]


def applied(base: Manifest, changes: Manifest) -> Manifest:
    result = dict(base)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = applied(base[key], value) if both and key != "template" else value
    return result


def canonical(manifest: Manifest) -> str:
    return json.dumps(manifest, sort_keys=True)


def _spec_as_saved(entry: Entry) -> str:
    """Only workloads and nodes: a kind that is saved in two API versions has two specs."""
    kind = entry.kind
    return canonical(scrubbed(entry.spec, built_in=True)) if kind == "Node" or is_workload(kind) else ""


def _generation(entry: Entry) -> tuple[str, int | None]:
    return entry.metadata["uid"], entry.metadata.get("generation")


def _age(entry: Entry) -> tuple[int, str]:
    version = entry.metadata.get("resourceVersion", "")
    return len(version), version


def _only(entries: list[Entry]) -> Entry | None:
    for other in entries[1:]:
        if other.manifest != entries[0].manifest and not _age(other)[0]:
            raise other.origin.error(f"{other} is also defined, differently, at {entries[0].origin.place()}")
    return max(entries, key=lambda entry: canonical(entry.manifest), default=None)
