"""What a Slurm job held, from sacct's TRES lists and its older columns."""

import math
import re
from dataclasses import dataclass, field
from functools import cache

from scheduler.config.errors import show
from scheduler.replay.traces.decimal_marks import plain_count
from scheduler.replay.traces.rows import MAX_JOB_PODS
from scheduler.replay.traces.table import Table
from scheduler.replay.traces.values import MAX_POD_CPUS, MAX_POD_GPUS, parse_number, parse_whole

# Where two columns give a resource, the later one counts. What a job was given is what others could not have.
_COUNT_COLUMNS = {
    "ReqNodes": "node",
    "ReqCPUS": "cpu",
    "NNodes": "node",
    "NCPUS": "cpu",
    "AllocNodes": "node",
    "AllocCPUS": "cpu",
}
COLUMNS = ("ReqMem", "ReqTRES", *_COUNT_COLUMNS, "AllocTRES")

_GPU = "gres/gpu"
_NOT_HELD = ("billing", "energy", "gres/gpumem", "gres/gpuutil")
_MEMORY = re.compile(r"([0-9.]+)([KMGTP]?)([cn?]?)", re.IGNORECASE)
_COUNT_UNITS = {"K": 2**10, "M": 2**20}
_LARGEST = 10**12
_LONGEST_TRES = 2000


@dataclass(frozen=True, slots=True)
class Pods:
    """One for each of the job's nodes, with an equal part of its totals."""

    count: int
    millicpus: int
    memory: int
    gpus: int
    gpu_types: tuple[str, ...]
    is_uneven: bool
    """The GPUs do not divide by the nodes, and were rounded up."""


@dataclass(frozen=True, eq=False)
class _Cell:
    amounts: dict[str, int] = field(default_factory=dict)
    """By TRES name. `mem/cpu` and `mem/node` are memory for each CPU or node."""
    gpu_types: tuple[str, ...] = ()


def read_pods(table: Table) -> list[Pods]:
    def cells(name: str) -> list[_Cell]:
        if name in _COUNT_COLUMNS:
            return table.read(name, lambda text: _Cell({_COUNT_COLUMNS[name]: _count(text)}), nothing)
        return table.read(name, _required_memory if name == "ReqMem" else _tres, nothing, _LONGEST_TRES)

    nothing, split, pods = _Cell(), cache(_split), list[Pods]()
    columns = {name: cells(name) for name in COLUMNS}
    try:
        for row in zip(*columns.values(), strict=True):
            pods.append(split(*row))
    except ValueError as error:
        last_given = [name for name in COLUMNS if columns[name][len(pods)] is not nothing][-1]
        raise table.error(len(pods), last_given, str(error)) from None

    names = {name for column in columns.values() for cell in set(column) for name in cell.amounts}
    if others := sorted(names - {"node", "cpu", "mem", "mem/cpu", "mem/node", _GPU, *_NOT_HELD}):
        table.note(f"these resources were passed over: {', '.join(map(show, others[:10]))}")
    if "ReqTRES" not in table and "AllocTRES" not in table:
        table.note("there is no AllocTRES or ReqTRES column, so no job has a GPU")
    if "node" not in names:
        table.note("there is no NNodes column, so each job became one pod")
    table.note_rows(
        "the job's GPUs do not divide evenly among its nodes, so each pod's were rounded up",
        [each.is_uneven for each in pods],
    )
    return pods


def _split(*cells: _Cell) -> Pods:
    """From a row's cells, in the order of COLUMNS."""
    totals = {name: amount for cell in cells for name, amount in cell.amounts.items() if amount}
    nodes, cpus, gpus = totals.get("node", 1), totals.get("cpu", 0), totals.get(_GPU, 0)
    if nodes > MAX_JOB_PODS:
        raise ValueError(f"{nodes:,} nodes are more than the limit of {MAX_JOB_PODS:,} pods in a job")
    if cpus > nodes * MAX_POD_CPUS or gpus > nodes * MAX_POD_GPUS:
        raise ValueError(f"more than the limit of {MAX_POD_CPUS:,} CPUs or {MAX_POD_GPUS:,} GPUs on a node")
    memory = totals.get("mem") or totals.get("mem/node", 0) * nodes or totals.get("mem/cpu", 0) * cpus
    if memory >= 2**63 * nodes:
        raise ValueError("more than the limit of 8Ei of memory on a node")
    # AllocTRES has the type that a job happened to get, which it may not have needed.
    gpu_types = cells[COLUMNS.index("ReqTRES")].gpu_types
    return Pods(nodes, cpus * 1000 // nodes, memory // nodes, -(-gpus // nodes), gpu_types, gpus % nodes > 0)


def _tres(text: str) -> _Cell:
    """`cpu=8,mem=32G,gres/gpu:a100=4,gres/gpu=4` has four GPUs, and either of its last two may be absent."""
    amounts, typed = {}, {}
    for entry in filter(None, map(str.strip, text.split(","))):
        name, equals, value = map(str.strip, entry.lower().partition("="))
        if not equals:
            raise ValueError(f"expected a list such as cpu=8,mem=32G,gres/gpu=4, got {show(text)}")
        if name.startswith(f"{_GPU}:"):
            typed[name.partition(":")[2]] = _count(value)
        elif name == "mem":
            amounts[name] = _memory(value)[0]
        else:
            amounts[name] = _count(value) if name in ("node", "cpu", _GPU) else 0
    amounts.setdefault(_GPU, sum(typed.values()))
    return _Cell(amounts, tuple(name for name, count in typed.items() if count))


def _required_memory(text: str) -> _Cell:
    """Before Slurm 21.08 a last `c` or `n` said for each CPU or node. Since then it is the job's total."""
    size, scope = _memory(text)
    return _Cell({{"c": "mem/cpu", "n": "mem/node"}.get(scope, "mem"): size})


def _memory(text: str) -> tuple[int, str]:
    """Bytes, and the letter after the unit. Slurm's units are powers of 1,024, and M unless given."""
    if not (match := _MEMORY.fullmatch(text)):
        raise ValueError(f"expected an amount of memory, such as 32G, got {show(text)}")
    power = "KMGTP".index(match[2].upper() or "M") + 1
    return math.ceil(parse_number(match[1], 0, _LARGEST) * 1024**power), match[3].lower()


def _count(text: str) -> int:
    """sacct shortens 2,048 to `2K`."""
    if unit := _COUNT_UNITS.get(text[-1:].upper()):
        return round(parse_number(text[:-1], 0, _LARGEST) * unit)
    return parse_whole(plain_count(text), 0, _LARGEST)
