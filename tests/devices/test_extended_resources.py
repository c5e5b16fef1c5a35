"""Extended resources that a DeviceClass answers to, with the core in memory."""

import msgspec
import pytest

from scheduler.model.kubernetes_version import KubernetesVersion
from scheduler.model.pod_decoding import PODS
from scheduler.plugins.devices.extended_claims import ExtendedRequests
from tests.core.offline import enabling
from tests.devices.manifests import allocated, claim, device, device_class, resource_slice, user
from tests.gangs.support import LABEL, Offline, group, quota
from tests.harness.objects import container, node, pod

GPU, NIC = "example.com/gpu", "example.com/nic"
BY_CLASS, IMPLICIT = "gpu.deviceclass.resource.k8s.io/devices", "deviceclass.resource.kubernetes.io/gpu"
CLASS = device_class(extendedResourceName=GPU)


def asking(name, count=1, resource=GPU, **fields):
    return pod(name, requests={resource: count}, **fields)


def dated(manifest, year):
    manifest["metadata"]["creationTimestamp"] = f"{year}-01-01T00:00:00Z"
    return manifest


def claim_of(containers, init_containers=(), classes=None, minor=35):
    manifest = pod("p", containers=containers, initContainers=list(init_containers))
    classes = classes or {GPU: "gpu"}
    decoded = PODS.decode(msgspec.json.encode(manifest))
    made = ExtendedRequests(decoded, classes, KubernetesVersion(1, minor)).claim_for(tuple(classes))
    counts = {each["name"]: each["exactly"]["count"] for each in made.manifest["spec"]["devices"]["requests"]}
    return counts, sorted((each["containerName"], each["requestName"]) for each in made.request_mappings)


def test_a_request_is_named_by_its_container_and_its_place_among_that_containers_requests():
    containers = [container("a", {"cpu": 1, GPU: 2, NIC: 1}), container("b"), container("c", {NIC: 3})]
    counts, _ = claim_of(containers, classes={GPU: "gpu", NIC: "nic"})
    assert counts == {"container-0-request-1": 2, "container-0-request-2": 1, "container-2-request-0": 3}


def test_init_containers_borrow_from_later_containers_and_share_one_request_for_the_rest():
    init = [
        container("small", {GPU: 1}),
        container("sidecar", {GPU: 1}, restartPolicy="Always"),
        container("large", {GPU: 4}),
        container("larger", {GPU: 5}),
    ]
    counts, uses = claim_of([container("main", {GPU: 2})], init)
    sidecar, rest, main = (f"container-{index}-request-0" for index in (1, 3, 4))
    assert counts == {sidecar: 1, main: 2, rest: 3}
    assert uses == sorted(
        [("small", sidecar), ("sidecar", sidecar), ("main", main)]
        + [(name, request) for name in ("large", "larger") for request in (rest, main)]
    )


def test_up_to_1_34_an_init_container_uses_a_single_request():
    init = [container("fits", {GPU: 2}), container("large", {GPU: 3}), container("larger", {GPU: 4})]
    counts, uses = claim_of([container("a", {GPU: 1}), container("b", {GPU: 2})], init, minor=34)
    rest, a, b = (f"container-{index}-request-0" for index in (2, 3, 4))
    assert counts == {a: 1, b: 2, rest: 4}
    assert uses == [("a", a), ("b", b), ("fits", b), ("large", rest), ("larger", rest)]


@pytest.mark.parametrize("resource", [GPU, IMPLICIT])
def test_both_names_draw_on_the_devices_that_claims_get(resource):
    berth = Offline(node("a"), CLASS, resource_slice("a", 3), claim("c"), user("c"))
    berth.apply(asking("p", 2, resource))
    berth.apply(asking("q", 1, resource))
    assert berth.nodes() == ["a", "a"]
    assert "cannot allocate all claims" in berth.refusals["q"].message
    berth.delete("p")
    assert berth.nodes("q") == ["a"]


def test_each_node_is_served_by_its_device_plugin_or_else_by_devices():
    nodes = [node("both", extra={GPU: 1}), node("devices", extra={GPU: 0}), node("neither")]
    berth = Offline(*nodes, CLASS, resource_slice("both", 4), resource_slice("devices", 2))
    berth.apply(*(asking(f"p{number}") for number in range(4)))
    assert sorted(berth.nodes()) == ["both", "devices", "devices"]
    assert f"1 Insufficient {GPU}, 2 cannot allocate all claims" in berth.refusals["p3"].message
    berth.apply(node("neither", extra={GPU: 1}))
    assert berth.nodes("p3") == ["neither"]


def test_one_resource_may_come_from_a_device_plugin_and_another_from_devices():
    nic = device_class("nic", "false", extendedResourceName=NIC)
    berth = Offline(
        node("a", extra={NIC: 1}), node("b"), CLASS, nic, resource_slice("a"), resource_slice("b")
    )
    berth.apply(pod("p", requests={GPU: 1, NIC: 1}))
    assert berth.nodes() == ["a"]


@pytest.mark.parametrize("last", [CLASS, resource_slice("a"), node("a")], ids=lambda each: each["kind"])
def test_whichever_comes_last_wakes_the_pod(last):
    berth = Offline(
        node("other"), *(m for m in (CLASS, resource_slice("a"), node("a")) if m != last), asking("p")
    )
    assert not berth.nodes()
    berth.apply(last)
    assert berth.nodes() == ["a"]


@pytest.mark.parametrize(
    ("years", "expected"), [((2020, 2021), "b"), ((2021, 2020), "a"), ((2020, 2020), "a")]
)
def test_of_two_classes_the_younger_answers_and_then_the_first_by_name(years, expected):
    berth = Offline()
    for name, year in zip("ab", years, strict=True):
        selector = f"device.attributes['gpu.example.com'].on == '{name}'"
        berth.apply(node(name), resource_slice(name, [device("d0", on=name)]))
        berth.apply(dated(device_class(name, selector, extendedResourceName=GPU), year))
    berth.apply(asking("p"), asking("q"))
    assert berth.nodes() == [expected]
    berth.scheduler.delete(device_class(expected))
    berth.settle()
    assert sorted(berth.nodes()) == ["a", "b"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"requests": {GPU: 33}}, "a claim holds at most 32"),
        ({"requests": {GPU: 1}, "overhead": {GPU: "1"}}, "cannot serve the pod's overhead"),
    ],
)
def test_what_no_claim_can_hold_goes_only_to_a_device_plugin(fields, message):
    berth = Offline(node("a"), CLASS, resource_slice("a", 40), pod("p", **fields))
    assert message in berth.refusals["p"].message
    berth.apply(node("b", extra={GPU: 40}))
    assert berth.nodes() == ["b"]


def test_without_the_plugin_a_node_must_offer_the_resource():
    config = {"profiles": [{"plugins": {"multiPoint": {"disabled": [{"name": "DynamicResources"}]}}}]}
    berth = Offline(node("a"), CLASS, resource_slice("a"), asking("p"), config=config)
    assert f"Insufficient {GPU}" in berth.refusals["p"].message


def test_a_leftover_claim_is_deleted_and_its_device_is_used_again():
    leftover = allocated(claim("p-extended-resources-x"), "a", "d0", node="a")
    leftover["metadata"] |= {
        "annotations": {"resource.kubernetes.io/extended-resource-claim": "true"},
        "finalizers": ["resource.kubernetes.io/delete-protection"],
        "ownerReferences": [{"kind": "Pod", "name": "p", "uid": "default/p", "controller": True}],
    }
    assert Offline(node("a"), CLASS, resource_slice("a"), leftover, asking("p")).nodes() == ["a"]


@pytest.mark.parametrize(("strategy", "expected"), [("MostAllocated", "small"), ("LeastAllocated", "large")])
def test_a_score_counts_the_matching_devices(strategy, expected):
    args = {"scoringStrategy": {"type": strategy, "resources": [{"name": GPU}]}}
    berth = Offline(
        node("plugin", extra={GPU: 4}), config={"profiles": [enabling(args={"NodeResourcesFit": args})]}
    )
    berth.apply(device_class("gpu", "device.driver == 'gpu.example.com'", extendedResourceName=GPU))
    berth.apply(node("small"), resource_slice("small", 8), node("large"), resource_slice("large", 8))
    berth.apply(resource_slice("nics", 100, driver="nic.example.com", nodeName="small"))
    berth.apply(allocated(claim("c"), "small", "d0", "d1", "d2"), asking("p"))
    assert berth.nodes() == [expected]


def test_the_balance_counts_devices_too():
    args = {"NodeResourcesBalancedAllocation": {"resources": [{"name": "cpu"}, {"name": GPU}]}}
    berth = Offline(CLASS, config={"profiles": [enabling(args=args)]})
    for count in (1, 2, 4, 8):
        berth.apply(node(f"n{count}"), resource_slice(f"n{count}", count))
    berth.apply(pod("p", requests={"cpu": 1, GPU: 1}))
    assert berth.nodes() == ["n4"]


def test_a_gang_takes_devices_and_device_plugins_whole_or_not_at_all():
    members = [asking(f"m{number}", labels={LABEL: "g"}) for number in range(3)]
    berth = Offline(node("a"), node("b", extra={GPU: 1}), CLASS, resource_slice("a", 1))
    berth.apply(group("g", 3, minResources={GPU: "3"}), *members)
    assert not berth.nodes()
    berth.apply(resource_slice("a", 2))
    assert sorted(berth.nodes()) == ["a", "a", "b"]


@pytest.mark.parametrize("rule", [{"required": "kubernetes.io/hostname"}, {"minResources": {GPU: "2"}}])
@pytest.mark.parametrize("order", [1, -1])
def test_a_gang_that_arithmetic_has_ruled_out_is_woken_by_the_class_or_the_slice(rule, order):
    berth = Offline(node("a"), group("g", 2, **rule), *(asking(name, labels={LABEL: "g"}) for name in "pq"))
    for manifest in (CLASS, resource_slice("a", 2))[::order]:
        berth.apply(manifest)
    assert berth.nodes() == ["a", "a"]


@pytest.mark.parametrize("limited", [GPU, BY_CLASS, IMPLICIT])
@pytest.mark.parametrize("requested", [GPU, IMPLICIT])
def test_a_quota_counts_each_device_once_under_every_name(limited, requested):
    berth = Offline(node("a"), CLASS, resource_slice("a", 8), quota("default", maximum={limited: 3}))
    berth.apply(claim("c"), user("c"), asking("p", 2, requested))
    berth.apply(asking("q", 1, requested))
    assert berth.nodes() == ["a", "a"]
    assert berth.refusals["q"].reason == "QuotaExceeded"
    berth.delete("p")
    assert berth.nodes("q") == ["a"]


def test_a_device_plugins_gpus_do_not_count_for_the_class():
    berth = Offline(node("a"), CLASS, resource_slice("a", 8), quota("default", maximum={BY_CLASS: 1}))
    berth.apply(asking("p0"), asking("p1"), asking("p2"))
    assert berth.nodes() == ["a"]
    berth.apply(node("b", extra={GPU: 8}))
    assert berth.nodes() == ["a", "b", "b"]
    berth.delete("p0")
    berth.apply(claim("q"), user("q"))
    assert berth.nodes("q") == ["a"]
