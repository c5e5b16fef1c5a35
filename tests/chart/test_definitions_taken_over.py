"""scheduler-plugins' own CRDs may be installed over ours, and berth's release then lets go of them."""

import subprocess

import pytest
import yaml

from hack.controlplane import ControlPlane
from hack.deploy import CHART
from hack.tools import binary
from tests.chart.helm import FIRST_RELEASE, HelmError, Release, helm
from tests.chart.test_definitions import GROUPS, QUOTAS, TEAMS, custom, definitions, rendered
from tests.harness.cluster import Cluster
from tests.harness.waiting import eventually

PODGROUPS_PATH = "/apis/scheduling.x-k8s.io/v1alpha1/podgroups"
WAYS = ["helm-crds", "helm-templates", "apply", "server-side-apply"]


class Theirs:
    """A PodGroup CRD with another schema, and the ways to install it."""

    def __init__(self, cluster, directory):
        self._cluster, self._directory = cluster, directory
        self._definition = yaml.safe_load((CHART / "definitions" / "podgroups.yaml").read_text())
        self._definition["metadata"]["annotations"] = {"controller-gen.kubebuilder.io/version": "v1"}

    def install(self, way, description="theirs"):
        self._definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = description
        file = self._directory / way.removeprefix("helm-") / "podgroups.yaml"
        file.parent.mkdir(exist_ok=True)
        file.write_text(yaml.safe_dump(self._definition))
        kubeconfig = f"--kubeconfig={self._cluster.kubeconfig}"
        if way.startswith("helm-"):
            (self._directory / "Chart.yaml").write_text("{apiVersion: v2, name: theirs, version: 1.0.0}")
            # Without this flag, Helm lets no template replace an object that exists, whoever made it.
            flags = ["--take-ownership"] if way == "helm-templates" else []
            helm("upgrade", "--install", "theirs", self._directory, kubeconfig, *flags)
        else:
            flags = ["--server-side"] if way == "server-side-apply" else []
            subprocess.run([binary("kubectl"), "apply", kubeconfig, f"--filename={file}", *flags], check=True)

    def is_in_place(self):
        live = self._cluster.get(self._definition)
        return bool(live) and live["spec"]["versions"] == self._definition["spec"]["versions"]


@pytest.fixture(scope="module")
def control_plane():
    with ControlPlane() as control_plane:
        yield control_plane


@pytest.fixture
def cluster(control_plane):
    cluster = Cluster(control_plane)
    yield cluster
    for each in cluster.list("CustomResourceDefinition", "apiextensions.k8s.io/v1"):
        cluster.delete(each)
    for each in cluster.list("Secret", namespace="default"):  # Helm's record of their release.
        cluster.delete(each)
    eventually(lambda: not definitions(cluster))


@pytest.fixture
def release(cluster):
    return Release(cluster, f"berth-{len(cluster.list('Namespace'))}")


@pytest.mark.parametrize(
    ("chart", "flag", "way"),
    [
        (CHART, "--server-side=true", WAYS[2]),
        *(
            pytest.param(CHART, "--server-side=true", way, marks=pytest.mark.slow)
            for way in (*WAYS[:2], *WAYS[3:])
        ),
        # As Helm 3 installs.
        *(pytest.param(CHART, "--server-side=false", way, marks=pytest.mark.slow) for way in WAYS[2:]),
        *(pytest.param(FIRST_RELEASE, "--server-side=true", way, marks=pytest.mark.slow) for way in WAYS[:3]),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_theirs_installs_and_outlives_our_upgrades(cluster, release, chart, flag, way, tmp_path):
    release.install(chart, flag)
    eventually(lambda: cluster.control_plane.request("GET", PODGROUPS_PATH)[0] == 200)
    group = cluster.create(custom("PodGroup", "kept"))
    theirs = Theirs(cluster, tmp_path)

    theirs.install(way)
    for _ in range(2):
        release.upgrade_unchecked()
        assert theirs.is_in_place()
    assert rendered(release) == {QUOTAS, TEAMS}

    if way != "helm-crds":  # Helm never upgrades that folder.
        theirs.install(way, description="newer")
    release.upgrade_unchecked()
    release.helm("uninstall", "--no-hooks")
    assert theirs.is_in_place()
    assert cluster.get(group)


def test_turning_ours_off_afterwards_deletes_nothing(cluster, release, tmp_path):
    release.install()
    theirs = Theirs(cluster, tmp_path)
    theirs.install("helm-crds")

    for _ in range(2):
        release.upgrade_unchecked(installCRDs=False)

    assert theirs.is_in_place()
    assert rendered(release) == set()


def test_an_upgrade_that_cannot_tell_whether_it_would_delete_one_says_what_to_do(cluster, release, tmp_path):
    release.install(FIRST_RELEASE, installCRDs=False)
    installed = release.get("Deployment", "", "apps/v1")["metadata"]["creationTimestamp"]
    probe = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "clock-"}}
    eventually(lambda: cluster.create(probe)["metadata"]["creationTimestamp"] > installed)
    release.helm("upgrade", FIRST_RELEASE, "--no-hooks", "--reuse-values", "--set=installCRDs=true")
    theirs = Theirs(cluster, tmp_path)
    theirs.install("helm-crds")

    with pytest.raises(HelmError, match=f"kubectl annotate crd {GROUPS} helm.sh/resource-policy=keep"):
        release.upgrade_unchecked()
    reference = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "name": GROUPS}
    cluster.patch(reference, {"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}})
    release.upgrade_unchecked()

    assert theirs.is_in_place()
