"""`make release`, with a script in the place of the container engine. `make image-test` uses a real one."""

import os
import shutil
import subprocess
import zipfile

import pytest
import yaml

from hack import release
from hack.deploy import ROOT
from hack.tools import binary

# `save --output FILE IMAGE` writes the image's name to the file.
DOCKER = '#!/bin/sh\nif [ "$1" = save ]; then echo "$4" > "$3"; fi\n'


@pytest.fixture
def checkout(tmp_path):
    """A copy of what a release is built from, at version 7.8.9."""
    root = tmp_path / "checkout"
    for name in ("scheduler", "charts", "hack"):
        shutil.copytree(ROOT / name, root / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, root)
    current = release.version(ROOT)
    replace(root / "pyproject.toml", f'version = "{current}"', 'version = "7.8.9"')
    replace(root / "charts/berth/Chart.yaml", f"ersion: {current}", "ersion: 7.8.9")
    return root


@pytest.fixture
def docker(tmp_path, monkeypatch):
    path = tmp_path / "bin" / "docker"
    path.parent.mkdir()
    path.write_text(DOCKER)
    path.chmod(0o755)
    monkeypatch.setenv("PATH", f"{path.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("ENGINE", "docker")
    return path


def replace(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def helm(*args):
    return subprocess.check_output([binary("helm"), *args], text=True)


def test_the_wheel_the_image_and_the_chart_have_one_version(checkout, docker):
    stale = checkout / "dist/berth-7.8.9/stale.whl"
    stale.parent.mkdir(parents=True)
    stale.touch()

    directory = release.build(checkout)

    assert list((checkout / "dist").iterdir()) == [directory]
    sums, image, chart, wheel = sorted(directory.iterdir())
    checked = subprocess.check_output(["sha256sum", "--check", sums], cwd=directory, text=True)
    assert checked.splitlines() == [
        "berth-7.8.9-image.tar: OK",
        "berth-7.8.9.tgz: OK",
        "berth_scheduler-7.8.9-py3-none-any.whl: OK",
    ]
    assert zipfile.Path(wheel, "scheduler/cli/app.py").exists()
    described = yaml.safe_load(helm("show", "chart", chart))
    assert (described["version"], described["appVersion"]) == ("7.8.9", "7.8.9")
    rendered = helm("template", "berth", chart)
    images = {
        container["image"]
        for each in yaml.safe_load_all(rendered)
        if each and each["kind"] in ("Deployment", "Job")
        for container in each["spec"]["template"]["spec"]["containers"]
    }
    assert images == {image.read_text().strip()} == {"berth:7.8.9"}
    # Packaging leaves out no file that the templates read.
    options = ("--set=installCRDs=true", "--set=grafanaDashboard.enabled=true")
    assert helm("template", chart, *options) == helm("template", checkout / "charts/berth", *options)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("pyproject.toml", "7.8.9", "7.9.0", "has version 7.8.9, but pyproject.toml has version 7.9.0"),
        ("charts/berth/Chart.yaml", "appVersion: 7.8.9", "appVersion: 7.8.8", "has appVersion 7.8.8, but"),
        ("pyproject.toml", "7.8.9", "7.8.9rc1", "7.8.9rc1, which is not MAJOR.MINOR.PATCH"),
    ],
)
def test_a_wrong_version_is_refused(checkout, docker, file, old, new, message):
    replace(checkout / file, old, new)

    with pytest.raises(release.ReleaseError, match=message):
        release.build(checkout)


def test_a_failed_build_leaves_no_part_of_a_release(checkout, docker):
    docker.write_text("#!/bin/sh\nexit 1\n")

    with pytest.raises(release.ReleaseError, match="the image was not built"):
        release.build(checkout)

    assert list((checkout / "dist").iterdir()) == []
