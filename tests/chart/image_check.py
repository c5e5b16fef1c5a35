"""`make image-test`: builds a release with buildah and runs its image. It needs root and Debian.

No image is pulled: the base is a minimal Debian, made once and kept in the tools directory.
"""

import json
import os
import shutil
import subprocess

import pytest
from filelock import FileLock

from hack.deploy import ROOT
from hack.images import STORE_LOCK, buildah_environment
from hack.process import Process, free_port
from hack.release import version
from tests.chart.helm import Release
from tests.harness.objects import node, pod
from tests.harness.waiting import eventually

pytestmark = pytest.mark.timeout(1800)

# /var/run is a link to /run, which buildah would follow out of the container to make the mount point.
TOKEN_DIRECTORY = "/run/secrets/kubernetes.io/serviceaccount"


def buildah(*args):
    return subprocess.check_output(["buildah", *args], text=True).strip()


@pytest.fixture(scope="module")
def release_files():
    """The directory that `make release` fills. buildah uses our own store for as long as it is in use."""
    assert os.geteuid() == 0, __doc__
    with FileLock(STORE_LOCK), pytest.MonkeyPatch.context() as environment:
        for name, value in buildah_environment().items():
            environment.setenv(name, value)
        subprocess.run(["make", "release"], cwd=ROOT, check=True)
        yield ROOT / "dist" / f"berth-{version(ROOT)}"
        buildah("rm", "--all")


@pytest.fixture(scope="module")
def container(release_files):
    """A working container of the image, as it is read back from the release's archive."""
    (archive,) = release_files.glob("*-image.tar")
    return buildah("from", "--quiet", f"docker-archive:{archive}")


def test_it_holds_the_releases_version(container):
    script = "import importlib.metadata; print(importlib.metadata.version('berth-scheduler'))"
    assert buildah("run", container, "python", "-c", script) == version(ROOT)


def test_it_starts_berth_as_a_numbered_user(container):
    config = json.loads(buildah("inspect", container))["OCIv1"]["config"]
    assert (config["User"], config["Entrypoint"]) == ("65532:65532", ["berth"])
    assert buildah("run", container, "id", "-u") == "65532"


def test_every_module_has_bytecode(container):
    script = """
import importlib.util, pathlib, sysconfig
sources = list(pathlib.Path(sysconfig.get_path("purelib")).rglob("*.py"))
assert any(each.match("scheduler/cli/app.py") for each in sources)
print(*(each for each in sources if not pathlib.Path(importlib.util.cache_from_source(each)).exists()))
"""
    assert buildah("run", container, "python", "-c", script) == ""


def test_it_holds_the_pinned_versions_and_no_development_tools(container):
    installed = set(buildah("run", container, "pip", "freeze", "--exclude=berth-scheduler").split())
    assert installed <= set((ROOT / "constraints.txt").read_text().split())
    assert {"kopf", "pytest"} & {each.partition("==")[0] for each in installed} == {"kopf"}


def test_an_image_from_it_gives_a_plugin_its_library(container, tmp_path):
    plugin = "import sortedcontainers\nfrom same_rack import *\n"
    (tmp_path / "needy.py").write_text(plugin)
    shutil.copy(ROOT / "benchmarks/plugins/same_rack.py", tmp_path)
    (tmp_path / "cluster.json").write_text(
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [node("a"), pod("p")]})
    )
    tmp_path.chmod(0o755)
    simulate = ["berth", "simulate", "--plugin-dir=/mnt", "--output=json", "/mnt/cluster.json"]
    mount = f"--volume={tmp_path}:/mnt:ro"
    without = subprocess.run(["buildah", "run", mount, container, *simulate], capture_output=True, text=True)
    assert without.returncode == 2 and "needy.py:1: ModuleNotFoundError" in without.stderr

    image = json.loads(buildah("inspect", container))["FromImage"]
    buildah(
        "build",
        f"--build-arg=BERTH={image}",
        "--build-arg=PACKAGES=sortedcontainers",
        "--tag=extended",
        ROOT / "examples/image",
    )
    extended = buildah("from", "--pull-never", "extended")

    assert json.loads(buildah("run", mount, extended, *simulate))["placements"][0]["node"] == "a"
    assert buildah("run", extended, "id", "-u") == "65532"


def test_the_charts_pod_binds_with_in_cluster_credentials(container, cluster, supervise, tmp_path):
    release = Release(cluster, "berth")
    release.install()
    plane = cluster.control_plane
    (spec,) = release.get("Deployment", api_version="apps/v1")["spec"]["template"]["spec"]["containers"]
    (config_map,) = release.list("ConfigMap")
    mounts = {
        "/etc/berth": config_map["data"],
        TOKEN_DIRECTORY: {
            "token": plane.service_account_token("berth", "berth"),
            "ca.crt": plane.authority.certificate.read_text(),
            "namespace": "berth",
        },
    }
    flags = ["--env=KUBERNETES_SERVICE_HOST=127.0.0.1", f"--env=KUBERNETES_SERVICE_PORT={plane.port}"]
    for target, files in mounts.items():
        source = tmp_path / target.rpartition("/")[2]
        source.mkdir()
        for name, text in files.items():
            (source / name).write_text(text)
        flags.append(f"--volume={source}:{target}:ro")
    command = [*spec["command"], *spec["args"], f"--listen=127.0.0.1:{free_port()}"]
    process = supervise(Process(["buildah", "run", *flags, container, *command], tmp_path / "log"))

    cluster.create({"node": "node"}, {"pod": "pod"})

    assert eventually(lambda: process.check_running() or cluster.node_of("pod")) == "node"
    process.stop()
