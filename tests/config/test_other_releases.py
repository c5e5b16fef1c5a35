"""Files of kube-scheduler 1.31 to 1.37 load with berth's own plugins."""

import subprocess

import pytest
import yaml

from hack.process import free_port
from hack.tools import KUBERNETES_VERSIONS, binary
from scheduler.config import ConfigError, load_config, parse_config
from scheduler.loading import registry_with
from tests.chart.helm import render

CATALOG = registry_with().catalog()
(DEFAULT,) = parse_config({}, CATALOG).profiles

# Written by hand after the defaults of 1.37, with every gate on.
PROFILE_OF_1_37 = yaml.safe_load("""
plugins:
  multiPoint:
    enabled:
    - {name: NodeName, weight: 0}
    - {name: DeferredPodScheduling, weight: 0}
    - {name: VolumeBinding, weight: 0}
    - {name: DynamicResources, weight: 2}
    - {name: NodeDeclaredFeatures, weight: 0}
    - {name: GangScheduling, weight: 0}
    - {name: TopologyPlacementGenerator, weight: 0}
    - {name: PodGroupPodsCount, weight: 1}
  placementGenerate: {}
  placementScore: {}
  podGroupPostFilter: {}
pluginConfig:
- name: DynamicResources
  args:
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: DynamicResourcesArgs
    bindingTimeout: 10m0s
    filterTimeout: 10s
- name: VolumeBinding
  args:
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: VolumeBindingArgs
    bindTimeoutSeconds: 600
    shape: [{score: 10, utilization: 0}, {score: 0, utilization: 100}]
""")


def loaded(**plugins):
    sets = {point: {"enabled": [{"name": name} for name in names]} for point, names in plugins.items()}
    return parse_config({"profiles": [{"plugins": sets}]}, CATALOG)


def test_the_defaults_of_1_37_are_berths_and_the_chart_passes_them_on():
    manifests = render({"config": {"profiles": [PROFILE_OF_1_37]}})
    (text,) = {
        each["data"]["config.yaml"] for each in manifests.values() if "config.yaml" in each.get("data", ())
    }
    config = parse_config(text.encode(), CATALOG)
    assert (config.profiles[0].plugins, config.profiles[0].weights) == (DEFAULT.plugins, DEFAULT.weights)
    assert [each.partition(" (")[0] for each in config.ignored_fields] == [
        f"profiles[0].plugins.multiPoint.enabled[{index}]" for index in (1, 5, 6, 7)
    ]


def test_plugins_may_be_named_at_the_points_that_they_gained():
    gained = ["NodeName", "NodeUnschedulable", "TaintToleration", "NodeDeclaredFeatures"]
    assert loaded(preFilter=gained, filter=["NodeDeclaredFeatures"]).ignored_fields == ()


@pytest.mark.parametrize("point", ["placementGenerate", "placementScore", "podGroupPostFilter"])
def test_what_is_set_at_a_point_for_pod_groups_is_said_to_be_passed_over(point):
    (ignored,) = loaded(**{point: ["NodeResourcesFit"]}).ignored_fields
    assert ignored.startswith(f"profiles[0].plugins.{point} (")
    with pytest.raises(ConfigError, match="unknown field"):
        loaded(**{f"{point}s": []})


def test_a_file_that_lists_its_plugins_and_asks_for_gangs_gets_them():
    enabled = [{"name": name} for name in ("PrioritySort", "GangScheduling", "DefaultBinder")]
    profile = {"plugins": {"multiPoint": {"disabled": [{"name": "*"}], "enabled": enabled}}}
    plugins = parse_config({"profiles": [profile]}, CATALOG).profiles[0].plugins
    assert plugins["preFilter"] == plugins["filter"] == ("Coscheduling",)


@pytest.mark.parametrize("gates", ["AllAlpha=false", "AllAlpha=true,AllBeta=true"])
@pytest.mark.parametrize(
    "version",
    [
        *(pytest.param(each, marks=pytest.mark.slow) for each in KUBERNETES_VERSIONS[:-1]),
        KUBERNETES_VERSIONS[-1],
    ],
)
def test_what_a_real_kube_scheduler_writes(tmp_path, version, gates):
    flags = [f"--write-config-to={tmp_path / 'written'}", f"--feature-gates={gates}", "--secure-port=0"]
    unused_server = f"--master=http://127.0.0.1:{free_port()}"  # It exits before it needs one.
    subprocess.run(
        [binary("kube-scheduler", version), *flags, unused_server], capture_output=True, check=True
    )
    (profile,) = load_config(tmp_path / "written", CATALOG, offline=True).profiles
    assert profile.plugins == DEFAULT.plugins
