"""Turns a syntax tree into nested Python functions.

There is no type checker: the API server has checked the types of every selector that it stores, and
functions are chosen by the types of their arguments' values.
"""

from collections.abc import Callable, Iterator
from typing import Any

from scheduler.plugins.devices.cel import comprehensions, library
from scheduler.plugins.devices.cel.meter import Abort, spend
from scheduler.plugins.devices.cel.syntax import CompileError, Node
from scheduler.plugins.devices.cel.values import (
    NONE,
    TYPE_NAMES,
    Optional,
    Semver,
    Type,
    entries,
    find,
    member,
    no_overload,
    stored_key,
)

Variables = tuple[Any, ...]
"""The values of the names in scope, outermost first."""
Scope = tuple[str, ...]
Evaluator = Callable[[Variables], Any]


def evaluator(node: Node, scope: Scope) -> Evaluator:
    """The caller charges for each node once. Comprehensions and functions charge for what they add."""
    name, children = node.value, node.children
    match node.kind:
        case "literal":
            return lambda _: name
        case "name" if name in scope:
            return _variable(len(scope) - 1 - scope[::-1].index(name))
        case "name" | "member" if (dotted := node.dotted_name() or "") in TYPE_NAMES.values():
            return lambda _: Type(dotted)
        case "name":
            raise CompileError(f"undeclared reference to '{name}'")
        case "function" if name == "has":
            return _has(children, scope)
        case "method" if is_bind(node):
            return _bind(children, scope)
        case "method" if (name, len(children)) in comprehensions.FORMS:
            return _comprehension(name, children, scope)
        case "method" if name in ("optMap", "optFlatMap") and len(children) == 3:
            return _optional_map(name, children, scope)
        case "method" if library.has_function(qualified := f"{children[0].dotted_name()}.{name}"):
            return evaluator(Node("function", qualified, *children[1:]), scope)
    return _combination(node, [evaluator(child, scope) for child in children])


def is_bind(node: Node) -> bool:
    return (node.kind, node.value, len(node.children)) == ("method", "bind", 4) and (
        node.children[0].dotted_name() == "cel"
    )


def _combination(node: Node, operands: list[Evaluator]) -> Evaluator:
    """A node that declares no variable."""
    match node.kind, node.value, operands:
        case "member", optional, [container, key]:
            read = find if optional else member
            return lambda variables: read(container(variables), key(variables))
        case "list", optional, _:
            return lambda variables: _list(optional, [each(variables) for each in operands])
        case "map", optional, _:
            return lambda variables: _map(optional, [each(variables) for each in operands])
        case "function", "&&" | "||" as operator, _:
            decisive = operator == "||"
            return lambda variables: comprehensions.decide(decisive, operands, lambda each: each(variables))
        case "function", "?", [condition, then, otherwise]:
            return lambda variables: (then if comprehensions.truth(condition(variables)) else otherwise)(
                variables
            )
        case "function", "in", [item, _] if (literals := _literals(node.children[1])) is not None:
            return _in_literals(item, literals)
        case "method", "or" | "orValue" as name, [receiver, fallback]:
            return _or(name, receiver, fallback)
    call = library.function(node.value, node.kind == "method", len(operands))
    match operands:
        case [only]:
            return lambda variables: call(only(variables))
        case [first, second]:
            return lambda variables: call(first(variables), second(variables))
    return lambda variables: call(*[each(variables) for each in operands])


def _variable(index: int) -> Evaluator:
    def read(variables: Variables) -> Any:
        value = variables[index]
        if isinstance(value, ValueError):
            raise value.with_traceback(None)
        return value

    return read


def _declared(*nodes: Node) -> Scope:
    names = tuple(node.value for node in nodes if node.kind == "name")
    if len(set(names)) != len(nodes):
        raise CompileError("a macro's variables must be simple names, and differ")
    return names


def _has(arguments: tuple[Node, ...], scope: Scope) -> Evaluator:
    if [each.kind for each in arguments] != ["member"]:
        raise CompileError("invalid argument to has() macro")
    container, key = (evaluator(child, scope) for child in arguments[0].children)
    return lambda variables: find(container(variables), key(variables)).has_value


def _bind(children: tuple[Node, ...], scope: Scope) -> Evaluator:
    _, variable, definition, use = children
    initial, body = evaluator(definition, scope), evaluator(use, scope + _declared(variable))

    def bind(variables: Variables) -> Any:
        try:
            value = initial(variables)
        except ValueError as error:  # It counts only where the variable is read.
            spend(comprehensions.STEPS_PER_ERROR)
            value = error
        return body((*variables, value))

    return bind


def _comprehension(name: str, children: tuple[Node, ...], scope: Scope) -> Evaluator:
    count, fold = comprehensions.FORMS[name, len(children)]
    source, inner = evaluator(children[0], scope), scope + _declared(*children[1 : 1 + count])
    bodies = [evaluator(child, inner) for child in children[1 + count :]]
    steps = 2 + sum(child.size for child in children[1 + count :])

    def iterations(variables: Variables, container: Any) -> Iterator[Variables]:
        if name == "sortBy" and type(container) is not list:
            raise no_overload(name, container)
        for key, value in entries(container):
            spend(steps)
            if count == 2:
                yield (*variables, key, value)
            else:
                yield (*variables, value if type(container) is list else key)

    def comprehension(variables: Variables) -> Any:
        spend(3)
        return fold(iterations(variables, source(variables)), *bodies)

    return comprehension


def _optional(value: Any) -> Optional:
    if type(value) is not Optional:
        raise no_overload("optional", value)
    return value


def _optional_map(name: str, children: tuple[Node, ...], scope: Scope) -> Evaluator:
    source, body = evaluator(children[0], scope), evaluator(children[2], scope + _declared(children[1]))

    def optional_map(variables: Variables) -> Any:
        if not (found := _optional(source(variables))).has_value:
            return NONE
        result = body((*variables, found.value))
        return Optional(True, result) if name == "optMap" else result

    return optional_map


def _or(name: str, receiver: Evaluator, fallback: Evaluator) -> Evaluator:
    def first_present(variables: Variables) -> Any:
        found = receiver(variables)
        if type(found) is not Optional:
            return found
        if not found.has_value:
            return fallback(variables)
        return found if name == "or" else found.value

    return first_present


def _list(optional: list[bool], items: list[Any]) -> list[Any]:
    if not any(optional):
        return items
    pairs = zip(optional, items, strict=True)
    return [item.value if maybe else item for maybe, item in pairs if not maybe or _optional(item).has_value]


def _map(optional: list[bool], parts: list[Any]) -> dict[Any, Any]:
    result = {}
    for maybe, key, value in zip(optional, parts[::2], parts[1::2], strict=True):
        if not maybe or _optional(value).has_value:
            result[stored_key(key)] = value.value if maybe else value
        else:
            result.pop(stored_key(key), None)
    return result


def _literals(node: Node) -> list[Any] | None:
    """The items of a list or the keys of a map, if it is made of literal bools, numbers and strings."""
    if node.kind not in ("list", "map") or any(each.kind != "literal" for each in node.children):
        return None
    literals = [each.value for each in node.children[:: 2 if node.kind == "map" else 1]]
    return literals if all(isinstance(each, int | float | str) for each in literals) else None


def _in_literals(item: Evaluator, literals: list[Any]) -> Evaluator:
    """Kubernetes keeps these in a hash table. What Go cannot hash ends the evaluation."""
    if not literals:
        return lambda _: False
    keys = frozenset(map(stored_key, literals))

    def is_among(variables: Variables) -> bool:
        value = item(variables)
        if type(value) in (Semver, bytes):
            raise Abort(no_overload("in", value, literals))
        return isinstance(value, int | float | str) and stored_key(value) in keys

    return is_among
