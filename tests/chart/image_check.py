"""`make image-test`: builds the Dockerfile with buildah and runs it. It needs root and debootstrap.

No image is pulled: the base is a minimal Debian, made once and kept in the tools directory.
"""

import json
import os
import shutil
import ssl
import subprocess

import pytest

from hack.deploy import ROOT
from hack.process import Process, free_port
from hack.tools import TOOLS
from tests.chart.helm import Release
from tests.harness.objects import node, pod
from tests.harness.waiting import eventually

pytestmark = pytest.mark.timeout(1800)

# /var/run is a link to /run, which buildah would follow out of the container to make the mount point.
TOKEN_DIRECTORY = "/run/secrets/kubernetes.io/serviceaccount"


def buildah(*args):
    return subprocess.check_output(["buildah", *args], text=True).strip()


def debian_root():
    root = TOOLS / "image-base"
    if not root.exists():
        partial = TOOLS / "image-base.partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        packages = "--include=python3,python3-venv,ca-certificates"
        subprocess.run(["debootstrap", "--variant=minbase", packages, "bookworm", partial], check=True)
        partial.rename(root)
    return root


@pytest.fixture(scope="module")
def container(tmp_path_factory):
    """A working container of the image, in a store of its own."""
    assert os.geteuid() == 0 and shutil.which("buildah") and shutil.which("debootstrap"), __doc__
    store = tmp_path_factory.mktemp("containers")
    config = store / "storage.conf"
    config.write_text(f'[storage]\ndriver = "vfs"\ngraphroot = "{store}/graph"\nrunroot = "{store}/run"\n')
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("CONTAINERS_STORAGE_CONF", str(config))
        environment.setenv("BUILDAH_ISOLATION", "chroot")
        base = buildah("from", "scratch")
        buildah("add", base, debian_root(), "/")
        # pip must trust whatever this machine trusts.
        buildah("copy", base, os.path.realpath(ssl.get_default_verify_paths().cafile), "/etc/host-ca.crt")
        buildah("config", "--env=PIP_CERT=/etc/host-ca.crt", base)
        buildah("commit", "--rm", base, "berth-base")
        subprocess.run(["make", "image", "ENGINE=buildah", "BASE=localhost/berth-base"], cwd=ROOT, check=True)
        (name,) = (
            each for each in buildah("images", "--format={{.Name}}:{{.Tag}}").split() if "/berth:" in each
        )
        yield buildah("from", "--pull-never", name)
    shutil.rmtree(store)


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
