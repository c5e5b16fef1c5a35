"""Boots a local control plane, lets berth place a sample workload, and then replays a generated trace."""

import argparse
import contextlib
import json
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from hack import traces
from hack.berth import BERTH, Berth
from hack.controlplane import ControlPlane
from hack.tools import binary

WORKLOAD = Path(__file__).with_name("demo.yaml")
TRACE_JOBS, TRACE_NODES = 1500, 8
METRICS = (
    "scheduler_schedule_attempts_total",
    "scheduler_pending_pods",
    "scheduler_scheduling_algorithm_duration_seconds_sum",
    "scheduler_scheduling_algorithm_duration_seconds_count",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", action="store_true", help="go on running until interrupted")
    keep = parser.parse_args().keep
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    console = Console(highlight=False)
    kubectl = binary("kubectl")

    console.print("Starting etcd, kube-apiserver and berth on loopback")
    with ControlPlane() as plane, contextlib.ExitStack() as running:
        # With a Lease, by which `berth explain` knows that it runs.
        berth = Berth(plane.kubeconfig, plane.directory, {"leaderElection": {"leaderElect": True}})
        running.callback(berth.kill)
        berth.wait_ready()
        subprocess.run([kubectl, "--kubeconfig", plane.kubeconfig, "create", "-f", WORKLOAD], check=True)
        berth.wait_until(lambda: all(_outcome(pod) for pod in _pods(plane)))

        table = Table("pod", "node", "why it waits", box=None)
        for pod in _pods(plane):
            node = pod["spec"].get("nodeName")
            table.add_row(pod["metadata"]["name"], node or "-", Text("" if node else _outcome(pod)))
        console.print("", table, "")
        for line in berth.get("/metrics")[1].splitlines():
            if line.startswith(METRICS):
                print(line)

        if keep:
            path = ":".join(str(program.parent) for program in (kubectl, binary("helm"), BERTH))
            print(f"\nexport KUBECONFIG={shlex.quote(str(plane.kubeconfig))} PATH={shlex.quote(path)}:$PATH")
            print(f"Metrics: http://127.0.0.1:{berth.port}/metrics\nLog: {berth.log_path}")
            print("Ctrl-C stops everything.", flush=True)
            berth.wait_until(lambda: False, timeout=float("inf"))
    _replay()


def _replay() -> None:
    print(f"\nReplaying {TRACE_JOBS:,} generated jobs on {TRACE_NODES} GPU nodes, with no cluster")
    print("$ berth replay trace.csv nodes.json --preset gpu\n", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        files = traces.write(Path(folder), traces.generate_jobs(TRACE_JOBS, TRACE_NODES), TRACE_NODES)
        subprocess.run([BERTH, "replay", *files, "--preset", "gpu"], check=True)


def _pods(plane: ControlPlane) -> list[dict[str, Any]]:
    return list(json.loads(plane.request("GET", "/api/v1/pods")[1])["items"])


def _outcome(pod: dict[str, Any]) -> str:
    """The pod's node, or else why it has none; empty until berth has decided."""
    messages = (each.get("message", "") for each in pod["status"].get("conditions", []))
    return str(pod["spec"].get("nodeName") or "".join(messages))


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        print("\nStopped.", file=sys.stderr)
