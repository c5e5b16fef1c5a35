"""What the chart renders, and which values it refuses."""

import subprocess
import tomllib

import pytest
import yaml

from hack import deploy
from hack.tools import binary
from scheduler.explanation.policy import _preset_of
from tests.chart.helm import ALL_OPTIONS, HelmError, helm, render

DIGEST = "sha256:" + "ab" * 32


def pod_specs(manifests):
    workloads = {name: each for (kind, name), each in manifests.items() if kind in ("Deployment", "Job")}
    return {name: each["spec"]["template"]["spec"] for name, each in workloads.items()}


def config_of(manifests):
    name = pod_specs(manifests)["berth"]["volumes"][0]["configMap"]["name"]
    return name, yaml.safe_load(manifests["ConfigMap", name]["data"]["config.yaml"])


@pytest.mark.parametrize("values", [{}, ALL_OPTIONS])
def test_lint(values):
    assert "0 chart(s) failed" in helm("lint", "--strict", deploy.CHART, values=values)


def test_plain_manifests_agree_with_the_chart():
    assert deploy.MANIFESTS.read_text() == deploy.render(), "run `make deploy`"


def test_an_overlay_can_name_the_image(tmp_path):
    (tmp_path / "base").symlink_to(deploy.MANIFESTS.parent)
    overlay = {"resources": ["base"], "images": [{"name": "berth", "newName": "example.com/berth"}]}
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
    built = subprocess.check_output([binary("kubectl"), "kustomize", tmp_path], text=True)
    assert "image: example.com/berth:" in built


def test_the_chart_deploys_this_version():
    project = tomllib.loads((deploy.ROOT / "pyproject.toml").read_text())["project"]
    assert pod_specs(render())["berth"]["containers"][0]["image"] == f"berth:{project['version']}"


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        ({"repository": "example.com:5000/berth", "tag": "v2"}, "example.com:5000/berth:v2"),
        ({"repository": "example.com:5000/berth:v1"}, "example.com:5000/berth:v1"),
        ({"repository": "example.com/berth:v1", "tag": 20260101}, "example.com/berth:20260101"),
        ({"repository": f"example.com/berth@{DIGEST}"}, f"example.com/berth@{DIGEST}"),
        (
            {"repository": "example.com/berth:v1", "tag": "v2", "digest": DIGEST},
            f"example.com/berth@{DIGEST}",
        ),
    ],
)
def test_image_reference(image, expected):
    specs = pod_specs(render({**ALL_OPTIONS, "image": image}))
    assert {spec["containers"][0]["image"] for spec in specs.values()} == {expected}


def test_placement_values_reach_every_pod():
    prefer = {"weight": 1, "preference": {"matchExpressions": [{"key": "a", "operator": "Exists"}]}}
    values = {
        "imagePullSecrets": [{"name": "registry"}],
        "priorityClassName": "system-cluster-critical",
        "runtimeClassName": "gvisor",
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"key": "CriticalAddonsOnly", "operator": "Exists"}],
        "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [prefer]}},
    }
    specs = pod_specs(render({**ALL_OPTIONS, **values}))
    assert specs.keys() == {"berth", "berth-check", "berth-cleanup", "berth-controller"}
    for spec in specs.values():
        assert spec["tolerations"].pop()["key"].endswith("/berth-preemption-berth")
        assert {field: spec[field] for field in values} == values


def test_the_check_runs_with_the_schedulers_environment_but_not_its_anti_affinity():
    apart = {"labelSelector": {}, "topologyKey": "kubernetes.io/hostname"}
    values = {
        "extraEnv": [{"name": "A", "value": "b"}],
        "extraVolumes": [{"name": "data", "emptyDir": {}}],
        "extraVolumeMounts": [{"name": "data", "mountPath": "/data"}],
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}},
    }
    specs = pod_specs(render(values))
    for spec in specs["berth"], specs["berth-check"]:
        assert spec["containers"][0]["env"][2:] == values["extraEnv"]
        assert spec["containers"][0]["volumeMounts"][-1:] == values["extraVolumeMounts"]
        assert spec["volumes"][-1:] == values["extraVolumes"]
    assert specs["berth"]["affinity"] == values["affinity"]
    assert "affinity" not in specs["berth-check"]


def test_only_a_change_of_config_renames_the_config_map():
    name, config = config_of(render(namespace="tools"))
    assert config["leaderElection"] == {
        "leaderElect": True,
        "resourceName": "berth",
        "resourceNamespace": "tools",
    }
    assert config_of(render({"replicaCount": 3}, namespace="tools"))[0] == name
    assert config_of(render({"binPacking": True}, namespace="tools"))[0] != name


def test_presets_apply_to_every_profile_and_keep_its_own_settings():
    own = {
        "schedulerName": "other",
        "plugins": {"score": {"disabled": [{"name": "ImageLocality"}]}},
        "pluginConfig": [{"name": "NodeResourcesFit", "args": {"ignoredResources": ["example.com/a"]}}],
    }
    _, config = config_of(render({**ALL_OPTIONS, "config": {"profiles": [{}, own]}}))
    first, second = config["profiles"]
    assert (first["schedulerName"], second["schedulerName"]) == ("berth", "other")
    for profile in first, second:
        args = {each["name"]: each["args"] for each in profile["pluginConfig"]}
        assert args["NodeResourcesFit"]["scoringStrategy"] == {"type": "MostAllocated"}
        assert args["NodeAffinity"]["addedAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] == {
            "nodeSelectorTerms": [
                {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["batch"]}]}
            ]
        }
    assert args["NodeResourcesFit"]["ignoredResources"] == ["example.com/a"]
    assert {"name": "ImageLocality"} in second["plugins"]["score"]["disabled"]


def test_recreate_drops_the_default_surge():
    deployment = render({"updateStrategy": {"type": "Recreate"}})["Deployment", "berth"]
    assert deployment["spec"]["strategy"] == {"type": "Recreate"}


def test_the_longest_release_name_gives_valid_names():
    assert max(len(name) for _, name in render(ALL_OPTIONS, release="x" * 53)) <= 63


def test_the_webhook_is_off_by_default_and_the_controller_then_needs_no_certificate():
    manifests = render({"webhook": {"hostNetwork": True}, "networkPolicy": {"enabled": True}})
    assert [key for key in manifests if "webhook" in "".join(key).lower()] == []
    spec = pod_specs(manifests)["berth-controller"]
    assert spec["containers"][0]["args"] == [
        "controller",
        "--gang-jobs",
        "--metrics-listen=:10269",
        "--log-level=info",
    ]
    assert not spec.keys() & {"volumes", "hostNetwork"}
    assert manifests["NetworkPolicy", "berth-controller"]["spec"]["ingress"] == [{"ports": [{"port": 10269}]}]


def test_without_gang_jobs_the_controller_runs_only_for_the_webhook():
    off = {"gangJobs": {"enabled": False}}
    assert [key for key in render(off) if "controller" in key[1]] == []
    spec = pod_specs(render({**off, "webhook": {"enabled": True}}))["berth-controller"]
    assert "--no-gang-jobs" in spec["containers"][0]["args"]


def test_an_extra_scheduler_name_gets_a_copy_of_the_main_profile():
    profiles = [{"schedulerName": "other"}, {"percentageOfNodesToScore": 50}]
    values = {"binPacking": True, "config": {"profiles": profiles}, "extraSchedulerNames": ["a", "b"]}
    _, main, *copies = config_of(render(values))[1]["profiles"]
    assert (main["schedulerName"], main["percentageOfNodesToScore"]) == ("berth", 50)
    assert copies == [{**main, "schedulerName": name} for name in "ab"]


def test_on_the_host_network_the_port_is_the_same_all_the_way():
    manifests = render({**ALL_OPTIONS, "webhook": {"enabled": True, "hostNetwork": True, "port": 10270}})
    spec = pod_specs(manifests)["berth-controller"]
    assert spec["hostNetwork"] is True
    assert "--listen=:10270" in spec["containers"][0]["args"]
    assert spec["containers"][0]["ports"][1:] == [{"name": "webhook", "containerPort": 10270}]
    assert manifests["NetworkPolicy", "berth-controller"]["spec"]["ingress"][1:] == [
        {"ports": [{"port": 10270}]}
    ]
    assert manifests["Deployment", "berth-controller"]["spec"]["strategy"]["rollingUpdate"]["maxSurge"] == 0


def test_every_pod_can_share_one_nodes_network_and_still_be_replaced():
    values = {"hostNetwork": True, "metricsPort": 10300, "controller": {"hostNetwork": True}}
    manifests = render({**ALL_OPTIONS, **values})
    specs = pod_specs(manifests).values()
    assert {(spec["hostNetwork"], spec["dnsPolicy"]) for spec in specs} == {(True, "ClusterFirstWithHostNet")}
    ports = [port["containerPort"] for spec in specs for port in spec["containers"][0].get("ports", [])]
    assert len(set(ports)) == len(ports)
    assert 10300 in ports
    assert "10259" not in str(manifests)
    for name in "berth", "berth-controller":
        strategy = manifests["Deployment", name]["spec"]["strategy"]
        assert strategy["rollingUpdate"] == {"maxSurge": 0, "maxUnavailable": 1}


def test_cert_manager_issues_the_secret_that_the_controller_mounts():
    manifests = render(ALL_OPTIONS)
    certificate = manifests["Certificate", "berth-webhook"]["spec"]
    configuration = manifests["MutatingWebhookConfiguration", "berth"]
    client = configuration["webhooks"][0]["clientConfig"]
    (volume,) = pod_specs(manifests)["berth-controller"]["volumes"]
    assert certificate["secretName"] == volume["secret"]["secretName"]
    assert certificate["dnsNames"] == ["{name}.{namespace}.svc".format(**client["service"])]
    assert ("Issuer", certificate["issuerRef"]["name"]) in manifests
    assert configuration["metadata"]["annotations"] == {
        "cert-manager.io/inject-ca-from": "berth/berth-webhook"
    }
    assert "caBundle" not in client
    assert "Secret" not in {kind for kind, _ in manifests}


@pytest.mark.parametrize(
    ("name", "job"), [("berth", "berth-metrics"), ("berth-controller", "berth-controller")]
)
def test_the_service_monitor_finds_the_metrics_port(name, job):
    manifests = render({"serviceMonitor": {"enabled": True, "labels": {"release": "monitoring"}}})
    monitor, service = manifests["ServiceMonitor", name], manifests["Service", job]
    assert monitor["metadata"]["labels"]["release"] == "monitoring"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]


def webhook_tls(**tls):
    return {"webhook": {"enabled": True, "tls": tls}}


def plugin_args(plugin, **args):
    return {"config": {"profiles": [{"pluginConfig": [{"name": plugin, "args": args}]}]}}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"replicas": 3}, "'replicas' not allowed"),
        ({"logLevel": "loud"}, "/logLevel"),
        ({"image": {"digest": "abc"}}, "/image/digest"),
        ({"nodePool": {"gpu": True}}, "/nodePool/gpu"),
        ({"schedulerName": "My Scheduler"}, "/schedulerName"),
        ({"schedulerName": "default-scheduler"}, "belongs to the cluster's own scheduler"),
        ({"extraSchedulerNames": ["Ray"]}, "/extraSchedulerNames/0"),
        ({"extraSchedulerNames": ["berth"]}, "already a profile named berth"),
        ({"extraSchedulerNames": ["default-scheduler"]}, "belongs to the cluster's own scheduler"),
        ({"commonLabels": {"app.kubernetes.io/name": "a"}}, "commonLabels: the chart sets"),
        ({"podLabels": {"app.kubernetes.io/instance": "a"}}, "podLabels: the chart sets"),
        ({"podAnnotations": {"a": True}}, "/podAnnotations/a"),
        ({"fullnameOverride": "My Scheduler"}, "/fullnameOverride"),
        ({"serviceAccount": {"create": False}}, "name the account to use"),
        ({"serviceAccount": {"name": "berth-check"}}, "for another purpose"),
        ({"webhook": {"enabled": True, "port": 10269}}, "are both 10269"),
        ({"installCRDs": "always"}, "/installCRDs"),
        ({"preset": "cpu"}, "/preset"),
        ({"preset": "gpu", "binPacking": True}, "remove binPacking"),
        ({"config": {"leaderElection": {"leaderElect": False}}}, "leaderElection.leaderElect"),
        ({"config": {"leaderElection": {"resourceName": "other"}}}, "leaderElection.resourceName"),
        ({"config": {"profiles": [{"schedulerName": "other"}]}}, "none is named berth"),
        (
            {"binPacking": True, **plugin_args("NodeResourcesFit", scoringStrategy={})},
            "binPacking and config",
        ),
        ({"nodePool": {"a": "b"}, **plugin_args("NodeAffinity", addedAffinity={})}, "nodePool and config"),
        (webhook_tls(existingSecret="tls"), "existingSecret and caBundle go together"),
        (webhook_tls(existingSecret="tls", caBundle="LS0tLS1C"), "expected PEM"),
        (webhook_tls(existingSecret="tls", certManager=True), "not both"),
    ],
)
def test_bad_values_are_refused_by_name(values, message):
    with pytest.raises(HelmError, match=message):
        render(values)


def test_the_preset_reaches_the_scheduler_its_check_and_explain():
    rendered = render({"preset": "gpu"})
    workloads = [each for each in rendered.values() if each["kind"] in ("Deployment", "Job")]
    assert {each["metadata"]["name"] for each in workloads if _preset_of(each) == "gpu"} == {
        "berth",
        "berth-check",
    }
