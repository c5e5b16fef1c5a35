"""`format.dns1123Label()` and its like.

`validate` gives as many complaints as Kubernetes does. Their wording, which changes between its releases,
is berth's own.
"""

import re
from collections.abc import Callable
from datetime import date
from functools import partial

from scheduler.plugins.devices.cel.library import urls
from scheduler.plugins.devices.cel.library.table import Table, succeeds
from scheduler.plugins.devices.cel.values import NONE, Format, Optional

STEPS, LENGTH_PER_STEP = 20, 1

_Validator = Callable[[str], list[str]]

_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(?:\.{_LABEL})*"
_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?"
_UUID = r"(?i)[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"
_BASE64 = r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{4})"
_TIME = r"(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:.[0-9]+)?(?:z|[+-][0-9]{2}:[0-9]{2})"


def _matching(pattern: str, most_bytes: int | None = None) -> _Validator:
    def complaints(text: str) -> list[str]:
        too_long = most_bytes is not None and len(text.encode()) > most_bytes
        return [f"must be no more than {most_bytes} bytes"] * too_long + (
            [] if re.fullmatch(pattern, text) else [f"must match the regular expression '{pattern}'"]
        )

    return complaints


def _passing(test: Callable[[str], bool], complaint: str) -> _Validator:
    return lambda text: [] if test(text) else [complaint]


def _prefix_of(validator: _Validator) -> _Validator:
    """A generated suffix will follow, so a final dash and the character before it count as one letter."""
    return lambda text: validator(f"{text[:-2]}a" if len(text) > 1 and text.endswith("-") else text)


def _qualified_name(text: str) -> list[str]:
    *prefixes, name = text.split("/")
    if len(prefixes) > 1:
        return ["must have at most one '/'"]
    complaints = []
    for prefix in prefixes:
        complaints += _matching(_SUBDOMAIN, 253)(prefix) if prefix else ["prefix part must be non-empty"]
    return complaints + ["name part must be non-empty"] * (not name) + _matching(_NAME, 63)(name)


def _is_date(text: str) -> bool:
    # Python has no year 0, which is a leap year as 2000 is.
    return bool(re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text)) and succeeds(date.fromisoformat)(
        text.replace("0000", "2000")
    )


def _is_datetime(text: str) -> bool:
    day, *times = text.lower().split("t")
    return bool(times and _is_date(day) and re.fullmatch(_TIME, times[0]))


_VALIDATORS: dict[str, _Validator] = {
    "dns1123Label": _matching(_LABEL, 63),
    "dns1123Subdomain": _matching(_SUBDOMAIN, 253),
    "dns1035Label": _matching(r"[a-z](?:[-a-z0-9]*[a-z0-9])?", 63),
}
_VALIDATORS |= {f"{name}Prefix": _prefix_of(validator) for name, validator in _VALIDATORS.items()}
_VALIDATORS |= {
    "qualifiedName": _qualified_name,
    "labelValue": _matching(f"(?:{_NAME})?", 63),
    "uri": _passing(succeeds(urls.parse), "invalid URI"),
    "uuid": _matching(_UUID),
    "byte": _matching(_BASE64),
    "date": _passing(_is_date, "invalid date"),
    "datetime": _passing(_is_datetime, "invalid datetime"),
}


def _validate(named: Format, text: str) -> Optional:
    complaints = _VALIDATORS[named.name](text)
    return Optional(True, complaints) if complaints else NONE


FUNCTIONS: Table = {
    "format::named(string)": lambda name: Optional(True, Format(name)) if name in _VALIDATORS else NONE,
    "namedformat.validate(string)": _validate,
    **{f"format::{name}()": partial(Format, name) for name in _VALIDATORS},
}
