"""Files that are given beside a recording, to try it with another quota or more nodes."""

from scheduler.config.documents import Document
from scheduler.framework import PODS
from scheduler.replay.timeline import Timeline
from scheduler.simulation.kinds import WORKLOADS
from scheduler.simulation.mentions import applied
from scheduler.simulation.objects import Entry, Manifest, Objects, Origin

_NOT_LENT = frozenset(kind.kind for kind in (PODS, *WORKLOADS))  # Completing them would make new pods.


def lay_over(recorded: Timeline, objects: Objects, source: str) -> None:
    """Moves the first state into `objects`, where the files' pods find their classes and namespaces.

    An object of the files is applied over its first recorded version, and its recorded changes are dropped.
    """
    named = {_identity(entry.manifest): entry for entry in objects}
    kept, overridden = [], dict[tuple[str, ...], Entry]()
    for change in recorded.changes:
        manifest, identity = change.manifest, _identity(change.manifest)
        if entry := named.get(identity):
            if identity not in overridden and not entry.stored and manifest["kind"] != PODS.kind:
                entry.manifest = applied(manifest, entry.manifest)
            overridden[identity] = entry
        elif change.time == 0 and not change.is_deletion and manifest["kind"] not in _NOT_LENT:
            objects.put(Entry(manifest, Origin(Document(manifest, source, "", 0)), stored=True))
        else:
            kept.append(change)
    recorded.changes = kept
    if overridden:
        first, *rest = overridden.values()
        more = f" and {len(rest):,} more objects" if rest else ""
        recorded.notes.append(f"The files' word on {first}{more} holds throughout, whatever was recorded.")


def _identity(manifest: Manifest) -> tuple[str, ...]:
    metadata = manifest["metadata"]
    return manifest["apiVersion"], manifest["kind"], metadata.get("namespace", ""), metadata["name"]
