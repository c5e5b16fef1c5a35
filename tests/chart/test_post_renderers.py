"""An immutable ConfigMap must come out of any post-renderer as it went in, at every upgrade."""

import itertools
import sys

import pytest
import yaml

from hack.controlplane import ControlPlane
from hack.deploy import CHART
from tests.chart.helm import FIRST_RELEASE, Release
from tests.harness.cluster import Cluster

REWRITE = """
import sys, yaml
def text(dumper, value):
    return dumper.represent_scalar("tag:yaml.org,2002:str", value, style="|" if "\\n" in value else None)
yaml.SafeDumper.add_representer(str, text)
documents = [each for each in yaml.safe_load_all(sys.stdin) if each]
yaml.safe_dump_all([{} for each in documents], sys.stdout, sort_keys=False)
"""
RENDERERS = {
    "unchanged": "import sys; sys.stdout.write(sys.stdin.read())",
    "sorted": REWRITE.format("dict(sorted(each.items()))"),
    "data-last": REWRITE.format("dict(sorted(each.items(), key=lambda item: item[0] == 'data'))"),
}

_serial = itertools.count()


@pytest.fixture(scope="module")
def cluster():
    with ControlPlane() as control_plane:
        yield Cluster(control_plane)


@pytest.fixture(
    params=[pytest.param(name, marks=() if name == "data-last" else pytest.mark.slow) for name in RENDERERS]
)
def post_renderer(request, tmp_path, monkeypatch):
    """Helm's flag for it."""
    command = {"command": sys.executable, "args": ["${HELM_PLUGIN_DIR}/render.py"]}
    plugin = {"apiVersion": "v1", "type": "postrenderer/v1", "name": "render", "version": "1.0.0"}
    plugin |= {"runtime": "subprocess", "runtimeConfig": {"platformCommand": [command]}}
    (tmp_path / "render").mkdir()
    (tmp_path / "render" / "plugin.yaml").write_text(yaml.safe_dump(plugin))
    (tmp_path / "render" / "render.py").write_text(RENDERERS[request.param])
    monkeypatch.setenv("HELM_PLUGINS", str(tmp_path))
    return "--post-renderer=render"


def mounted(release):
    volume = release.get("Deployment", "", "apps/v1")["spec"]["template"]["spec"]["volumes"][0]
    return release.get("ConfigMap", volume["configMap"]["name"].removeprefix(release.name))["data"]


@pytest.mark.parametrize(
    "chart", [CHART, pytest.param(FIRST_RELEASE, marks=pytest.mark.slow)], ids=["this", "first"]
)
def test_upgrades_keep_every_file_to_the_letter(cluster, post_renderer, chart):
    release = Release(cluster, f"berth-{next(_serial)}")
    release.install(chart, post_renderer)

    # Each ConfigMap is rendered by two revisions, and its hash decides its place among the others.
    for source in "a = 1\n", "b = 2\n", "c = 3\n\n", "d = 4", "e = 5\n":
        release.upgrade_unchecked(post_renderer, plugins={"last": source})
        assert mounted(release)["last.py"] == source


def test_a_config_map_that_an_earlier_post_renderer_trimmed_is_left_as_it_is(cluster):
    release = Release(cluster, f"berth-{next(_serial)}")
    release.install(FIRST_RELEASE)
    (config_map,) = release.list("ConfigMap")
    trimmed = {"config.yaml": config_map["data"]["config.yaml"].rstrip()}
    metadata = {key: config_map["metadata"][key] for key in ("name", "namespace", "labels", "annotations")}
    cluster.delete(config_map)
    cluster.create({**config_map, "metadata": metadata, "data": trimmed})

    release.upgrade_unchecked()

    assert mounted(release) == trimmed
