"""docs/tutorial.md, block by block, and the chart's values for plugins."""

import os
import re
import subprocess

import pytest
import yaml

from hack.berth import BERTH
from hack.deploy import ROOT
from hack.process import Process
from hack.tools import binary
from tests.chart.helm import HelmError, Release, render
from tests.chart.kubelet import Container
from tests.harness.waiting import eventually

BLOCKS = re.findall(
    r"^```(\w+)\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL | re.MULTILINE
)


@pytest.mark.slow
def test_the_tutorial_ends_with_its_plugin_placing_a_pod(cluster, supervise, tmp_path):
    cluster.control_plane.start_controller_manager(["job"])
    release = Release(cluster, "berth")
    release.install()
    (tmp_path / "charts").symlink_to(ROOT / "charts")
    path = [BERTH.parent, binary("helm").parent, binary("kubectl").parent, os.environ["PATH"]]
    env = {
        "PATH": os.pathsep.join(map(str, path)),
        "KUBECONFIG": str(cluster.kubeconfig),
        "HOME": str(tmp_path),
    }

    def play_kubelet(spec):
        return supervise(Container(cluster, "berth", spec, tmp_path))

    def upgrade(command):
        helm = supervise(Process(["bash", "-ec", command], tmp_path / "helm.log", env=env, cwd=tmp_path))
        (pod,) = eventually(lambda: helm.check_running() or release.list("Pod", component="check"))
        check = play_kubelet(pod["spec"])
        assert "--plugin-dir=/etc/berth" in check.container["args"]
        assert check.wait() == 0
        cluster.patch(pod, {"status": {"phase": "Succeeded"}}, subresource="status")
        assert helm.wait() == 0
        cluster.create(*yaml.safe_load((tmp_path / "my-plugins/nodes.yaml").read_text())["items"])
        play_kubelet(
            release.get("Deployment", api_version="apps/v1")["spec"]["template"]["spec"]
        ).wait_ready()

    output = ""
    for language, text in BLOCKS:
        if text.startswith("helm upgrade"):
            upgrade(text)
        elif language == "sh":
            result = subprocess.run(
                ["bash", "-ec", text], env=os.environ | env, cwd=tmp_path, capture_output=True, text=True
            )
            assert result.returncode == 0, result.stdout + result.stderr
            output = result.stdout
        elif language == "text":
            assert text.strip() in output
        else:
            (tmp_path / re.match(r"# (\S+)\n", text)[1]).write_text(text)

    assert cluster.node_of("web") == "b-small"


def of_kind(manifests, kind):
    """The scheduler's and the check's."""
    return [
        manifest
        for (each, _), manifest in manifests.items()
        if each == kind
        if manifest["metadata"]["labels"]["app.kubernetes.io/component"] not in ("controller", "cleanup")
    ]


def test_source_reaches_the_pods_and_the_check_to_the_letter():
    source = '\ufeff  # é\r\n"""\n---\n{{ .Values }}\t"""\n\n'
    rule = {"apiGroups": ["example.com"], "resources": ["reservations"], "verbs": ["list", "watch"]}
    manifests = render({"plugins": {"a": source, "b.py": "", "gone": None}, "extraRules": [rule]})
    files = [{**each["data"], "config.yaml": ...} for each in of_kind(manifests, "ConfigMap")]
    assert files == 2 * [{"config.yaml": ..., "a.py": source, "b.py": ""}]
    granting = [role for role in of_kind(manifests, "ClusterRole") if rule in role["rules"]]
    assert [role["metadata"]["name"] for role in granting] == ["berth", "berth-check"]


def test_an_edit_rolls_the_pods():
    before, after = (
        of_kind(render({"plugins": {"a": text}}), "Deployment")[0] for text in ("x = 1", "x = 2")
    )
    assert before["spec"]["template"] != after["spec"]["template"]


@pytest.mark.parametrize(
    "plugins", [{"../a": ""}, {"config.yaml": ""}, {"a": {"py": ""}}, {"a": "", "a.py": ""}]
)
def test_a_bad_file_name_is_refused(plugins):
    with pytest.raises(HelmError, match=r"plugins|propertyName"):
        render({"plugins": plugins})
