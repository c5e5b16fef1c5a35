"""Bindings that are refused, lost or left unanswered."""

import json

import pytest

from tests.faults.support import BINDING, QUICK_RETRIES, add_nodes, add_pods, assert_fills, load, logged
from tests.harness.api import scheduled_condition
from tests.harness.objects import pod
from tests.harness.waiting import eventually

ADMISSION = "admissionregistration.k8s.io/v1"


def test_every_kind_of_failed_write_is_survived(cluster, berth, relay):
    add_nodes(cluster, 4, cpu=10)
    scheduler = berth(QUICK_RETRIES, kubeconfig=relay.kubeconfig())
    rules = [
        relay.drop_reply("POST", BINDING, times=4),
        relay.drop_request("POST", BINDING, times=4),
        relay.respond(429, "POST", BINDING, times=4, retry_after=1),
        *(relay.respond(code, "POST", BINDING, times=4) for code in (409, 429, 500, 502, 503, 504)),
        relay.respond(500, "PATCH", "/status", times=4),
        relay.drop_reply("PATCH", "/status", times=2),
        relay.respond(503, "POST", "/events", times=4),
        relay.drop_reply("POST", "/events", times=4),
    ]
    add_pods(cluster, 50)
    assert_fills(cluster, scheduler)

    def all_reported():
        waiting = [scheduled_condition(each) for each in cluster.list("Pod", fields="spec.nodeName=")]
        assert [each.get("reason") for each in waiting] == ["Unschedulable"] * 10
        return len(cluster.list("Event", fields="reason=Scheduled")) == 40

    eventually(all_reported)
    assert all(rule.hits == rule.times for rule in rules)


def test_room_is_held_while_a_binding_is_in_doubt(cluster, berth, relay):
    """The server got the binding, but neither the reply, nor a read, nor the watch says so."""
    add_nodes(cluster, 1, cpu=1)
    scheduler = berth(QUICK_RETRIES, kubeconfig=relay.kubeconfig())
    cluster.create(pod("second", requests={"cpu": 1}, nodeSelector={"open": "yes"}))
    held = relay.hold("POST", f"/first{BINDING}", times=1)
    relay.drop_request("POST", f"/first{BINDING}")
    reads = relay.respond(503, "GET", "/pods/first")
    cluster.create(pod("first", requests={"cpu": 1}))
    eventually(lambda: held.hits)
    relay.respond(504, "POST", f"/first{BINDING}")
    (sent,) = relay.requests("POST", BINDING)
    relay.cut(BINDING)
    eventually(lambda: reads.hits > 1)

    cluster.patch({"node": "n0"}, {"metadata": {"labels": {"open": "yes"}}})
    eventually(lambda: "Insufficient cpu" in scheduled_condition(cluster.pod("second")).get("message", ""))
    assert cluster.control_plane.request("POST", sent.target, json.loads(sent.body))[0] == 201
    reads.remove()
    logged(scheduler, "bound", pod="default/first")
    assert_fills(cluster, scheduler)


def test_a_pod_that_changes_while_it_is_being_bound_needs_no_second_attempt(cluster, berth, relay):
    add_nodes(cluster, 1, cpu=1)
    scheduler = berth(kubeconfig=relay.kubeconfig())
    held = relay.hold("POST", BINDING)
    add_pods(cluster, 1)
    eventually(lambda: held.hits)
    cluster.patch({"pod": "p0"}, {"metadata": {"annotations": {"touched": "yes"}}})
    held.remove()
    assert_fills(cluster, scheduler)
    assert scheduler.metric("berth_bind_errors_total") == 0


@pytest.mark.fresh_cluster
def test_a_binding_that_admission_denies_for_a_while_holds_no_room(cluster, berth):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}
    denial = {"expression": "!request.name.startsWith('denied')", "message": "not this one"}
    common = {"apiVersion": ADMISSION, "metadata": {"name": "deny"}}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [denial]}
    enforcement = cluster.create(
        {**common, "kind": "ValidatingAdmissionPolicy", "spec": policy},
        {
            **common,
            "kind": "ValidatingAdmissionPolicyBinding",
            "spec": {"policyName": "deny", "validationActions": ["Deny"]},
        },
    )
    add_nodes(cluster, 1, cpu=2)
    add_pods(cluster, 2, "denied")
    probe = {"metadata": {"name": "denied0"}, "target": {"name": "n0"}}
    dry_run = f"{cluster.path({'pod': 'denied0'})}{BINDING}?dryRun=All"
    eventually(lambda: cluster.control_plane.request("POST", dry_run, probe)[0] == 422)

    scheduler = berth(QUICK_RETRIES)
    eventually(lambda: "not this one" in scheduled_condition(cluster.pod("denied0")).get("message", ""))
    add_pods(cluster, 1, "allowed")
    eventually(lambda: load(cluster) == {"n0": 1})
    assert scheduler.metric("berth_bind_errors_total") > 0
    cluster.delete(enforcement)
    assert_fills(cluster, scheduler)
