"""Semantic versions."""

import re

from scheduler.plugins.devices.cel.library.table import Table, comparisons, succeeds
from scheduler.plugins.devices.cel.meter import spend
from scheduler.plugins.devices.cel.values import UINT_RANGE, Semver

STEPS, LENGTH_PER_STEP = 6, 1

_IDENTIFIERS = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_SEMVER = re.compile(rf"(\d+)\.(\d+)\.(\d+)(?:-({_IDENTIFIERS}))?(?:\+{_IDENTIFIERS})?", re.ASCII)
_LEADING_ZEROS = re.compile(r"^0+(?=[0-9])")


def _number(digits: str) -> int:
    if _LEADING_ZEROS.match(digits) or len(digits) > 20 or int(digits) not in UINT_RANGE:
        raise ValueError(f"{digits!r} is not a number of a semantic version")
    return int(digits)


def parse(text: str, normalize: bool = False) -> Semver:
    """To normalize is to accept a leading `v`, leading zeros, and a missing minor or patch number."""
    if normalize:
        parts = [_LEADING_ZEROS.sub("", part) for part in text.removeprefix("v").split(".", 2)]
        parts = [f"0{part}" if len(part) > 1 and not part[0].isdigit() else part for part in parts]
        text = ".".join([*parts, "0", "0"][:3])
    if not (match := _SEMVER.fullmatch(text)):
        raise ValueError(f"{text!r} is not a semantic version")
    identifiers = match[4].split(".") if match[4] else []
    spend(5 + 2 * len(identifiers))
    pre_release = tuple((False, _number(each)) if each.isdigit() else (True, each) for each in identifiers)
    return Semver(
        _number(match[1]), _number(match[2]), _number(match[3]), not pre_release, pre_release, len(text)
    )


def _signed(number: int) -> int:
    return number - 2**64 if number >= 2**63 else number


FUNCTIONS: Table = {
    "semver(string)": parse,
    "semver(string, bool)": parse,
    "isSemver(string)": succeeds(parse),
    "isSemver(string, bool)": succeeds(parse),
    "semver.major()": lambda version: _signed(version.major),
    "semver.minor()": lambda version: _signed(version.minor),
    "semver.patch()": lambda version: _signed(version.patch),
    **comparisons("semver", lambda version: version.length >> 4),
}
