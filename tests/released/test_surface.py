"""Every command, flag, config field, chart value, route, metric and name of the plugin API is still there."""

import json
import tarfile

import yaml

from hack.deploy import CHART
from scheduler.config import load_config
from scheduler.loading import registry_with
from tests.chart.helm import FIRST_RELEASE, render
from tests.harness.objects import node, pod
from tests.harness.waiting import eventually
from tests.released import HERE, recorded, surface
from tests.simulation.running import manifest


def lost(released, current):
    """What each released name had and no longer has. A name that is gone has lost everything."""
    missing = {name: set(had) - set(current.get(name, ())) for name, had in released.items()}
    return {name: items for name, items in missing.items() if items or name not in current}


def test_commands_keep_their_flags_and_need_no_new_ones():
    current = surface.commands()
    for command, flags in recorded("commands").items():
        assert lost(flags, current[command]) == {}, command
        for flag in current[command].keys() - flags.keys():
            assert {"optional", "no value"} & set(current[command][flag]), (command, flag)


def test_the_plugin_api_keeps_its_names_and_signatures():
    current = surface.plugin_api()
    for name, signature in recorded("plugin-api").items():
        assert name in current
        if signature is None:
            continue
        added = [each for each in current[name] if each not in signature]
        assert all(each.endswith("=") or each.startswith("*") for each in added), name
        assert set(signature) <= set(current[name]), name
        positional = [each for each in signature if not each.startswith(("keyword ", "**"))]
        assert current[name][: len(positional)] == positional, name
        if name.startswith(("Plugin.", "PreemptionEvaluator.")) and name != "PreemptionEvaluator.preempt":
            assert not added, f"users override {name}, and would not accept another argument"


def test_a_config_can_enable_each_plugin_where_it_could():
    current = {name: spec.points for name, spec in registry_with().catalog().plugins.items()}
    assert lost(recorded("plugins"), current) == {}


def test_every_config_field_is_accepted_and_none_is_ignored():
    assert load_config(HERE / "every-field.yaml", registry_with().catalog()).ignored_fields == ()


def released_chart(name):
    with tarfile.open(FIRST_RELEASE) as chart:
        return chart.extractfile(f"berth/{name}").read()


def value_names(schema, definitions, prefix=""):
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    for key, child in schema.get("properties", {}).items():
        yield prefix + key
        yield from value_names(child, definitions, f"{prefix}{key}.")


def test_the_chart_has_every_value():
    schemas = released_chart("values.schema.json"), (CHART / "values.schema.json").read_bytes()
    released, current = (set(value_names(each, each["definitions"])) for each in map(json.loads, schemas))
    assert "webhook.tls.existingSecret" in released
    assert released - current == set()


def test_a_copy_of_the_released_values_renders_and_keeps_the_webhooks_route():
    values = yaml.safe_load(released_chart("values.yaml"))
    values["webhook"]["enabled"] = True
    manifests = render(values)
    assert manifests["Deployment", "berth"]["spec"]["replicas"] == values["replicaCount"]
    (webhooks,) = (each["webhooks"] for each in manifests.values() if "webhooks" in each)
    assert [each["clientConfig"]["service"]["path"] for each in webhooks] == ["/scheduler-name"]


def test_the_daemon_keeps_its_routes_and_its_metrics_with_their_types_and_labels(cluster, berth):
    cluster.create(
        yaml.safe_load(released_chart("definitions/elasticquotas.yaml")),
        manifest("scheduling.x-k8s.io/v1alpha1", "ElasticQuota", "q", spec={"max": {"cpu": "2"}}),
        node("a"),
        pod("fits", requests={"cpu": 1}),
        pod("over-quota", requests={"cpu": 3}),
    )
    scheduler = berth()
    for route in ("/livez", "/readyz", "/healthz"):
        assert scheduler.get(route) == (200, "ok")

    def has_every_metric():
        assert lost(recorded("metrics"), surface.metrics(scheduler.get("/metrics")[1])) == {}
        return True

    eventually(has_every_metric)
