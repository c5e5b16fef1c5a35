"""Two public traces as jobs and nodes. The project does not ship their files."""

import csv
import math
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

PHILLY_CREDIT = (
    'Philly trace (CC-BY-4.0): Jeon et al., "Analysis of Large-Scale Multi-Tenant GPU Clusters for DNN'
    ' Training Workloads", USENIX ATC 2019; as extracted in github.com/siasosp23/artifacts.'
)
OPENB_CREDIT = (
    'Alibaba\'s openb trace: Weng et al., "Beware of Fragmentation", USENIX ATC 2023;'
    " from github.com/hkust-adsl/kubernetes-scheduler-simulator (Apache-2.0)."
)

HOUR, DAY, WEEK = 3600, 86400, 7 * 86400
PHILLY_NODE_GPUS = 8
_ROUND_LIMITS = (HOUR // 4, HOUR, 4 * HOUR, 12 * HOUR, DAY, 3 * DAY, WEEK, 2 * WEEK, 9 * WEEK)
_MARGIN = 1.5

TIME_LIMITS: dict[str, Callable[[int], int | None]] = {
    "derived": lambda duration: min(
        (limit for limit in _ROUND_LIMITS if limit >= _MARGIN * duration), default=_ROUND_LIMITS[-1]
    ),
    "day": lambda duration: DAY,
    "none": lambda duration: None,
}
"""Philly has no limits. Derived ones tell a scheduler more than real users' would."""


@dataclass(frozen=True, slots=True)
class Job:
    """The requests are those of each pod."""

    name: str
    submit: int
    duration: int | None
    pods: int
    milligpus: int
    millicpus: int = 0
    mebibytes: int = 0
    gpu_models: tuple[str, ...] = ()
    team: str = ""
    time_limit: int | None = None
    preferred_topology: str = ""

    @property
    def gpus(self) -> float:
        """Of all its pods together."""
        return self.pods * self.milligpus / 1000


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    gpus: int
    millicpus: int = 96_000
    mebibytes: int = 2**20
    gpu_model: str = "unknown"
    block: str = ""
    rack: str = ""
    """Unique within its block."""


def philly_jobs(folder: Path, first_week: int, weeks: int, limits: str) -> list[Job]:
    """Those submitted in these weeks, in order. Week 0 starts with the trace's first job."""
    path = folder / "philly.csv"
    origin = datetime.fromisoformat(min(row["timestamp"] for row in _rows(path)))
    window = []
    for row in _rows(path):
        submit = int((datetime.fromisoformat(row["timestamp"]) - origin).total_seconds())
        if first_week <= submit // WEEK < first_week + weeks:
            duration = max(1, round(float(row["duration"])))
            window.append((submit, duration, int(row["num_gpus"]), row["cluster"]))
    window.sort()
    jobs = []
    for number, (submit, duration, gpus, team) in enumerate(window):
        pods = math.ceil(gpus / PHILLY_NODE_GPUS)
        jobs.append(
            Job(
                f"job-{number:06}",
                submit - window[0][0],
                duration,
                pods,
                milligpus=math.ceil(gpus / pods) * 1000,
                team=f"team-{team}",
                time_limit=TIME_LIMITS[limits](duration),
            )
        )
    return jobs


def philly_nodes(count: int) -> list[Node]:
    return [Node(f"node-{number:04}", PHILLY_NODE_GPUS) for number in range(count)]


def in_racks(nodes: Sequence[Node], per_rack: int, racks_per_block: int) -> list[Node]:
    """The trace does not say where its nodes stood, so they are put into racks in turn."""
    places = (divmod(number // per_rack, racks_per_block) for number in range(len(nodes)))
    return [
        replace(node, block=f"block-{block}", rack=f"rack-{rack}")
        for node, (block, rack) in zip(nodes, places, strict=True)
    ]


def team_minimums(jobs: Sequence[Job], gpus: int) -> dict[str, int]:
    """The trace has no quotas, so each team is owed GPUs in proportion to the GPU time that it asks for."""
    asked = Counter[str]()
    for job in jobs:
        asked[job.team] += round(job.gpus * (job.duration or 0))
    return {team: gpus * asked[team] // asked.total() for team in sorted(asked)}


def openb_nodes(folder: Path, count: int | None, seed: int) -> list[Node]:
    """All of them, or a sample of at most `count`."""
    nodes = [
        Node(row["sn"], int(row["gpu"]), int(row["cpu_milli"]), int(row["memory_mib"]), row["model"])
        for row in _rows(folder / "openb_node_list_gpu_node.csv")
    ]
    return random.Random(seed).sample(nodes, count) if count and count < len(nodes) else nodes


def openb_jobs(folder: Path, gpus: float, seed: int) -> list[Job]:
    """As in the paper: pods that never end, in random order, until together they ask for these GPUs."""
    jobs, asked = list[Job](), 0
    for second, row in enumerate(_drawn(list(_rows(folder / "openb_pod_list_default.csv")), seed)):
        milligpus = int(row["num_gpu"]) * int(row["gpu_milli"])
        if (asked := asked + milligpus) > gpus * 1000:
            break
        requests = milligpus, int(row["cpu_milli"]), int(row["memory_mib"])
        models = tuple(filter(None, row["gpu_spec"].split("|")))
        jobs.append(Job(f"job-{second:06}", second, None, 1, *requests, models))
    return jobs


def _drawn(rows: list[dict[str, str]], seed: int) -> Iterator[dict[str, str]]:
    """Each row once, and then any, without end."""
    draw = random.Random(seed)
    yield from draw.sample(rows, len(rows))
    while True:
        yield draw.choice(rows)


def _rows(path: Path) -> Iterator[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        yield from csv.DictReader(file)
