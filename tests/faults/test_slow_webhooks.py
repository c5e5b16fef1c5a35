"""A fail-open admission webhook on pods/binding that never answers."""

import contextlib
import select
import socket

import pytest

from tests.daemon.support import bound, refused
from tests.harness.waiting import eventually

ELECTION = {"leaderElection": {"leaderElect": True, "resourceNamespace": "default"}}


@pytest.fixture
def hung_webhook(cluster):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        rule = {
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "operations": ["CREATE"],
            "resources": ["pods/binding"],
        }
        webhook = {
            "name": "hung.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{listener.getsockname()[1]}"},
            "rules": [rule],
            "failurePolicy": "Ignore",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
        cluster.create({**kind, "metadata": {"name": "hung"}, "webhooks": [webhook]}, {"node": "n"})
        cluster.create({"pod": "probe", "schedulerName": "nobody"})
        probe = {"metadata": {"name": "probe"}, "target": {"name": "n"}}
        dry_run = f"{cluster.path({'pod': 'probe'})}/binding?dryRun=All&timeout=1s"

        def is_called():
            with contextlib.suppress(ConnectionError):  # At its deadline the server may just hang up.
                cluster.control_plane.request("POST", dry_run, probe)
            return select.select([listener], [], [], 0)[0]

        eventually(is_called)
        yield


@pytest.mark.fresh_cluster
def test_a_pod_is_bound_once_the_webhook_times_out(cluster, berth, hung_webhook):
    berth(ELECTION)
    cluster.create({"pod": "p"})
    assert bound(cluster, "p") == "n"


@pytest.mark.fresh_cluster
def test_a_limit_that_is_too_short_is_named_with_the_likely_cause(cluster, berth, hung_webhook):
    berth(ELECTION, "--bind-timeout", "1s")
    cluster.create({"pod": "p"})
    message = refused(cluster, "p", "did not finish the binding within 1s")["message"]
    assert "admission webhook on pods/binding" in message
    assert "--bind-timeout" in message
