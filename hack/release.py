"""`make release`: the wheel, the image and the packaged chart, all of one version, in one directory."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import yaml

from hack.deploy import ROOT
from hack.tools import binary

# Python, Helm and image tags all take this form as it is. They spell a pre-release differently.
_VERSION = re.compile(r"(0|[1-9][0-9]*)(\.(0|[1-9][0-9]*)){2}")


class ReleaseError(Exception):
    pass


def version(root: Path) -> str:
    """The version in pyproject.toml. The chart repeats it, because it can be installed from a checkout."""
    declared = str(tomllib.loads((root / "pyproject.toml").read_text())["project"]["version"])
    if not _VERSION.fullmatch(declared):
        raise ReleaseError(f"pyproject.toml has version {declared}, which is not MAJOR.MINOR.PATCH")
    chart = yaml.safe_load((root / "charts/berth/Chart.yaml").read_text())
    for field in ("version", "appVersion"):
        if chart[field] != declared:
            raise ReleaseError(
                f"Chart.yaml has {field} {chart[field]}, but pyproject.toml has version {declared}"
            )
    return declared


def build(root: Path) -> Path:
    """Build the checkout at `root`, and return the release's directory, which is whole or not there."""
    number = version(root)
    release = root / "dist" / f"berth-{number}"
    release.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=release.parent) as scratch:
        files = Path(scratch, release.name)
        files.mkdir()
        # The image comes first, since a machine is most likely to lack its engine.
        image = files / f"berth-{number}-image.tar"
        # This name is the chart's default, so the chart finds the image once it is loaded.
        _run("the image", root / "hack/image.sh", "save", image, IMAGE=f"berth:{number}")
        _run("the wheel", sys.executable, "-m", "build", "--wheel", f"--outdir={files}", root)
        _run("the chart", binary("helm"), "package", f"--destination={files}", root / "charts/berth")
        _write_checksums(files)
        if release.exists():
            shutil.rmtree(release)
        return files.rename(release)


def _run(product: str, *command: str | Path, **variables: str) -> None:
    if subprocess.run(command, env={**os.environ, **variables}, check=False).returncode:
        raise ReleaseError(f"{product} was not built")


def _write_checksums(directory: Path) -> None:
    lines = []
    for path in sorted(directory.iterdir()):
        with path.open("rb") as file:
            lines.append(f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}\n")
    (directory / "SHA256SUMS").write_text("".join(lines))


if __name__ == "__main__":
    try:
        print(*sorted(path.relative_to(ROOT) for path in build(ROOT).iterdir()), sep="\n")
    except ReleaseError as error:
        sys.exit(f"make release: {error}.")
