"""berth's image built with buildah, as root, without pulling anything. The base is a minimal Debian."""

import hashlib
import os
import shutil
import ssl
import subprocess
import sys
import tempfile
from pathlib import Path

from hack import debian
from hack.deploy import ROOT
from hack.tools import TOOLS

STORE = TOOLS / "images"
# Whoever uses the store holds this lock, because a build removes every container in it.
STORE_LOCK = TOOLS / "images.lock"
PAUSE_IMAGE = "localhost/pause:1"


def buildah_environment() -> dict[str, str]:
    """Variables that give buildah and hack/image.sh our own store, and a base that is made on first use."""
    STORE.mkdir(parents=True, exist_ok=True)
    config = STORE / "storage.conf"
    config.write_text(
        f'[storage]\ndriver = "overlay"\ngraphroot = "{STORE}/graph"\nrunroot = "{STORE}/run"\n'
        '[storage.options.overlay]\nskip_mount_home = "true"\n'
    )
    # buildah would otherwise put a lock file in /etc/cni, though no build here has a network of its own.
    engine = STORE / "containers.conf"
    engine.write_text(f'[network]\nnetwork_backend = "cni"\nnetwork_config_dir = "{STORE}/networks"\n')
    environment = {
        "PATH": f"{debian.programs()}{os.pathsep}{os.environ['PATH']}",
        "CONTAINERS_STORAGE_CONF": str(config),
        "CONTAINERS_CONF": str(engine),
        "BUILDAH_ISOLATION": "chroot",
        "ENGINE": "buildah",
        "IMAGE": "berth",
    }
    return {**environment, "BASE": _base_image(environment)}


def save_images(directory: Path) -> None:
    """Write berth.tar, built from the working tree, and pause.tar to `directory`."""
    environment = buildah_environment()
    # A build that was interrupted leaves its containers.
    _buildah(environment, "rm", "--all")
    command: list[str | Path] = [ROOT / "hack/image.sh", "save", directory / "berth.tar"]
    subprocess.run(command, env={**os.environ, **environment}, check=True)

    pause = _buildah(environment, "from", "scratch")
    _buildah(environment, "copy", pause, debian.unpacked("busybox"), "/busybox")
    _buildah(environment, "config", '--entrypoint=["/busybox", "sleep", "inf"]', pause)
    archive = f"docker-archive:{directory / 'pause.tar'}:{PAUSE_IMAGE}"
    _buildah(environment, "commit", "--quiet", "--rm", pause, archive)


def _base_image(environment: dict[str, str]) -> str:
    # pip must trust whatever this machine trusts, so the base is made again when that changes.
    trusted = Path(ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt").resolve()
    name = f"localhost/berth-base:{hashlib.sha256(trusted.read_bytes()).hexdigest()[:12]}"
    if name in _buildah(environment, "images", "--format={{.Name}}:{{.Tag}}").split():
        return name
    print("making the base image with debootstrap", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "root")
        # debootstrap mounts /proc in the new root, and a namespace of its own keeps that from outliving it.
        command = ["unshare", "--mount", "debootstrap", "--variant=minbase"]
        command += ["--include=python3,python3-venv,ca-certificates", "bookworm", str(root)]
        subprocess.run(command, env={**os.environ, **environment}, check=True)
        # Every run copies the image twice, so it keeps only what Python needs.
        for unused in ("var/cache/apt", "var/lib/apt", "usr/share/doc", "usr/share/locale", "usr/share/man"):
            shutil.rmtree(root / unused)
        shutil.copy(trusted, root / "etc/host-ca.crt")
        base = _buildah(environment, "from", "scratch")
        _buildah(environment, "add", base, root, "/")
    _buildah(environment, "config", "--env=PIP_CERT=/etc/host-ca.crt", base)
    _buildah(environment, "commit", "--quiet", "--rm", base, name)
    return name


def _buildah(environment: dict[str, str], *args: str | Path) -> str:
    return subprocess.check_output(["buildah", *args], env={**os.environ, **environment}, text=True).strip()


if __name__ == "__main__":
    save_images(Path(sys.argv[1]))
