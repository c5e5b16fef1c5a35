"""The work for one pod grows neither with the cluster nor with the product of its terms and the cluster."""

import gc
import sys
import tracemalloc

import pytest

from tests.core.offline import drain, offline, placements
from tests.harness.objects import container, node, pod

HOSTNAME = "kubernetes.io/hostname"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def calls_to_schedule(scheduler, manifest):
    """Of Python functions, from the pod's arrival to its outcome."""
    calls, before = 0, sys.getprofile()

    def count(frame, event, arg):
        nonlocal calls
        calls += event == "call"

    sys.setprofile(count)
    try:
        scheduler.apply(manifest)
        assert drain(scheduler)
    finally:
        sys.setprofile(before)
    return calls


def where(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def term(selector, **fields):
    return {"topologyKey": HOSTNAME, "labelSelector": selector, **fields}


def avoiding(*terms):
    preferred = [{"weight": 1, "podAffinityTerm": each} for each in terms]
    return {"affinity": {"podAntiAffinity": {PREFERRED: preferred}}}


def namespace(name, **labels):
    return {
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": name, "labels": {"id": name} | labels},
    }


def service(name, namespace, selector):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"selector": selector}}


def cluster(size):
    """Every node, namespace and pod has labels of its own."""
    ids = [str(number) for number in range(size)]
    return offline(
        *(
            node(f"n{i}", labels={"id": i}, spec={"taints": [{"key": i, "effect": "PreferNoSchedule"}]})
            for i in ids
        ),
        *map(namespace, ids),
        *(pod(f"p{i}", namespace=i, labels={"app": "db", "id": i}, nodeName=f"n{i}") for i in ids),
    )


def anywhere(selector):
    return term(selector, namespaceSelector={})


LARGE_SPECS = {
    "NotIn": lambda ids: avoiding(*(anywhere(where("id", "NotIn", i)) for i in ids)),
    "one first label": lambda ids: avoiding(
        *(anywhere({"matchLabels": {"app": "db", "id": i}}) for i in ids)
    ),
    "namespace selectors": lambda ids: avoiding(
        *(term({}, namespaceSelector=where("id", "NotIn", i)) for i in ids)
    ),
    "topology keys": lambda ids: avoiding(*(anywhere({}) | {"topologyKey": f"k{i}"} for i in ids)),
    "required": lambda ids: {
        "affinity": {"podAntiAffinity": {REQUIRED: [anywhere(where(f"k{i}", "Exists")) for i in ids]}}
    },
    "spread": lambda ids: {
        "topologySpreadConstraints": [
            term({}, topologyKey=f"k{i}", maxSkew=1, whenUnsatisfiable="DoNotSchedule") for i in ids
        ]
    },
    "node affinity": lambda ids: {
        "affinity": {
            "nodeAffinity": {PREFERRED: [{"weight": 1, "preference": where("id", "Gt", i)} for i in ids]}
        }
    },
    "tolerations": lambda ids: {"tolerations": [{"key": f"k{i}", "operator": "Exists"} for i in ids]},
}


@pytest.mark.parametrize("kind", LARGE_SPECS)
def test_one_more_term_costs_far_less_than_a_call_for_each_node_or_pod(kind):
    few, many = (
        calls_to_schedule(cluster(300), pod("large", **LARGE_SPECS[kind]([str(i) for i in range(count)])))
        for count in (20, 60)
    )
    assert (many - few) / 40 < 150


@pytest.mark.parametrize("own_namespaces", [True, False])
def test_a_release_of_a_chart_costs_the_same_however_many_there_are(own_namespaces):
    def release(number, **spec):
        home, instance = (f"ns-{number}", "web") if own_namespaces else ("default", f"web-{number}")
        labels = {"app": "web", "instance": instance}
        apart = avoiding(term({"matchLabels": labels}))
        return service(f"s{number}", home, labels), pod(
            f"p{number}", namespace=home, labels=labels, **apart, **spec
        )

    def cost(releases):
        others = (each for number in range(releases) for each in release(number, nodeName="a"))
        its_service, its_pod = release(releases)
        return calls_to_schedule(offline(node("a", pods=500), node("b"), *others, its_service), its_pod)

    assert cost(20) * 1.2 > cost(200)


def test_a_change_of_a_namespaces_labels_is_seen_among_many_namespaces():
    wanted = term({}, namespaceSelector={"matchLabels": {"team": "red"}})
    seeker = pod("seeker", affinity={"podAffinity": {REQUIRED: [wanted]}})
    scheduler = offline(
        *(node(name) for name in "ab"),
        *(namespace(f"ns-{i}", team="red") for i in range(20)),
        namespace("home", team="blue"),
        *(pod(f"p{i}", namespace="home", labels={"id": str(i)}, nodeName="b") for i in range(20)),
    )
    assert scheduler.evaluate(seeker).node is None
    scheduler.apply(namespace("home", team="red"))
    assert scheduler.evaluate(seeker).node == "b"


def test_a_service_counts_only_while_it_selects_the_pod():
    scheduler = offline(node("a"), node("b"), pod("resident", labels={"app": "web"}, nodeName="a"))

    def is_spread():
        return "PodTopologySpread" in scheduler.evaluate(pod("p", labels={"app": "web"})).scores["a"]

    for app in ("web", "db", "web"):
        scheduler.apply(service("s", "default", {"app": app}))
        assert is_spread() == (app == "web")
    scheduler.delete(service("s", "default", {}))
    assert not is_spread()


def test_a_large_deployment_is_counted_through_changes_that_it_misses():
    names = [f"n{number}" for number in range(150)]
    web, hard = {"app": "web"}, {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    spread = [term({"matchLabels": web}, **hard)]
    leaving = {"deletionTimestamp": "2030-01-01T00:00:00Z"}
    scheduler = offline(
        *map(node, names),
        *(
            pod(name, labels=web, nodeName=name, metadata=leaving if name == "n7" else {})
            for name in names[:-1]
        ),
    )
    for name in "xy":
        scheduler.apply(pod(name, labels=web, topologySpreadConstraints=spread))
    drain(scheduler)
    assert {placements(scheduler)[name] for name in "xy"} == {"n7", "n149"}
    apart = {"podAntiAffinity": {REQUIRED: [term({"matchLabels": web})]}}
    scheduler.delete(pod("x"))
    scheduler.delete(pod("y"))
    assert scheduler.evaluate(pod("z", affinity=apart)).node == "n149"  # A terminating pod still repels.


@pytest.mark.parametrize("size", [12, 300])
def test_many_terms_counted_together_decide_as_few_do(size):
    def rules(padding):
        unmatched = [anywhere(where("id", "In", "none"))] * padding
        towards = [(7, where("id", "In", "1", "2")), (2, where("id", "NotIn", "3"))]
        preferred = [{"weight": weight, "podAffinityTerm": anywhere(each)} for weight, each in towards]
        away = avoiding(anywhere(where("id", "NotIn", "2")), *unmatched)["affinity"]["podAntiAffinity"]
        away[REQUIRED] = [anywhere(where("id", "In", "4")), *unmatched]
        return pod("p", affinity={"podAffinity": {PREFERRED: preferred}, "podAntiAffinity": away})

    scheduler = cluster(size)
    for added in "214":
        scheduler.apply(pod(f"x{added}", labels={"id": added}, nodeName=f"n{int(added) + 5}"))
        assert scheduler.evaluate(rules(20)) == scheduler.evaluate(rules(0))


def test_a_preemptor_with_many_terms_runs_out_of_budget(monkeypatch):
    monkeypatch.setattr("scheduler.framework.budget.STEPS", 30_000)

    def message(count):
        apart = [anywhere(where("id", "NotIn", f"x{i}")) for i in range(count)]
        affinity = {"podAntiAffinity": {REQUIRED: apart}, "podAffinity": {REQUIRED: [anywhere({})]}}
        return cluster(30).evaluate(pod("p", priority=9, affinity=affinity)).message

    assert "budget" not in message(1)
    assert "budget" in message(500)


LARGE_PARTS = {
    "annotation": lambda text: {"metadata": {"annotations": {"note": text}}},
    "image": lambda text: {"containers": [container(image=text)]},
    "toleration": lambda text: {"tolerations": [{"key": "k", "value": text}]},
    "selector": lambda text: avoiding(term(where("app", "In", text))),
}


@pytest.mark.parametrize("part", LARGE_PARTS)
def test_large_pods_leave_little_behind(part):
    scheduler = offline(*(node(f"n{number}") for number in range(10)))
    tracemalloc.start()
    try:
        for number in range(40):
            manifest = pod("p", **LARGE_PARTS[part](f"{part}{number:0500000}"))
            scheduler.apply(manifest)
            drain(scheduler)
            scheduler.delete(manifest)
        gc.collect()
        left, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert left < 10 * 2**20  # Half of what went through.
