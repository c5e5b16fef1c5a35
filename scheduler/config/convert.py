"""Turns plain data into structs and dataclasses, strictly, naming the path of the first fault.

msgspec checks the scalars. The walk is ours because msgspec ignores a dataclass's unknown fields,
takes null for a value, and knows no Go durations.
"""

import dataclasses
import enum
import re
import types
import typing
from collections import abc
from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args, get_origin

import msgspec

from scheduler.config.errors import FieldError, FieldPath, show, suggest

T = TypeVar("T")

Seconds = Annotated[float, "written as a Go duration"]

_UNITS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_TERM = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNITS)})")
_DURATION = re.compile(rf"[-+]?(?:0|(?:{_TERM.pattern})+)")
_LONGEST_DURATION = 2**63 / 1e9

_SCALARS: dict[object, str] = {str: "a string", int: "an integer", float: "a number", bool: "true or false"}
_COLLECTIONS: dict[object, type] = {
    **{kind: kind for kind in (list, tuple, set, frozenset)},
    abc.Sequence: list,
    abc.Collection: list,
    abc.Set: frozenset,
}


def convert(value: object, kind: type[T], path: FieldPath = ()) -> T:
    """`value` as a `kind`. Raises `FieldError`, with a path that starts with `path`."""
    return typing.cast(T, _convert(value, kind, path))


def _convert(value: Any, annotation: Any, path: FieldPath) -> Any:
    if annotation == Seconds:
        return _duration(value, path).total_seconds()
    kind, *constraints = get_args(annotation) if get_origin(annotation) is Annotated else (annotation,)
    origin = get_origin(kind) or kind
    if origin in (typing.Union, types.UnionType):
        return _union(value, get_args(kind), path)
    if origin is timedelta:
        return _duration(value, path)
    if _is_record(origin):
        return _record(value, origin, path)
    if origin in _COLLECTIONS or origin in (dict, Mapping):
        build, shape = (_collection, list) if origin in _COLLECTIONS else (_mapping, dict)
        result = build(value, kind, path)
        if constraints:
            _scalar(shape(value), Annotated[shape, *constraints], shape, path)
        return result
    return _scalar(value, annotation, kind, path)


def _duration(value: object, path: FieldPath) -> timedelta:
    if isinstance(value, timedelta):
        return value
    if not isinstance(value, str) or not _DURATION.fullmatch(value):
        raise FieldError(path, f"expected a duration such as 10s or 1m30s, got {show(value)}")
    seconds = sum(float(number) * _UNITS[unit] for number, unit in _TERM.findall(value))
    if seconds > _LONGEST_DURATION:
        raise FieldError(path, f"the duration {show(value)} is too long")
    return timedelta(seconds=-seconds if value.startswith("-") else seconds)


def _union(value: object, members: tuple[Any, ...], path: FieldPath) -> Any:
    if value is None and types.NoneType in members:
        return None
    errors = []
    for member in members:
        if member not in (types.NoneType, msgspec.UnsetType):
            try:
                return _convert(value, member, path)
            except FieldError as error:
                errors.append(error)
    raise max(errors, key=lambda error: len(error.path))  # the member that came closest


def _collection(value: Any, kind: Any, path: FieldPath) -> Any:
    if not isinstance(value, list | tuple | set | frozenset):
        raise FieldError(path, f"expected a list, got {show(value)}")
    origin, members = get_origin(kind) or kind, get_args(kind) or (Any, ...)
    if origin is not tuple or members[-1] is ...:
        members = members[:1] * len(value)
    if len(members) != len(value):
        raise FieldError(path, f"expected {len(members)} items, got {len(value)}")
    items = enumerate(zip(value, members, strict=True))
    return _COLLECTIONS[origin](_convert(item, member, (*path, index)) for index, (item, member) in items)


def _mapping(value: Any, kind: Any, path: FieldPath) -> Any:
    if not isinstance(value, Mapping):
        raise FieldError(path, f"expected a mapping, got {show(value)}")
    keys, values = get_args(kind) or (Any, Any)
    # Keys are always written as strings, so a key of another type is parsed from one.
    return {
        _scalar(key, keys, keys, (*path, key), strict=False): _convert(item, values, (*path, key))
        for key, item in value.items()
        if item is not None or values is Any
    }


def _scalar(value: Any, annotation: Any, kind: Any, path: FieldPath, *, strict: bool = True) -> Any:
    if kind is int and isinstance(value, float) and value.is_integer():
        value = int(value)
    try:
        return msgspec.convert(value, annotation, strict=strict)
    except (ValueError, OverflowError, msgspec.ValidationError) as error:
        raise FieldError(path, _explain(value, kind, str(error))) from None


def _explain(value: object, kind: Any, message: str) -> str:
    """msgspec's message, in the words of someone who writes YAML."""
    if get_origin(kind) is Literal or isinstance(kind, enum.EnumType):
        choices = get_args(kind) or [member.value for member in kind]
        return f"unknown value {show(value)}{suggest(str(value), map(str, choices))}"
    if kind in _SCALARS:
        message = re.sub(r", got `.*", "", re.sub(r"`\w+`", _SCALARS[kind], message, count=1))
    advice = "; put it in quotes" if kind is str and isinstance(value, int | float) else ""
    return f"{message[:1].lower()}{message[1:]}, got {show(value)}{advice}"


class _Field(NamedTuple):
    attribute: str
    key: str
    annotation: Any
    required: bool

    @property
    def camel_key(self) -> str:
        return re.sub(r"(?<=[^_])_([a-z0-9])", lambda match: match[1].upper(), self.key)


def _is_record(kind: Any) -> bool:
    return isinstance(kind, type) and (
        issubclass(kind, msgspec.Struct) or dataclasses.is_dataclass(kind) or typing.is_typeddict(kind)
    )


def _fields(kind: Any) -> list[_Field]:
    if issubclass(kind, msgspec.Struct):
        return [_Field(f.name, f.encode_name, f.type, f.required) for f in msgspec.structs.fields(kind)]
    if typing.is_typeddict(kind):
        hints = typing.get_type_hints(kind)
        return [_Field(name, name, hint, name in kind.__required_keys__) for name, hint in hints.items()]
    hints = typing.get_type_hints(kind, include_extras=True)
    return [
        _Field(f.name, f.name, hints[f.name], f.default is f.default_factory is dataclasses.MISSING)
        for f in dataclasses.fields(kind)
        if f.init
    ]


def _record(value: Any, kind: Any, path: FieldPath) -> Any:
    if type(value) is kind:
        return value
    if value is None:
        value = {}
    if not isinstance(value, Mapping):
        raise FieldError(path, f"expected a mapping, got {show(value)}")
    fields = _fields(kind)
    by_key = {key: field for field in fields for key in (field.key, field.camel_key)}
    given = {}
    for key, item in value.items():
        here = (*path, key)
        if (field := by_key.get(key)) is None:
            raise FieldError(here, f"unknown field{suggest(str(key), (f.camel_key for f in fields))}")
        if item is None:
            continue
        if field.attribute in given:
            raise FieldError(here, f"given twice, as {field.key} and as {field.camel_key}")
        given[field.attribute] = _convert(item, field.annotation, here)
    for field in fields:
        if field.required and field.attribute not in given:
            raise FieldError((*path, field.camel_key), "required")
    try:
        return kind(**given)
    except FieldError as error:
        raise FieldError((*path, *error.path), error.cause) from None
    except ValueError as error:
        raise FieldError(path, str(error)) from None
