"""Runs a command in namespaces and child cgroups of its own, so that it leaves the machine as it was.

The first process of the new PID namespace is this module. When it ends, the kernel ends every other process
there, and the mounts go with them. Only the cgroups and the state directory are then left to remove.
"""

import contextlib
import errno
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")
_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}

# The kubelet writes these machine-wide settings unless it reads these values from them.
_KUBELET_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}
# The kubelet, containerd and buildah have fixed paths in these.
HIDDEN_DIRECTORIES = (Path("/var/lib"), Path("/var/log"), Path("/run"))


def own_cgroups() -> dict[str, Path]:
    """This process's cgroup in each mounted v1 hierarchy, by the hierarchy's controllers."""
    found = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        directory = _mount_point(controllers) / path.lstrip("/")
        if controllers and (directory / "tasks").exists():
            found[controllers] = directory
    return found


def run(command: Sequence[str | Path], state: Path, env: Mapping[str, str], *, as_node: bool) -> int:
    """Return the command's exit status, once all that it started has ended.

    `as_node` adds what a kubelet needs, and leaves the command no network but a loopback of its own.
    """
    unshare = ["unshare", "--pid", "--fork", "--kill-child", "--mount", "--mount-proc", "--uts", "--ipc"]
    if as_node:
        unshare += ["--net", "--cgroup"]
    first = [sys.executable, "-m", "hack.namespaces", str(state), "node" if as_node else "build"]
    with _child_cgroups(state.name) as cgroups:

        def join() -> None:
            for cgroup in cgroups:
                (cgroup / "cgroup.procs").write_text("0")

        # The parent-death signal covers a SIGKILL to us. In a session of its own, the command does not get
        # the terminal's Ctrl-C, so it ends in one way only.
        process = subprocess.Popen(
            ["setpriv", "--pdeathsig=KILL", *unshare, *first, *command],
            stdin=subprocess.DEVNULL,
            env={**os.environ, **env},
            preexec_fn=join,
            start_new_session=True,
        )
        try:
            return process.wait()
        finally:
            process.kill()
            process.wait()


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Delay Ctrl-C and its like until the block ends, so that a second one cannot stop a clean-up."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextlib.contextmanager
def _child_cgroups(name: str) -> Iterator[list[Path]]:
    children = [parent / name for parent in own_cgroups().values()]
    try:
        for child in children:
            _remove_cgroup(child)  # A run that was killed leaves its cgroups.
            child.mkdir()
            # A new cpuset is empty, and no process can join it until it is filled in.
            for setting in ("cpuset.cpus", "cpuset.mems"):
                if (child / setting).exists():
                    (child / setting).write_text((child.parent / setting).read_text())
        yield children
    finally:
        with uninterrupted():
            for child in children:
                _remove_cgroup(child)


def _remove_cgroup(cgroup: Path) -> None:
    """Remove a cgroup and those below it. Each is busy until its last process has exited."""
    deadline = time.monotonic() + 60
    while cgroup.exists():
        try:
            for directory, _, _ in os.walk(cgroup, topdown=False):
                Path(directory).rmdir()
        except OSError as error:
            if error.errno != errno.EBUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def _mount_point(controllers: str) -> Path:
    return CGROUPS / controllers.removeprefix("name=")


def _mount(*args: str | Path) -> None:
    subprocess.run(["mount", "--no-mtab", *args], check=True)


def _hide(directory: Path, state: Path) -> None:
    private = state / directory.name
    private.mkdir(exist_ok=True)
    _mount("--bind", private, directory)


def _prepare_node(state: Path) -> None:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    for directory in HIDDEN_DIRECTORIES:
        _hide(directory, state)
    for name, value in _KUBELET_SYSCTLS.items():
        private = state / name.replace("/", ".")
        private.write_text(f"{value}\n")
        _mount("--bind", private, f"/proc/sys/{name}")

    # A hierarchy that is mounted inside the cgroup namespace has our child cgroup as its root.
    hierarchies = own_cgroups()
    subprocess.run(["umount", "--no-mtab", "--recursive", CGROUPS], check=True)
    _mount("--types=tmpfs", "tmpfs", CGROUPS)
    for controllers in hierarchies:
        point = _mount_point(controllers)
        point.mkdir()
        options = f"none,{controllers}" if controllers.startswith("name=") else controllers
        _mount("--types=cgroup", f"--options={options}", "cgroup", point)
        if "," in controllers:
            for each in controllers.split(","):
                (CGROUPS / each).symlink_to(point.name)
    # unshare has made every mount private, so these are shared with the containers and not with the machine.
    _mount("--make-rshared", "/")


def _first_process(state: Path, purpose: str, command: Sequence[str]) -> int:
    if os.getpid() != 1:
        sys.exit("hack.namespaces changes mounts, so it runs only in the namespaces that `make e2e` makes")
    if purpose == "node":
        _prepare_node(state)
    else:
        # A build needs the network, and /etc/resolv.conf can be a link into /run.
        _hide(Path("/var/lib"), state)
    child = subprocess.Popen(command)
    # Orphans become our children, and a container does not count as stopped until it is reaped.
    while (ended := os.wait())[0] != child.pid:
        pass
    return os.waitstatus_to_exitcode(ended[1])


if __name__ == "__main__":
    sys.exit(_first_process(Path(sys.argv[1]), sys.argv[2], sys.argv[3:]))
