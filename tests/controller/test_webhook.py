"""The API server calls the controller through the chart's own webhook configuration.

The test cluster's Service addresses are on loopback, so the controller can listen where its Service points.
"""

import base64
import contextlib
import http.client
import itertools
import json
import socket
import ssl
from datetime import UTC, datetime

import pytest

from hack.controlplane import ControlPlane
from hack.process import free_port
from scheduler.controller.webhook import why_berth_would_refuse
from tests.chart.helm import Release
from tests.chart.kubelet import Container
from tests.faults.test_newer_fields import REFUSED
from tests.harness import objects
from tests.harness.cluster import Cluster
from tests.harness.waiting import eventually

DEFAULT = "default-scheduler"
OPT_IN = {"berth.scheduler/default": "true"}
FILES = ("tls.crt", "tls.key")

_serial = itertools.count()


def opted_in_namespace(name):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": OPT_IN}}


class Webhook:
    """An installed release, and its controller."""

    def __init__(self, release, directory):
        self.release, self.cluster, self._directory = release, release.cluster, directory
        service = release.get("Service", "-webhook")["spec"]
        self._address = service["clusterIP"], service["ports"][0]["port"]
        self.lease = {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": release.name, "namespace": release.name},
        }

    def start(self):
        spec = self.release.get("Deployment", "-controller", "apps/v1")["spec"]["template"]["spec"]
        listen = "{}:{}".format(*self._address)
        self.process = Container(self.cluster, self.release.name, spec, self._directory, listen)

    def wait_ready(self):
        self.process.wait_until(lambda: socket.create_connection(self._address).close() is None)

    def renew(self, holder="leader", seconds=3600):
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"holderIdentity": holder, "leaseDurationSeconds": seconds, "renewTime": now}
        if self.cluster.get(self.lease):
            self.cluster.patch(self.lease, {"spec": spec})
        else:
            self.cluster.create({**self.lease, "spec": spec})

    def create(self, namespace="team", **fields):
        pod = objects.pod(f"pod-{next(_serial)}", namespace=namespace, **{"schedulerName": None, **fields})
        return self.cluster.create(pod)

    def review(self, pod):
        request = {
            "uid": "1",
            "operation": "CREATE",
            "resource": {"group": "", "version": "v1", "resource": "pods"},
            "userInfo": {"username": "someone"},
            "object": pod,
        }
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
        authority = base64.b64decode(self.release.get("Secret", "-webhook-tls")["data"]["ca.crt"]).decode()
        context = ssl.create_default_context(cadata=authority)
        context.check_hostname = False  # The certificate names the Service.
        with contextlib.closing(http.client.HTTPSConnection(*self._address, context=context)) as connection:
            connection.request("POST", "/scheduler-name", json.dumps(review))
            return json.load(connection.getresponse())["response"]

    def scheduler_of(self, namespace="team", **fields):
        return self.create(namespace, **fields)["spec"]["schedulerName"]

    def wait_for(self, scheduler):
        eventually(lambda: self.scheduler_of() == scheduler)


@pytest.fixture(scope="module")
def cluster():
    with ControlPlane() as control_plane:
        cluster = Cluster(control_plane)
        cluster.create(opted_in_namespace("team"))
        yield cluster


@pytest.fixture(scope="module")
def installed(cluster, tmp_path_factory):
    release = Release(cluster, "berth")
    release.install(webhook={"enabled": True, "port": free_port()})
    webhook = Webhook(release, tmp_path_factory.mktemp("controller"))
    webhook.start()
    yield webhook
    webhook.process.kill()


@pytest.fixture
def webhook(installed):
    """At work, with a leader."""
    installed.renew()
    if installed.process.returncode is not None:
        installed.start()
    installed.wait_ready()
    installed.wait_for("berth")
    yield installed
    print(installed.process.tail())


def test_a_pod_gets_the_scheduler_name_and_nothing_else(webhook):
    finalizers = ["kopf.zalando.org/KopfFinalizerMarker"]  # another kopf operator's
    opted_in = webhook.cluster.get(webhook.create(metadata={"finalizers": finalizers}))
    untouched = webhook.create("default")

    assert opted_in["spec"] == {**untouched["spec"], "schedulerName": "berth"}
    assert untouched["spec"]["schedulerName"] == DEFAULT
    assert opted_in["metadata"]["finalizers"] == finalizers
    assert "annotations" not in opted_in["metadata"]


def owned_by(kind):
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": "owner", "uid": "1", "controller": True}
    return {"metadata": {"name": None, "generateName": "owner-", "ownerReferences": [owner]}}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"schedulerName": DEFAULT}, "berth"),
        (owned_by("ReplicaSet"), "berth"),
        (owned_by("DaemonSet"), DEFAULT),
        ({"schedulerName": "volcano"}, "volcano"),
        ({"nodeName": "chosen"}, DEFAULT),
    ],
)
def test_which_pods_are_taken(webhook, fields, expected):
    assert webhook.scheduler_of(**fields) == expected


def test_a_pod_that_berth_would_refuse_is_left_alone(webhook):
    """This API server admits no such pod, so the test sends the review that a later one would."""
    response = {}
    for protocol in ("TCP", "QUIC"):
        ports = [{"containerPort": 1, "hostPort": 1, "protocol": protocol}]
        pod = objects.pod(
            "p", namespace="team", schedulerName=DEFAULT, containers=[objects.container(ports=ports)]
        )
        response[protocol] = webhook.review(pod)
    assert "patch" in response["TCP"] and "patch" not in response["QUIC"]
    assert response["QUIC"]["allowed"]
    assert "berth cannot evaluate spec.containers.ports.protocol=QUIC" in response["QUIC"]["warnings"][0]


def test_every_refusal_is_foreseen_and_nothing_raises():
    for name, spec in REFUSED.items():
        assert name in why_berth_would_refuse(objects.pod("p", **spec))
    for odd in ({"spec": {"containers": 1}}, {"metadata": ["name"]}, {"spec": {"overhead": {"cpu": "lots"}}}):
        assert "cannot read" in why_berth_would_refuse(odd)
    assert why_berth_would_refuse({"metadata": {"generateName": "p-"}, "spec": {"hostUsers": False}}) is None


@pytest.mark.parametrize("namespace", ["kube-system", "berth"])
def test_the_label_means_nothing_on_the_namespaces_that_berth_depends_on(webhook, namespace):
    labels = {**OPT_IN, "pod-security.kubernetes.io/enforce": None}
    reference = {"apiVersion": "v1", "kind": "Namespace", "name": namespace}
    webhook.cluster.patch(reference, {"metadata": {"labels": labels}})
    control = f"like-{namespace}"  # Once its label works, the API server has seen the earlier one.
    webhook.cluster.create(opted_in_namespace(control))
    eventually(lambda: webhook.scheduler_of(control) == "berth")

    assert webhook.scheduler_of(namespace) == DEFAULT


@pytest.mark.parametrize(
    "lose",
    [
        pytest.param(lambda webhook: webhook.renew(holder=""), id="released"),
        pytest.param(lambda webhook: webhook.renew(seconds=1), id="expired"),
        pytest.param(lambda webhook: webhook.cluster.delete(webhook.lease), id="deleted"),
    ],
)
def test_pods_are_left_alone_while_nobody_leads(webhook, lose):
    lose(webhook)
    webhook.wait_for(DEFAULT)
    webhook.process.check_running()


def test_it_logs_json_without_complaint_and_pods_are_created_after_it_stops(webhook):
    assert webhook.process.stop() == 0

    assert webhook.scheduler_of() == DEFAULT
    records = [json.loads(line) for line in webhook.process.output().splitlines()]
    assert "a leader holds the lease" in [record["event"] for record in records]
    assert [record for record in records if record["level"] == "error"] == []


def test_it_starts_while_the_api_server_is_down(webhook):
    plane = webhook.cluster.control_plane
    webhook.process.kill()
    webhook.start()
    plane.stop_apiserver()
    webhook.process.wait_until(lambda: "cannot read the lease" in webhook.process.output())
    plane.start_apiserver()

    webhook.wait_for("berth")


def test_an_existing_secret_serves(cluster, webhook, supervise, tmp_path):
    webhook.process.kill()
    release = Release(cluster, "berth-gitops")
    authority = cluster.control_plane.authority
    pair = authority.issue("webhook", hosts=["berth-gitops-webhook.berth-gitops.svc"])
    data = {
        name: base64.b64encode(path.read_bytes()).decode() for name, path in zip(FILES, pair, strict=True)
    }
    metadata = {"name": "own", "namespace": release.name}
    cluster.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})
    tls = {"existingSecret": "own", "caBundle": authority.certificate.read_text()}
    release.install(webhook={"enabled": True, "port": free_port(), "tls": tls})
    other = Webhook(release, tmp_path)
    other.renew()
    other.start()
    supervise(other.process)

    other.wait_for("berth-gitops")
    assert release.list("Secret") == []
