"""`make e2e`: builds the image, then runs tests/e2e where a kubelet can run. Arguments go to pytest."""

import hashlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock, Timeout

from hack import debian, namespaces
from hack.deploy import CHART, ROOT
from hack.images import STORE_LOCK
from hack.tools import TOOLS, binary

_CONTROLLERS = {"cpu", "cpuacct", "cpuset", "memory", "devices", "freezer", "pids"}
# A test starts from the cluster that the one before it left, so nothing is learnt after a failure.
_PYTEST_FLAGS = ("--verbose", "--tb=short", "--exitfirst")


def unmet_requirement() -> str | None:
    """What this machine lacks, as the object of "needs"."""
    if os.geteuid() != 0:
        return "root, to run a kubelet and containerd"
    for program in ("apt-get", "dpkg", "unshare", "setpriv", "mount"):
        if not shutil.which(program):
            return f"a Debian machine: {program} is not on the path"
    mounted = {each for controllers in namespaces.own_cgroups() for each in controllers.split(",")}
    if missing := _CONTROLLERS - mounted:
        return (
            f"cgroup v1, but {namespaces.CGROUPS} lacks these controllers: {', '.join(sorted(missing))}. "
            "Use a virtual machine booted with systemd.unified_cgroup_hierarchy=0"
        )
    if not all(os.access(each, os.W_OK) for each in namespaces.own_cgroups().values()):
        return f"to write to {namespaces.CGROUPS}, which is read-only here"
    probe = ["unshare", "--pid", "--fork", "--mount", "--mount-proc", "--net", "--cgroup", "true"]
    if (tried := subprocess.run(probe, capture_output=True, text=True, check=False)).returncode:
        return f"to make namespaces, which is refused here: {tried.stderr.strip()}"
    if (os.cpu_count() or 1) < 2:
        return "two CPUs or more"
    for path in (ROOT, Path(sys.base_prefix), Path(tempfile.gettempdir())):
        for hidden in namespaces.HIDDEN_DIRECTORIES:
            if path.resolve().is_relative_to(hidden):
                return f"{path} to be outside {hidden}, which it replaces with a directory of its own"
    return None


def build_and_test(state: Path, arguments: list[str]) -> int:
    for program in ("etcd", "kubelet", "kubectl", "helm"):
        binary(program)  # The tests have no network to fetch them over.
    (state / "tmp").mkdir()
    env = {
        "PATH": f"{debian.programs()}{os.pathsep}{os.environ['PATH']}",
        "TMPDIR": str(state / "tmp"),
        "BERTH_E2E_BUILD": str(state),
    }
    # The chart must go on matching the image if the working tree is edited during the run.
    shutil.copytree(CHART, state / "chart")
    build = [sys.executable, "-m", "hack.images", str(state)]
    if status := namespaces.run(build, state, env, as_node=False):
        print("make e2e: the image was not built", file=sys.stderr)
        return status
    test = [sys.executable, "-m", "pytest", "tests/e2e/node_check.py", *_PYTEST_FLAGS, *arguments]
    return namespaces.run(test, state, env, as_node=True)


def main() -> int:
    if requirement := unmet_requirement():
        sys.exit(f"make e2e needs {requirement}.")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    # One name for each checkout lets a run remove what a killed run left. The cgroups have this name too.
    state = Path(tempfile.gettempdir(), f"berth-e2e-{hashlib.sha256(bytes(ROOT)).hexdigest()[:8]}")
    TOOLS.mkdir(exist_ok=True)
    try:
        with FileLock(STORE_LOCK, timeout=0):
            if state.exists():
                shutil.rmtree(state)
            state.mkdir(mode=0o700)
            try:
                return build_and_test(state, sys.argv[1:])
            finally:
                with namespaces.uninterrupted():
                    shutil.rmtree(state)
    except Timeout:
        sys.exit("make e2e or make image-test is already running in this checkout.")
    except KeyboardInterrupt:
        print("\nmake e2e was interrupted, and has cleaned up.", file=sys.stderr)
        return 130


if __name__ == "__main__":
    sys.exit(main())
