"""promtool, which conda-forge's prometheus package lacks."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from filelock import FileLock

from hack.tools import TOOLS


def promtool():
    """The one on PATH, or else Debian's, unpacked into the tools directory. That needs no root."""
    if found := shutil.which("promtool"):
        return Path(found)
    target = TOOLS / "promtool"
    TOOLS.mkdir(exist_ok=True)
    with FileLock(TOOLS / "promtool.lock"):
        if not target.exists():
            _unpack(target)
    return target


def _unpack(target):
    assert shutil.which("apt-get"), "put promtool on PATH; it comes with Prometheus"
    with tempfile.TemporaryDirectory(dir=TOOLS) as scratch:
        directory = Path(scratch)
        (directory / "lists" / "partial").mkdir(parents=True)
        apt = ["apt-get", "-qq", f"-oDir::State::Lists={directory}/lists", f"-oDir::Cache={directory}"]
        subprocess.run([*apt, "update"], check=False)  # One unreachable source need not matter.
        # Newer releases split promtool off from prometheus.
        for package in ("promtool", "prometheus"):
            if subprocess.run([*apt, "download", package], cwd=directory, check=False).returncode == 0:
                break
        else:
            raise AssertionError("apt has no promtool; put one on PATH")
        subprocess.run(["dpkg-deb", "--extract", *directory.glob("*.deb"), directory / "root"], check=True)
        (directory / "root/usr/bin/promtool").rename(target)
