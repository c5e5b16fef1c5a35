"""berth works as users get it: outside the checkout, with only the dependencies that it declares."""

import json
import os
import shutil
import subprocess
import sys
import venv
import zipfile

import pytest

from tests.harness.objects import node, pod
from tests.harness.waiting import eventually

OUTSIDE = {"PYTHONPATH": ""}


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=os.environ | OUTSIDE, capture_output=True, text=True)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


@pytest.fixture
def repository(tmp_path, pytestconfig):
    """A git repository of the working tree as it is now, committed or not."""
    source = tmp_path / "source"
    shutil.copytree(pytestconfig.rootpath, source, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    shutil.copy(pytestconfig.rootpath / ".gitignore", source)
    settings = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for command in (["init"], ["add", "."], ["commit", "--no-verify", "--message=Snapshot"]):
        run("git", *settings, *command, cwd=source)
    return source


def files_under(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def assert_writes_reports(program, source, folder):
    """Between them, the two pages use every template and script."""
    folder.mkdir()
    (folder / "nodes.json").write_text(json.dumps(node("a", extra={"nvidia.com/gpu": 8})))
    (folder / "jobs.csv").write_text("name,submit,duration,gpu\nfirst,0,1h,8\nsecond,0,1h,8\n")

    replay = ("replay", "jobs.csv", "nodes.json", "--preset=gpu", "--report=replay.html", "--output=json")
    jobs = json.loads(run(program, *replay, cwd=folder))["jobs"]
    run(program, "simulate", "nodes.json", "--report=simulate.html", cwd=folder)

    assert sorted(job["runs"][0]["start"] for job in jobs) == [0, 3600]
    replay_page, simulate_page = ((folder / name).read_text() for name in ("replay.html", "simulate.html"))
    assert "plotly.js" in replay_page
    scripts = list((source / "scheduler/report/scripts").iterdir())
    assert scripts
    for script in scripts:
        assert script.read_text() in (simulate_page if script.stem == "simulate" else replay_page), script


# One test for both ways, since installing the dependencies takes most of the time.
@pytest.mark.slow
@pytest.mark.timeout(600)
def test_an_install_from_a_wheel_or_a_git_url_binds_and_reports(repository, cluster, berth, tmp_path):
    environment = tmp_path / "venv"
    venv.create(environment, symlinks=True)
    python = environment / "bin" / "python"
    pip = (sys.executable, "-m", "pip", "--python", python)
    run(sys.executable, "-m", "build", "--outdir", "dist", repository, cwd=tmp_path)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if name.startswith("scheduler/")}
    assert packed == {f"scheduler/{path}" for path in files_under(repository / "scheduler")}
    cluster.create(node("a"))

    for name, source in (("from-wheel", wheel), ("from-git", f"git+{repository.as_uri()}")):
        run(*pip, "install", "--no-compile", "-c", repository / "constraints.txt", source, cwd=tmp_path)
        location = run(python, "-I", "-c", "import scheduler; print(scheduler.__file__)", cwd=tmp_path)
        assert location.startswith(str(environment))

        process = berth(program=environment / "bin" / "berth", env=OUTSIDE)
        cluster.create(pod(name))
        assert eventually(lambda name=name: cluster.node_of(name)) == "a"
        assert process.stop() == 0

        assert_writes_reports(environment / "bin" / "berth", repository, tmp_path / name)
        run(*pip, "uninstall", "--yes", "berth-scheduler", cwd=tmp_path)
