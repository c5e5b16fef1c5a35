"""Starting each scheduler on equal terms, and reading what it uses from Linux."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hack.berth import Berth
from hack.controlplane import ControlPlane
from hack.process import Process

_CONFIG = {"clientConnection": {"qps": 5000, "burst": 5000}}
_PLUGINS = Path(__file__).with_name("plugins")


@contextlib.contextmanager
def fresh_control_plane(etcd_data: Path, *flags: str) -> Iterator[ControlPlane]:
    """A control plane that has filled its caches and gone idle."""
    with ControlPlane(["--etcd-compaction-interval=0", *flags], etcd_data=etcd_data) as plane:
        paths = [f"/api/v1/{kind}?resourceVersion=0&labelSelector=absent" for kind in ("pods", "nodes")]
        plane.apiserver.wait_until(lambda: all(plane.request("GET", path)[0] == 200 for path in paths))
        plane.apiserver.wait_until(lambda: is_idle(plane.apiserver))
        yield plane


@contextlib.contextmanager
def started(
    plane: ControlPlane,
    scheduler: str,
    berth_profile: Mapping[str, Any],
    *,
    ready: bool = False,
    **config: Any,
) -> Iterator[Process]:
    """Both schedulers get the fields in `config`."""
    config |= _CONFIG
    if scheduler == "kube-scheduler":
        with plane.scope():
            yield plane.start_kube_scheduler(config, ready=ready)
        return
    args = ["--plugin-dir", str(_PLUGINS)] if berth_profile else []
    berth = Berth(plane.kubeconfig, plane.directory, {**config, "profiles": [berth_profile]}, args)
    try:
        yield berth.wait_ready() if ready else berth
    finally:
        berth.kill()


def is_idle(process: Process) -> bool:
    before = cpu_seconds(process)
    time.sleep(0.3)
    return cpu_seconds(process) - before < 0.03


def cpu_seconds(process: Process) -> float:
    """User and system time of all its threads."""
    return time.clock_gettime(~process.pid << 3 | 2)  # As clock_getcpuclockid(3); /proc counts only in 10 ms.


def memory_mib(process: Process, key: str) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition(f"{key}:")[2].split()[0]) / 1024
