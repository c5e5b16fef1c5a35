"""How fairly backlogged teams are served, and what a thousand teams cost. It needs no cluster."""

import argparse
import json
import random
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks import public_traces
from benchmarks.public_traces import DAY, HOUR, TIME_LIMITS, Job
from benchmarks.replay import replay, write_input
from benchmarks.report import table
from scheduler.config import parse_config
from scheduler.core.decisions import Placement
from scheduler.loading import registry_with
from scheduler.simulation.memory import MemoryCluster

_GPU = "nvidia.com/gpu"
# Each team's weight, and the GPUs that its jobs ask for.
_TEAMS = {
    "small": (1, (1, 1, 2)),
    "mixed": (2, (1, 1, 2, 4, 8)),
    "nodes": (2, (4, 8, 8)),
    "gangs": (3, (8, 16, 32)),
}
_LOAD = 1.3
_NODES = 16
_DAYS = 4


def backlog(seed: int, limits: str) -> list[Job]:
    """Each team asks for more than its share, and a quarter of that is there from the start."""
    dice, jobs = random.Random(seed), list[Job]()
    for team, (weight, sizes) in _TEAMS.items():
        wanted, asked = _LOAD * _share(weight) * _NODES * 8 * _DAYS * DAY, 0
        while asked < wanted:
            gpus, duration = dice.choice(sizes), round(HOUR * 2 ** dice.uniform(-2, 3))
            submit, asked = max(0, round((asked / wanted - 0.25) * _DAYS * DAY)), asked + gpus * duration
            pods, limit = -(-gpus // 8), TIME_LIMITS[limits](duration)
            jobs.append(
                Job(f"j{len(jobs)}", submit, duration, pods, gpus // pods * 1000, team=team, time_limit=limit)
            )
    return jobs


def _share(weight: int) -> float:
    return weight / sum(each for each, _ in _TEAMS.values())


def fairness(seed: int, limits: str) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        files = write_input(Path(folder), backlog(seed, limits), public_traces.philly_nodes(_NODES), {})
        teams = Path(folder, "teams.json")
        items = [_team(name, weight=weight) for name, (weight, _) in _TEAMS.items()]
        teams.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        replay(files, [str(teams)])
        jobs = json.loads(Path(folder, "result.json").read_bytes())["jobs"]
    end, used = _DAYS * DAY, Counter[str]()
    for job in jobs:
        used[job["team"]] += job["gpus"] * sum(
            min(run["end"], end) - min(run["start"], end) for run in job["runs"]
        )
    started = [job for job in jobs if job["runs"][0]["start"] < end]
    evicted = sum(any(run["evicted"] and run["end"] < end for run in job["runs"]) for job in started)
    parts = {
        f"{name}, {_share(weight):.1%}": f"{used[name] / used.total():.1%}"
        for name, (weight, _) in _TEAMS.items()
    }
    return {"limits": limits, "seed": str(seed), **parts} | {
        "GPUs in use": f"{used.total() / (_NODES * 8 * end):.1%}",
        "jobs evicted": f"{evicted / len(started):.2%}",
    }


def cost(teams: int, nodes: int, waiting: int) -> dict[str, str]:
    """The cluster is full. Then pods end one at a time, and a new one arrives with each."""
    registry, dice = registry_with(), random.Random(1)
    cluster = MemoryCluster(parse_config({}, registry.catalog(), preset="gpu"), registry)
    cluster.victims_leave = True
    for number in range(teams):
        cluster.apply(_team(f"t{number}"))
    for number in range(nodes):
        status = {"allocatable": {"cpu": "96", "pods": "110", _GPU: "8"}}
        cluster.apply(
            {"apiVersion": "v1", "kind": "Node", "metadata": {"name": f"n{number}"}, "status": status}
        )

    def pod(number: int, gpus: int, node: str = "") -> dict[str, Any]:
        metadata = {
            "name": f"p{number}",
            "namespace": "default",
            "labels": {"berth.scheduler/team": f"t{number % teams}"},
            "annotations": {"berth.scheduler/time-limit": f"{dice.choice((1, 4, 24))}h"},
            "creationTimestamp": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(cluster.clock.now())),
        }
        containers = [{"name": "main", "resources": {"requests": {"cpu": "1", _GPU: str(gpus)}}}]
        spec = {"schedulerName": "berth", "nodeName": node, "containers": containers}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    def decide_all() -> Counter[bool]:
        placed = Counter[bool]()
        while outcomes := cluster.step():
            placed[isinstance(outcomes[0], Placement)] += 1
        return placed

    running = [pod(number, 4, f"n{number // 2}") for number in range(2 * nodes)]
    for manifest in (*running, *(pod(2 * nodes + n, dice.choice((1, 2, 4))) for n in range(waiting))):
        cluster.apply(manifest)
    started = time.process_time()
    refusals, refused_at, decisions = decide_all().total(), time.process_time(), Counter[bool]()
    for number, manifest in enumerate(dice.sample(running, nodes // 5)):
        cluster.clock.advance(0.2)
        cluster.delete(manifest)
        cluster.apply(pod(2 * nodes + waiting + number, dice.choice((1, 2, 4))))
        decisions += decide_all()
    seconds = time.process_time() - refused_at
    return {
        "teams": f"{teams:,}",
        "first refusal, ms": f"{1e3 * (refused_at - started) / refusals:.2f}",
        "later decision, ms": f"{1e3 * seconds / decisions.total():.2f}",
        "for each pod placed, ms": f"{1e3 * seconds / decisions[True]:.2f}",
    }


def _team(name: str, **spec: object) -> dict[str, Any]:
    spec = {"namespaces": ["*"], **spec}
    return {
        "apiVersion": "berth.scheduler/v1alpha1",
        "kind": "Team",
        "metadata": {"name": name},
        "spec": spec,
    }


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.teams", description=__doc__)
    parser.add_argument("what", choices=("fairness", "cost"))
    parser.add_argument("--seeds", type=int, default=2, help="for fairness (default: 2)")
    parser.add_argument("--scale", type=float, default=1, help="for cost: of 5,000 nodes and 20,000 jobs")
    options = parser.parse_args(arguments)
    if options.what == "fairness":
        rows = [fairness(seed, limits) for limits in ("derived", "none") for seed in range(options.seeds)]
    else:
        rows = [
            cost(teams, round(5000 * options.scale), round(20_000 * options.scale)) for teams in (1, 1000)
        ]
    print(table(rows))


if __name__ == "__main__":
    main()
