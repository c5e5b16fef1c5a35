"""Kubernetes quantities, read exactly."""

import re

from scheduler.model.memo import memoized

NANO = 10**9
INT64_MAX = 2**63 - 1

_SYNTAX = re.compile(r"([+-]?)(\d*)(?:\.(\d*))?(?:([KMGTPE]i)|[eE]([+-]?\d+)|([numkMGTPE]?))", re.ASCII)
_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
# `1e999999999` is a valid quantity. Past this exponent it is merely huge, and cheap to compute.
_MAX_EXPONENT = 400


@memoized
def parse_nanos(quantity: str | int | float) -> int:
    """The quantity in billionths, the API's own precision; anything finer rounds away from zero."""
    match = _SYNTAX.fullmatch(str(quantity).strip())
    if match is None or not (match[2] or match[3]):
        raise ValueError(f"{quantity!r} is not a quantity (such as 500m, 2 or 1.5Gi)")
    sign, whole, fraction, binary, exponent, decimal = match.groups("")
    power = (int(exponent) if exponent else _DECIMAL[decimal]) + 9 - len(fraction)
    power = max(-_MAX_EXPONENT, min(power, _MAX_EXPONENT))
    digits = int(whole + fraction) * _BINARY.get(binary, 1)
    nanos: int = digits * 10**power if power >= 0 else -(-digits // 10**-power)
    return -nanos if sign == "-" else nanos


@memoized
def format_nanos(nanos: int) -> str:
    """The shortest exact quantity. Binary suffixes start at Mi, since 2048 is more often a count than 2Ki."""
    units = {suffix: 10 ** (power + 9) for suffix, power in _DECIMAL.items()}
    units |= {suffix: size * NANO for suffix, size in _BINARY.items() if suffix != "Ki"}
    return min((f"{nanos // unit}{suffix}" for suffix, unit in units.items() if not nanos % unit), key=len)


def amount(resource: str, nanos: int) -> int:
    """Round up to the unit that scheduling counts in: millicores for cpu, else whole units."""
    return -(-nanos // (NANO // 1000 if resource == "cpu" else NANO))


def parse_amounts(quantities: dict[str, str | int | float]) -> dict[str, int]:
    return {resource: amount(resource, parse_nanos(value)) for resource, value in quantities.items()}
