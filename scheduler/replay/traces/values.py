"""One cell of a trace as a number. Each function raises ValueError with the cause."""

import re
from decimal import Decimal

from scheduler.config.durations import NUMBER
from scheduler.config.errors import show
from scheduler.model.quantity import INT64_MAX, amount, parse_nanos

MAX_POD_CPUS = 1_000_000
MAX_POD_GPUS = 1024

_MEMORY = re.compile(rf"({NUMBER.pattern})\s*(?:([kmgtp])(i?))?(b?)", re.ASCII | re.IGNORECASE)


def parse_number(text: str, least: int, most: int) -> Decimal:
    if not NUMBER.fullmatch(text):
        raise ValueError(f"expected a number, got {show(text)}")
    if not least <= (number := Decimal(text)) <= most:
        raise ValueError(f"expected a number from {least:,} to {most:,}, got {show(text)}")
    return number


def parse_whole(text: str, least: int, most: int) -> int:
    """Spreadsheets and data frames write 2 as `2.0`."""
    if (number := parse_number(text, least, most)) != int(number):
        raise ValueError(f"expected a whole number, got {show(text)}")
    return int(number)


def parse_millicpus(text: str) -> int:
    number = text.removesuffix("m").rstrip()
    if not NUMBER.fullmatch(number):
        raise ValueError(f"expected a number of CPUs, such as 2, 0.5 or 500m, got {show(text)}")
    # To a nanocore first, so that the noise in 0.30000000000000004 is not rounded up to a millicore.
    cpus = round(float(number) / (1 if number == text else 1000), 9)
    if not 0 <= cpus <= MAX_POD_CPUS:
        raise ValueError(f"expected from 0 to {MAX_POD_CPUS:,} CPUs, got {show(text)}")
    return amount("cpu", parse_nanos(cpus))


def parse_milligpus(text: str) -> int:
    gpus = parse_number(text, 0, MAX_POD_GPUS)
    milligpus = round(gpus * 1000)
    if gpus and not milligpus:
        raise ValueError(f"{show(text)} is less than the smallest share of a card, 0.001")
    if milligpus > 1000 and milligpus % 1000:
        raise ValueError(f"expected whole cards, or a share of one card such as 0.5, got {show(text)}")
    return milligpus


def parse_bytes(text: str) -> int:
    """As in Kubernetes, `G` is 10^9 and `Gi` is 2^30. A `B` may follow either."""
    if not (match := _MEMORY.fullmatch(text)):
        raise ValueError(f"expected an amount of memory, such as 16Gi or 500M, got {show(text)}")
    number, prefix, binary, byte = match.groups("")
    if prefix == "m" and not (binary or byte):
        raise ValueError(f"{show(text)} is in thousandths of a byte to Kubernetes; write {number}Mi")
    power = "KMGTP".index(prefix.upper()) + 1 if prefix else 0
    nanos = parse_nanos(number) * (1024 if binary else 1000) ** power
    if nanos < 0:
        raise ValueError(f"{show(text)} is negative")
    if (size := amount("memory", nanos)) > INT64_MAX:
        raise ValueError(f"{show(text)} is past the limit of 8Ei")
    return size
