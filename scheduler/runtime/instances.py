"""Making a plugin out of its class: the constructor, `setup` and `hints`."""

from dataclasses import replace
from typing import Any

from scheduler.framework import (
    NODES,
    OWN_POD,
    PODS,
    Action,
    GangKind,
    Handle,
    Hint,
    Plugin,
    Pod,
    Role,
    Unstructured,
)

ANY_CHANGE = (Hint(NODES), Hint(PODS), Hint(OWN_POD, Action.UPDATE))


def instantiate(kind: type[Plugin], args: object, handle: Handle) -> tuple[Plugin, list[Hint]]:
    plugin = kind()
    plugin.args, plugin.handle = args, handle
    plugin.setup()
    declared = plugin.hints()
    if declared is None:
        hints = [*ANY_CHANGE, *map(_any_change_to, handle._watched)]
    else:
        hints = [declared] if isinstance(declared, Hint) else list(declared)
        if not all(isinstance(hint, Hint) for hint in hints):
            raise TypeError("hints() must give Hint objects")
        if handle._guard_indexer:
            hints = [_watched(hint, handle) for hint in hints]
    handle._set_up = True
    return plugin, hints


def gang_kinds_of(plugin: Plugin) -> list[GangKind]:
    declared: Any = plugin.gang_kinds()
    kinds: list[GangKind] = [declared] if isinstance(declared, GangKind) else list(declared)
    if not all(isinstance(kind, GangKind) for kind in kinds):
        raise TypeError("gang_kinds() must give GangKind objects")
    return kinds


def roles_of(kind: GangKind, workload: Unstructured) -> list[Role]:
    roles = list(kind.roles(workload))
    if not all(isinstance(role, Role) for role in roles):
        raise TypeError("roles must give Role objects")
    return roles


def _watched(hint: Hint, handle: Handle) -> Hint:
    """A hint about a resource that nobody watches would never fire."""
    if hint.resource in (OWN_POD, NODES, PODS) and not handle._is_whole(hint.resource):
        return hint
    # Only the updates of `NODES` and `PODS` are told apart.
    actions = hint.actions | Action.UPDATE if hint.actions & Action.UPDATE else hint.actions
    return replace(hint, resource=handle.watch(hint.resource)._resource, actions=actions)


def _any_change_to(resource: Any) -> Hint:
    whole_nodes = resource != NODES and (resource.api_version, resource.kind) == ("v1", "Node")
    return Hint(resource, when=_more_than_a_heartbeat if whole_nodes else None)


def _more_than_a_heartbeat(_: Pod, old: Unstructured | None, new: Unstructured | None) -> bool:
    return old is None or new is None or _without_heartbeats(old.raw) != _without_heartbeats(new.raw)


def _without_heartbeats(node: dict[str, Any]) -> dict[str, Any]:
    status = node.get("status") or {}
    conditions = [{**each, "lastHeartbeatTime": None} for each in status.get("conditions") or ()]
    return {**node, "status": {**status, "conditions": conditions}}
