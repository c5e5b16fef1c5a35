"""Debian's programs, unpacked into the tools directory so that no package or service is installed."""

import html
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

from hack.tools import TOOLS

# Program -> package.
_PACKAGES = {
    "buildah": "buildah",
    "busybox": "busybox-static",
    "containerd": "containerd",
    "containerd-shim-runc-v2": "containerd",
    "ctr": "containerd",
    "debootstrap": "debootstrap",
    "ip": "iproute2",
    "patchelf": "patchelf",
    "runc": "runc",
}
UNPACKED = TOOLS.resolve() / "debian" / "root"
_HOME = UNPACKED.parent / "home"


def programs() -> Path:
    """A directory for $PATH that has all the programs. They are downloaded on first use."""
    directory = UNPACKED.parent / "bin"
    TOOLS.mkdir(exist_ok=True)
    with FileLock(TOOLS / "debian.lock"):
        if not all(_is_current(directory / name) for name in _PACKAGES):
            print(f"unpacking {', '.join(_PACKAGES)} in {UNPACKED}", file=sys.stderr)
            shutil.rmtree(UNPACKED.parent, ignore_errors=True)
            directory.mkdir(parents=True)
            _unpack(set(_PACKAGES.values()), UNPACKED)
            _prepare_buildah()
            for name in _PACKAGES:
                _write_launcher(directory / name)
    return directory


def chromium() -> tuple[Path, dict[str, str]]:
    """A headless Chromium and the variables that it needs. It is large, so it is downloaded by itself."""
    root = TOOLS / "chromium" / "root"
    fonts = root.parent / "fonts.conf"  # Written last. One font makes a page look the same on any machine.
    TOOLS.mkdir(exist_ok=True)
    with FileLock(TOOLS / "chromium.lock"):
        if not fonts.exists():
            print(f"unpacking chromium in {root}", file=sys.stderr)
            shutil.rmtree(root.parent, ignore_errors=True)
            root.mkdir(parents=True)
            _unpack({"chromium-headless-shell", "chromium-common", "fonts-roboto-unhinted"}, root)
            folders = '<dir prefix="relative">root/usr/share/fonts/truetype/roboto/unhinted/RobotoTTF</dir>'
            cache = f"<cachedir>{html.escape(str(root.parent))}/cache</cachedir>"
            fonts.write_text(f"<fontconfig>{folders}{cache}</fontconfig>")
    # PulseAudio keeps one of its libraries in a folder of its own.
    libraries = [_libraries(root), *map(str, root.glob("usr/lib/*/pulseaudio"))]
    variables = {"LD_LIBRARY_PATH": os.pathsep.join(libraries), "FONTCONFIG_FILE": str(fonts)}
    return root / "usr/lib/chromium/chromium-headless-shell", variables


def unpacked(name: str) -> Path:
    """The program's own file. Releases of Debian differ in where they put it."""
    candidates = (UNPACKED / each / name for each in ("usr/bin", "usr/sbin", "bin", "sbin"))
    return next(each for each in candidates if each.is_file() and not each.is_symlink())


def _unpack(packages: set[str], root: Path) -> None:
    """Unpack the packages, and those of their dependencies that this machine lacks."""
    with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
        # The package lists are our own, because the machine's may be old or absent.
        apt = ["apt-get", "-qq", "-o", f"Dir::State::lists={scratch}/lists", "-o", f"Dir::Cache={scratch}"]
        apt += ["-o", "Debug::NoLocking=true"]
        for name in ("lists", "archives"):
            Path(scratch, name, "partial").mkdir(parents=True)
        Path(scratch).chmod(0o755)
        # An unreachable source need not matter: the next command says if a package is missing.
        subprocess.run([*apt, "update"], check=False)
        only_download = ["--download-only", "--reinstall", "--no-install-recommends"]
        subprocess.run([*apt, "install", *only_download, *sorted(packages)], check=True)
        for package in Path(scratch, "archives").glob("*.deb"):
            subprocess.run(["dpkg", "--extract", package, root], check=True)


def _libraries(root: Path = UNPACKED) -> str:
    return os.pathsep.join(map(str, [*root.glob("usr/lib/*-linux-gnu*"), *root.glob("lib/*-linux-gnu*")]))


def _prepare_buildah() -> None:
    # For each RUN, buildah starts itself with an empty environment, and must still find its libraries.
    patch = ["--force-rpath", "--set-rpath", _libraries()]
    subprocess.run([unpacked("patchelf"), *patch, unpacked("buildah")], check=True)
    # It needs a signature policy, which it looks for only in /etc and in the home directory.
    shutil.copytree(UNPACKED / "etc/containers", _HOME / ".config/containers")


def _is_current(launcher: Path) -> bool:
    """Launchers and buildah hold absolute paths, so those of a checkout that has moved are of no use."""
    return launcher.exists() and f"export HOME={shlex.quote(str(_HOME))}\n" in launcher.read_text()


def _write_launcher(path: Path) -> None:
    """Write a script that runs the program of this name with its unpacked libraries and data."""
    variables = {
        "LD_LIBRARY_PATH": _libraries(),
        "DEBOOTSTRAP_DIR": str(UNPACKED / "usr/share/debootstrap"),
        "HOME": str(_HOME),
    }
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    path.write_text(f'#!/bin/sh\n{exports}exec {shlex.quote(str(unpacked(path.name)))} "$@"\n')
    path.chmod(0o755)
