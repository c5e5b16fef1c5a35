"""The recipe for half a GPU, the ways of asking that berth refuses, and the count of stranded GPUs."""

import json
import re
from pathlib import Path

import pytest
import yaml

from scheduler.core.stranded_gpus import stranded_gpus
from tests.devices.manifests import consuming, counter_set, device_class, gang, resource_slice, shared
from tests.gpus.support import GPU, card_node, plugin_node, resident, sharer, under_preset
from tests.harness.api import ApiError
from tests.harness.objects import node, pod
from tests.harness.waiting import eventually
from tests.simulation.running import command, manifest, reasons_of, save, simulate, workload

PAGE = (Path(__file__).parents[2] / "docs" / "gpus.md").read_text()
GPUMEM = "nvidia.com/gpumem"
KAI = {"annotations": {"gpu-fraction": "0.5"}}


def test_the_recipe_puts_two_pods_on_a_card(tmp_path):
    template, notebook = yaml.safe_load_all(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])
    pods = [notebook | {"metadata": {"name": name}} for name in "pqr"]
    card = resource_slice("a", [shared("d0", memory="80Gi")], driver="gpu.nvidia.com")
    result = simulate(save(tmp_path / "in", node("a"), device_class("gpu.nvidia.com"), card, template, *pods))
    assert [each.node for each in result.placements] == ["a", "a", None]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"metadata": KAI}, "gpu-fraction .* KAI"),
        ({"metadata": {"annotations": {"gpu-memory": "2000"}}}, "gpu-memory .* KAI"),
        ({"requests": {GPU: 1, GPUMEM: 3000}}, "gpumem .* HAMi"),
        ({"requests": {"volcano.sh/vgpu-number": 1}}, "vgpu-number .* Volcano"),
    ],
)
def test_another_schedulers_way_is_named_with_ours(fields, named):
    message = under_preset(node("plain"), plugin_node("a"), preset=None).outcome(pod("p", **fields))
    assert re.search(f"{named}.*ResourceClaim", message)


def test_one_such_member_keeps_its_gang_waiting():
    group, first_claim, first, *rest = gang(2)
    first["metadata"] |= KAI
    outcomes = under_preset(node("a"), resource_slice("a", 2), group, first_claim, first, *rest).drain()
    assert len(outcomes) == 2 and all("gpu-fraction" in message for message in outcomes.values())


def test_a_resource_that_the_cluster_provides_for_is_like_any_other():
    asking = pod("p", requests={GPUMEM: 2})
    assert under_preset(node("a", extra={GPUMEM: 2})).outcome(asking) == ["a"]
    assert f"Insufficient {GPUMEM}" in under_preset(node("a", extra={GPUMEM: 1})).outcome(asking)
    answering = device_class("memory", extendedResourceName=GPUMEM)
    assert under_preset(node("a"), resource_slice("a", 2), answering).outcome(asking) == ["a"]
    ignoring = {"pluginConfig": [{"name": "NodeResourcesFit", "args": {"ignoredResources": [GPUMEM]}}]}
    assert under_preset(node("a"), profile=ignoring).outcome(asking) == ["a"]


@pytest.mark.parametrize("amount", ["0.5", "1500m", "1000m", "0.9999", "2"])
def test_simulate_refuses_the_amounts_that_the_api_server_does(cluster, tmp_path, amount):
    asking = pod("p", requests={GPU: amount})
    try:
        cluster.request("POST", "/api/v1/namespaces/default/pods", asking, dryRun="All")
    except ApiError as error:
        assert "must be an integer" in str(error)
        for each in (asking, workload("Deployment", "d", requests={GPU: amount})):
            said = command("simulate", save(tmp_path / "in", plugin_node("a"), each), status=2).stderr
            assert re.search(f"{GPU}.*must be an integer.*ResourceClaim", " ".join(said.split()))
    else:
        assert simulate(save(tmp_path / "in", plugin_node("a"), asking)).summary.placed == 1


def test_a_fraction_from_a_limit_range_is_refused_too(tmp_path):
    limits = manifest(
        "v1", "LimitRange", "l", spec={"limits": [{"type": "Container", "default": {GPU: 0.5}}]}
    )
    result = simulate(save(tmp_path / "in", plugin_node("a"), limits, pod("p")))
    assert "must be an integer" in reasons_of(result)["p"]


def test_stranded_gpus_count_parts_of_cards():
    def stranded(*manifests):
        return stranded_gpus(under_preset(*manifests).scheduler.shared)

    quarter = resident("p", 25, "a", "d0", requests={"cpu": 4})
    assert stranded(*card_node("a")) == 0
    assert stranded(*card_node("a"), *card_node("free"), *quarter) == 1.75
    assert stranded(*card_node("a"), *card_node("no-cpu", cpu=3), *quarter) == 3.75
    assert (
        stranded(*card_node("a"), *quarter, plugin_node("b"), pod("q", nodeName="b", requests={GPU: 3}))
        == 6.75
    )
    partitions = [consuming({"name": name}, "card", memory=1) for name in ("d0", "d1")]
    overlapping = resource_slice("a", partitions, sharedCounters=[counter_set("card", memory=1)])
    assert stranded(node("a"), overlapping, *quarter) == 0


def test_simulate_reports_the_fraction(tmp_path):
    path = save(tmp_path / "in", device_class(), *card_node("a"), *sharer("p", 25))
    assert json.loads(command("simulate", path, "-o", "json").stdout)["summary"]["strandedGpus"] == 1.75
    assert re.search(r"stranded GPUs +1\.75", command("simulate", path, "--compare", "gpu").stdout)


@pytest.mark.gated_cluster
def test_the_metric_counts_parts_of_cards(cluster, berth):
    cluster.create(device_class(), *card_node("a"), *sharer("p", 25))
    process = berth()
    eventually(lambda: process.metric("berth_stranded_gpus") == 1.75)
