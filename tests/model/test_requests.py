import json

import pytest

from scheduler.model.pod_decoding import decode_pod
from tests.harness import objects

MI = 2**20


def decoded(**fields):
    return decode_pod(json.dumps(objects.pod("p", **fields)).encode())


def plain(cpu, name="main"):
    return objects.container(name, {"cpu": cpu})


def sidecar(cpu):
    return objects.container("side", {"cpu": cpu}, restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        pytest.param({"containers": [plain(1), plain(2)]}, 3000, id="containers add up"),
        pytest.param({"containers": [plain("500u"), plain("500u")]}, 1, id="rounding follows the sum"),
        pytest.param({"initContainers": [plain(3), plain(2)]}, 3000, id="init containers take turns"),
        pytest.param({"initContainers": [sidecar(2)]}, 3000, id="a sidecar runs beside the containers"),
        pytest.param({"initContainers": [sidecar(2), plain(4)]}, 6000, id="and beside a later init"),
        pytest.param({"initContainers": [plain(4), sidecar(2)]}, 4000, id="but not beside an earlier one"),
        pytest.param(
            {"initContainers": [plain(3)], "overhead": {"cpu": "1"}}, 4000, id="overhead comes last"
        ),
        pytest.param(
            {"resources": {"requests": {"cpu": "5"}}, "overhead": {"cpu": "1"}}, 6000, id="the pod level wins"
        ),
        pytest.param({"resources": {"requests": {"memory": "1Gi"}}}, 1000, id="only for what it names"),
        pytest.param({"resources": {"limits": {"cpu": "9"}}}, 1000, id="limits count nothing"),
        pytest.param({"ephemeralContainers": [plain(9)]}, 1000, id="ephemeral containers count nothing"),
    ],
)
def test_a_pods_request(spec, millicores):
    assert decoded(**{"containers": [plain(1)], **spec}).requests["cpu"] == millicores


@pytest.mark.parametrize(
    ("asked", "in_force", "allocated", "verdict", "millicores"),
    [
        (1, 3, 2, None, 3000),
        (1, 2, 3, None, 3000),
        (3, 1, 1, "Deferred", 3000),
        (3, 1, 2, "Infeasible", 2000),
    ],
)
def test_a_resize_holds_the_most_that_may_be_used(asked, in_force, allocated, verdict, millicores):
    container = {
        "name": "main",
        "resources": {"requests": {"cpu": str(in_force)}},
        "allocatedResources": {"cpu": str(allocated)},
    }
    conditions = [{"type": "PodResizePending", "status": "True", "reason": verdict}] if verdict else []
    status = {"containerStatuses": [container], "conditions": conditions}
    assert decoded(requests={"cpu": asked}, nodeName="n", status=status).requests == {"cpu": millicores}


def test_scoring_assumes_a_size_for_a_missing_request_but_not_for_zero():
    pod = decoded(containers=[plain(0), objects.container("bare")])
    assert pod.requests == {"cpu": 0}
    assert pod.non_zero_requests == {"cpu": 100, "memory": 400 * MI}


def test_a_sum_past_int64_stays_exact():
    pod = decoded(containers=[objects.container(name, {"memory": "7Ei"}) for name in "abc"])
    assert pod.requests["memory"] == 21 * 2**60


@pytest.mark.parametrize(("amount", "cause"), [("-1", "negative"), ("lots", "not a quantity")])
def test_a_bad_request_makes_the_pod_unreadable_and_says_why(amount, cause):
    assert cause in decoded(requests={"cpu": amount}).unreadable
