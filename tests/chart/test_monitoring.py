"""The alerts and the dashboard, against promtool and a real Prometheus."""

import http.client
import json
import re
import shutil
import subprocess
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from hack.berth import BERTH
from hack.deploy import CHART, ROOT
from hack.process import Process, free_port
from hack.tools import binary
from tests.chart.helm import ALL_OPTIONS, render
from tests.chart.promtool import promtool
from tests.harness.waiting import eventually

ALERT_TESTS = Path(__file__).with_name("alerts.yaml")
# Their series appear with the first fault. For these it has to do that berth declares the metric.
EMPTY_WHEN_HEALTHY = {"Bind errors", "Plugin errors", "Pods rejected by a kubelet", "Relists"}


@pytest.fixture(scope="module")
def manifests():
    return render(ALL_OPTIONS)


@pytest.fixture
def rules(manifests):
    (group,) = manifests["PrometheusRule", "berth"]["spec"]["groups"]
    return group["rules"]


@pytest.fixture
def queries(manifests):
    dashboard = json.loads(manifests["ConfigMap", "berth-dashboard"]["data"]["berth.json"])
    panels = dashboard["panels"]
    return [(panel["title"], each["expr"]) for panel in panels for each in panel.get("targets", [])]


def test_promtool_accepts_the_rules_and_each_alert_fires_when_it_should(manifests, rules, tmp_path):
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(manifests["PrometheusRule", "berth"]["spec"]))
    shutil.copy(ALERT_TESTS, tmp_path)
    for args in (["check", "rules", "rules.yaml"], ["test", "rules", ALERT_TESTS.name]):
        subprocess.run([promtool(), *args], cwd=tmp_path, check=True)
    assert {rule["alert"] for rule in rules} == set(re.findall(r"alertname: (\w+)", ALERT_TESTS.read_text()))


def test_each_alert_has_its_section_in_the_manual(rules):
    headings = re.findall(r"^### (Berth\w+)$", (ROOT / "docs" / "operations.md").read_text(), re.MULTILINE)
    assert headings == [rule["alert"] for rule in rules]


class Prometheus(Process):
    def __init__(self, directory, scrape_configs):
        self.address = f"127.0.0.1:{free_port()}"
        config = directory / "prometheus.yaml"
        config.write_text(
            json.dumps({"global": {"scrape_interval": "500ms"}, "scrape_configs": scrape_configs})
        )
        flags = [f"--config.file={config}", f"--web.listen-address={self.address}"]
        super().__init__([binary("prometheus"), *flags], directory / "prometheus.log", cwd=directory)
        self.wait_until(lambda: self._get("/-/ready")[0] == 200)

    def query(self, expression, job="berth-metrics"):
        for variable, value in {"$namespace": "berth", "$job": job, "$__rate_interval": "1m"}.items():
            expression = expression.replace(variable, value)
        status, body = self._get("/api/v1/query?" + urlencode({"query": expression}))
        assert status == 200, (expression, body)
        return json.loads(body)["data"]["result"]

    def _get(self, path):
        with closing(http.client.HTTPConnection(self.address, timeout=60)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read()


def scrape(name, job, port, **options):
    target = {"targets": [f"127.0.0.1:{port}"], "labels": {"namespace": "berth", "job": job}}
    return {"job_name": name, "static_configs": [target], **options}


def test_every_query_finds_berths_series_and_none_of_kube_schedulers(
    cluster, berth, supervise, rules, queries, tmp_path
):
    port = free_port()
    cluster.control_plane.start_kube_scheduler(
        {"profiles": [{"schedulerName": "default-scheduler"}]},
        f"--secure-port={port}",
        "--authorization-always-allow-paths=/metrics",
        ready=False,
    )
    cluster.create(*(yaml.safe_load(path.read_text()) for path in (CHART / "definitions").iterdir()))
    daemon, shadow = berth(), berth(None, "--shadow", "default-scheduler")
    controller_port = free_port()
    flags = [f"--kubeconfig={cluster.kubeconfig}", f"--metrics-listen=127.0.0.1:{controller_port}"]
    supervise(Process([BERTH, "controller", *flags], tmp_path / "controller.log"))
    tls = {"scheme": "https", "tls_config": {"insecure_skip_verify": True}}
    # Discovery by pod annotations puts both schedulers in one job, so kube-scheduler is in berth's too.
    jobs = [
        scrape("berth", "berth-metrics", daemon.port),
        scrape("shadow", "berth-shadow", shadow.port),
        scrape("controller", "berth-controller", controller_port),
        scrape("beside-berth", "berth-metrics", port, **tls),
        scrape("alone", "kube-scheduler", port, **tls),
    ]
    prometheus = supervise(Prometheus(tmp_path, jobs))
    # A rate needs a sample from before the pod. The dashboard's variables list the jobs with `berth_leader`.
    eventually(lambda: prometheus.query('berth_leader{job="berth-shadow"}'))
    cluster.create({"node": "node"}, {"pod": "too-big", "requests": {"cpu": 99}})
    cluster.create({"pod": "ours"}, {"pod": "theirs", "schedulerName": "default-scheduler"})
    custom = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "metadata": {"name": "team"}}
    cluster.create(
        {**custom, "kind": "ElasticQuota", "spec": {"min": {"cpu": 200}, "max": {"cpu": 400}}},
        {**custom, "apiVersion": "berth.scheduler/v1alpha1", "kind": "Team", "spec": {"min": {"a.b/gpu": 1}}},
        {**custom, "kind": "PodGroup", "spec": {"minMember": 1}},
        {"pod": "member", "requests": {"cpu": 1}, "labels": {"scheduling.x-k8s.io/pod-group": "team"}},
    )

    theirs = 'rate(scheduler_schedule_attempts_total{job="$job", profile="default-scheduler"}[1m])'
    eventually(lambda: prometheus.query(theirs) and prometheus.query(theirs, job="kube-scheduler"))
    for title, expression in queries:
        job = "berth-shadow" if title.startswith("Shadow") else "berth-metrics"
        if title not in EMPTY_WHEN_HEALTHY:
            eventually(partial(prometheus.query, expression, job))
        assert prometheus.query(expression, job="kube-scheduler") == [], title
    attempts = prometheus.query(dict(queries)["Attempts"])
    assert {series["metric"]["profile"] for series in attempts} == {"berth"}

    decisions = next(expression for title, expression in queries if title == "Shadow decisions")
    eventually(lambda: prometheus.query(decisions.replace("$__rate_interval", "1h") + " > 0", "berth-shadow"))

    for series in "berth_controller_ready", "process_start_time_seconds":
        eventually(lambda series=series: prometheus.query(series + '{job="berth-controller"} > 0'))

    def no_alert_holds():  # A scrape that is late makes every series absent until the next.
        assert [rule["alert"] for rule in rules if prometheus.query(rule["expr"])] == []
        of_shadow = {rule["alert"]: rule["expr"].replace("berth-metrics", "berth-shadow") for rule in rules}
        del of_shadow["BerthNoLeader"]  # The chart leaves it out.
        assert [alert for alert, expression in of_shadow.items() if prometheus.query(expression)] == []
        return True

    eventually(no_alert_holds)
    expressions = " ".join([rule["expr"] for rule in rules] + [expression for _, expression in queries])
    used = {name.removesuffix("_bucket") for name in re.findall(r"(\w+)\{", expressions)}
    assert used - {"berth_controller_ready"} <= set(
        re.findall(r"^# TYPE (\w+)", daemon.get("/metrics")[1] + shadow.get("/metrics")[1], re.MULTILINE)
    )
