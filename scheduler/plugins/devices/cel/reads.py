"""Finds the attributes and capacities that an expression can read."""

from enum import Enum, auto

from scheduler.plugins.devices.cel.compiler import is_bind
from scheduler.plugins.devices.cel.syntax import Node


class _Part(Enum):
    """What a node stands for, as far as it holds attributes."""

    DEVICE = auto()
    DOMAINS = auto()
    DOMAIN = auto()
    OTHER = auto()


def names_read(tree: Node) -> tuple[str, ...] | None:
    """Their names without domains. None if it might read any, as when it loops over a domain."""
    names: set[str] = set()
    reads_any = False

    def visit(node: Node, bound: dict[str, _Part]) -> _Part:
        nonlocal reads_any
        if node.kind == "name":
            # A comprehension's variable may hide a bound name. Mistaking it for that only adds to the result.
            return bound.get(node.value, _Part.OTHER)
        if is_bind(node):
            _, variable, definition, use = node.children
            return visit(use, {**bound, str(variable.value): visit(definition, bound)})
        operands = node.children[::-1] if (node.kind, node.value) == ("function", "in") else node.children
        parts = [visit(operand, bound) for operand in operands]
        if (node.kind == "member" or (node.kind, node.value) == ("function", "in")) and parts[
            1
        ] is _Part.OTHER:
            key = operands[1].value if operands[1].kind == "literal" else None
            match parts[0]:
                case _Part.DEVICE if isinstance(key, str):
                    return _Part.DOMAINS if key in ("attributes", "capacity") else _Part.OTHER
                case _Part.DOMAINS if node.kind == "member":
                    return _Part.DOMAIN
                case _Part.DOMAIN if isinstance(key, str):
                    names.add(key)
                    return _Part.OTHER
        reads_any |= any(part is not _Part.OTHER for part in parts)
        return _Part.OTHER

    visit(tree, {"device": _Part.DEVICE})
    return None if reads_any else tuple(sorted(names))
