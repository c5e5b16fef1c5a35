"""Generates a trace of a shared GPU cluster, and its nodes, for `berth replay`.

As in public traces, most jobs are small and short, a few large and long ones take most of the GPU time,
and more arrive by day than by night. The same arguments always give the same files.
"""

import argparse
import csv
import json
import math
import random
from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Any

HOUR, DAY = 3600, 86400
NODE_GPUS, NODES_IN_RACK = 8, 8
MODEL = "NVIDIA-A100-SXM4-80GB"
LONGEST_JOB = 3 * DAY
TIME_LIMITS = (HOUR // 4, HOUR, 4 * HOUR, 12 * HOUR, DAY, 3 * DAY, 7 * DAY)

_WEIGHTS_OF_GPUS = {1: 62, 2: 12, 4: 11, 8: 10, 16: 3, 32: 1.5, 64: 0.5}
_WEIGHTS_OF_PRIORITIES = {0: 90, 100: 7, -100: 3}
_DURATION_SIGMA = 1.6
_CPUS_FOR_GPU, _GIB_FOR_GPU = 8, 64


@dataclass(frozen=True)
class Team:
    name: str
    weight: float
    """Its part of the jobs."""
    median_duration: float
    busiest_hour: int
    largest_job: int
    """In GPUs."""


TEAMS = (
    Team("vision", 30, 25 * 60, 14, 16),
    Team("language", 20, 40 * 60, 15, 64),
    Team("speech", 20, 20 * 60, 11, 8),
    Team("robotics", 12, 30 * 60, 17, 32),
    Team("ranking", 18, 10 * 60, 10, 4),
)


@dataclass
class Job:
    """The fields are the trace's columns."""

    name: str
    submit: int
    duration: int
    pods: int
    gpu: int
    cpu: int
    memory: str
    team: str
    priority: int
    time_limit: int


def generate_jobs(count: int, nodes: int, load: float = 0.9, seed: int = 1) -> list[Job]:
    """In order of arrival. `load` is the GPU time that they ask for, over what the nodes have meanwhile."""
    draw = random.Random(seed)
    teams = draw.choices(TEAMS, [team.weight for team in TEAMS], k=count)
    # A job that took more than half of the cluster would make every figure about that one job.
    jobs = [_job(draw, team, most_gpus=max(1, nodes // 2) * NODE_GPUS) for team in teams]
    span = sum(job.pods * job.gpu * job.duration for job in jobs) / (load * nodes * NODE_GPUS)
    for job, team in zip(jobs, teams, strict=True):
        job.submit = _arrival(draw, team, span)
    jobs.sort(key=lambda job: job.submit)
    for number, job in enumerate(jobs, 1):
        job.name = f"{job.team}-{number}"
    return jobs


def _job(draw: random.Random, team: Team, most_gpus: int) -> Job:
    sizes = [gpus for gpus in _WEIGHTS_OF_GPUS if gpus <= min(team.largest_job, most_gpus)]
    [gpus] = draw.choices(sizes, [_WEIGHTS_OF_GPUS[size] for size in sizes])
    [priority] = draw.choices(list(_WEIGHTS_OF_PRIORITIES), list(_WEIGHTS_OF_PRIORITIES.values()))
    median = team.median_duration * gpus**0.3
    duration = min(LONGEST_JOB, math.ceil(draw.lognormvariate(math.log(median), _DURATION_SIGMA)))
    guess = duration * draw.uniform(1.1, 4)  # People ask for more than they need, in round figures.
    gpu = min(gpus, NODE_GPUS)
    return Job(
        name="",
        submit=0,
        duration=duration,
        pods=gpus // gpu,
        gpu=gpu,
        cpu=gpu * _CPUS_FOR_GPU,
        memory=f"{gpu * _GIB_FOR_GPU}Gi",
        team=team.name,
        priority=priority,
        time_limit=next((limit for limit in TIME_LIMITS if limit >= guess), TIME_LIMITS[-1]),
    )


def _arrival(draw: random.Random, team: Team, span: float) -> int:
    """The trace starts at midnight before a Monday."""
    while True:
        time = draw.uniform(0, span)
        activity = 0.6 + 0.4 * math.cos(2 * math.pi * (time - team.busiest_hour * HOUR) / DAY)
        is_weekend = time // DAY % 7 >= 5
        if draw.random() < activity * (0.5 if is_weekend else 1):
            return int(time)


def generate_nodes(count: int) -> list[dict[str, Any]]:
    return [
        {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {
                "name": (name := f"gpu-{number:0{len(str(count - 1))}}"),
                "labels": {
                    "kubernetes.io/hostname": name,
                    "example.com/rack": f"rack-{number // NODES_IN_RACK}",
                    "nvidia.com/gpu.product": MODEL,
                },
            },
            "status": {
                "allocatable": {"cpu": "96", "memory": "1Ti", "pods": "110", "nvidia.com/gpu": str(NODE_GPUS)}
            },
        }
        for number in range(count)
    ]


def write(folder: Path, jobs: Sequence[Job], nodes: int) -> tuple[Path, Path]:
    """The paths of the trace and of the nodes."""
    folder.mkdir(parents=True, exist_ok=True)
    trace, cluster = folder / "trace.csv", folder / "nodes.json"
    with trace.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(field.name for field in fields(Job))
        writer.writerows(map(astuple, jobs))
    cluster.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": generate_nodes(nodes)}))
    return trace, cluster


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m hack.traces", description=__doc__)
    parser.add_argument("folder", type=Path, help="where trace.csv and nodes.json are written")
    parser.add_argument("--jobs", type=int, default=2000)
    parser.add_argument("--nodes", type=int, default=16, help=f"of {NODE_GPUS} GPUs each")
    parser.add_argument("--load", type=float, default=0.9, help="GPU time asked for, over GPU time there is")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if not all(0 < value < math.inf for value in (options.jobs, options.nodes, options.load)):
        parser.error("--jobs, --nodes and --load must be above 0")
    jobs = generate_jobs(options.jobs, options.nodes, options.load, options.seed)
    print(*write(options.folder, jobs, options.nodes))


if __name__ == "__main__":
    main()
