"""berth works as users get it: outside the checkout, with only the dependencies that it declares."""

import shutil
import subprocess
import sys
import venv

import pytest

from tests.harness.objects import node, pod
from tests.harness.waiting import eventually

OUTSIDE = {"PYTHONPATH": ""}


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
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


# One test for both ways, since installing the dependencies takes most of the time.
@pytest.mark.slow
@pytest.mark.timeout(600)
def test_an_install_from_a_wheel_or_a_git_url_binds_a_pod(repository, cluster, berth, tmp_path):
    environment = tmp_path / "venv"
    venv.create(environment, symlinks=True)
    python = environment / "bin" / "python"
    pip = (sys.executable, "-m", "pip", "--python", python)
    run(sys.executable, "-m", "build", "--outdir", "dist", repository, cwd=tmp_path)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    cluster.create(node("a"))

    for name, source in (("from-wheel", wheel), ("from-git", f"git+{repository.as_uri()}")):
        run(*pip, "install", "--no-compile", "-c", repository / "constraints.txt", source, cwd=tmp_path)
        location = run(python, "-I", "-c", "import scheduler; print(scheduler.__file__)", cwd=tmp_path)
        assert location.startswith(str(environment))

        process = berth(program=environment / "bin" / "berth", env=OUTSIDE)
        cluster.create(pod(name))
        assert eventually(lambda name=name: cluster.node_of(name)) == "a"
        assert process.stop() == 0
        run(*pip, "uninstall", "--yes", "berth-scheduler", cwd=tmp_path)
