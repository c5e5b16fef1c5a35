import asyncio
import json
import random

import pytest

from scheduler.kube.access import Permission, missing
from scheduler.kube.client import TokenBucket, path
from scheduler.kube.errors import ApiError, Fenced, NotSent, ReplyLost
from scheduler.model.resource import Resource
from tests.harness.objects import pod
from tests.harness.waiting import eventually
from tests.kube.support import PODS, connect, decode, grant, running, until


def create(client, name="a", **options):
    return client.request("POST", path(PODS, "default"), body=json.dumps(pod(name)).encode(), **options)


def test_paths_keep_each_name_in_its_segment():
    assert path(PODS) == "/api/v1/pods"
    assert path(PODS, "ns", "a.b", "binding") == "/api/v1/namespaces/ns/pods/a.b/binding"
    assert path(PODS, "..", "a/b?c d\n") == "/api/v1/namespaces/%2E%2E/pods/a%2Fb%3Fc%20d%0A"
    assert path(Resource("apps/v1", "ReplicaSet", "replicasets", decode)) == "/apis/apps/v1/replicasets"


@pytest.mark.parametrize("seed", range(5))
def test_no_window_holds_more_sends_than_the_bucket_allows(seed):
    rng, now, sends = random.Random(seed), 0.0, []
    bucket = TokenBucket(10, 5, lambda: now)
    for _ in range(200):
        now += rng.choice([0, 0, 0, 0.01, 0.1, 2 * rng.random()])
        sends.append(now + bucket.reserve())
    for first, start in enumerate(sends):
        for count, end in enumerate(sends[first:], 1):
            assert count <= 5 + 10 * (end - start) + 1e-6


def test_the_bucket_delays_only_what_exceeds_the_burst():
    bucket = TokenBucket(10, 2, lambda: 0.0)
    assert [bucket.reserve() for _ in range(4)] == pytest.approx([0, 0, 0.1, 0.2])
    unlimited = TokenBucket(-1, 0, lambda: 0.0)
    assert [unlimited.reserve() for _ in range(3)] == [0, 0, 0]


async def test_replies_and_errors_are_returned_and_observed(cluster):
    seen = []
    async with connect(cluster.kubeconfig, observe=lambda *call: seen.append(call)) as client:
        assert json.loads(await create(client))["metadata"]["name"] == "a"
        with pytest.raises(ApiError, match='pods "a" already exists') as caught:
            await create(client)
        with pytest.raises(ValueError, match="not a valid request"):
            await client.request("GET", "/api\r\nX: y")
    assert (caught.value.code, caught.value.reason) == (409, "AlreadyExists")
    assert seen == [("POST", "201"), ("POST", "409")]


async def test_concurrent_requests_get_their_own_replies(cluster):
    names = [f"p{number}" for number in range(32)]
    async with connect(cluster.kubeconfig) as client:
        await asyncio.gather(*(create(client, name) for name in names))
        bodies = await asyncio.gather(*(client.request("GET", path(PODS, "default", n)) for n in names))
    assert [decode(body).name for body in bodies] == names


async def test_a_429_is_repeated_after_its_retry_after(cluster, relay):
    relay.respond(429, "POST", retry_after=1, times=1)
    async with connect(relay.kubeconfig()) as client:
        await create(client)
    first, second = relay.requests("POST")
    assert second.at - first.at >= 0.99
    assert cluster.pod("a")


@pytest.mark.parametrize(
    ("method", "code", "retry_after", "attempts"),
    [
        ("POST", 429, 0, 11),
        ("POST", 429, None, 1),
        ("POST", 429, "soon", 1),
        ("POST", 503, 0, 1),
        ("GET", 503, 0, 11),
        ("GET", 500, None, 1),
        ("POST", 401, None, 2),
        ("GET", 302, None, 1),
    ],
)
async def test_only_safe_errors_are_retried_and_not_for_ever(relay, method, code, retry_after, attempts):
    rule = relay.respond(code, retry_after=retry_after, body=b"<html>from a proxy</html>")
    async with connect(relay.kubeconfig()) as client:
        with pytest.raises(ApiError) as caught:
            await client.request(method, "/api")
    assert (caught.value.code, rule.hits) == (code, attempts)


@pytest.mark.parametrize("silently", [False, True])
@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
async def test_a_write_whose_reply_is_lost_is_not_sent_again(relay, method, silently):
    async with connect(relay.kubeconfig()) as client:
        await client.request("GET", "/api")
        relay.drop_reply(method, silently=silently)
        with pytest.raises(ReplyLost):
            await client.request(method, path(PODS, "default", "a"), body=b"{}", timeout=0.2)
        await client.request("GET", "/api")
    assert len(relay.requests(method)) == 1


async def test_a_read_survives_a_connection_that_broke_while_idle(relay):
    async with connect(relay.kubeconfig()) as client:
        await client.request("GET", "/api")
        rule = relay.drop_request("GET", times=1)
        assert b"APIVersions" in await client.request("GET", "/api")
    assert rule.hits == 1


async def test_one_timeout_discards_every_connection_that_fell_silent_with_it(relay):
    async with connect(relay.kubeconfig()) as client:
        await asyncio.gather(*(client.request("GET", "/api") for _ in range(5)))
        relay.silence()
        with pytest.raises(ReplyLost, match=r"no answer within 0\.2 s"):
            await create(client, timeout=0.2)
        assert decode(await create(client)).name == "a"


async def test_no_connection_means_not_sent(relay):
    seen = []
    async with connect(relay.kubeconfig(), observe=lambda *call: seen.append(call)) as client:
        relay.refuse()
        with pytest.raises(NotSent, match=f"cannot reach {relay.url}"):
            await create(client)
        relay.heal()
        relay.silence(new_connections=True)
        with pytest.raises(NotSent, match="no answer"):
            await create(client, timeout=0.2)
    assert seen == [("POST", "<error>")] * 2
    assert not relay.requests()


@pytest.mark.parametrize("wait", ["handshake", "rate limit", "retry-after", "reload"])
async def test_the_fence_is_asked_after_every_wait(cluster, relay, wait):
    is_open = True

    def close(*_):
        nonlocal is_open
        is_open = False

    refusal = {"retry-after": 429, "reload": 401}.get(wait)
    options = {"observe": close} if refusal else {}
    async with connect(relay.kubeconfig(), **options) as client:
        if refusal:
            relay.respond(refusal, times=1, retry_after=0)
        elif wait == "rate limit":
            client._bucket = TokenBucket(5, 1, clock=lambda: 0)  # However slow the GET, no token comes back.
            await client.request("GET", "/api")
        write = asyncio.create_task(create(client, fence=lambda: is_open))
        await asyncio.sleep(0)
        if not refusal:
            close()
        with pytest.raises(Fenced):
            await write
    assert len(relay.requests("POST")) == (1 if refusal else 0)
    assert cluster.pod("a") is None


async def test_the_write_leaves_in_the_turn_of_the_loop_that_asked_the_fence(cluster):
    loop, found = asyncio.get_running_loop(), []

    def freeze():
        found.append(eventually(lambda: cluster.pod("a"), timeout=5))

    def fence():
        loop.call_soon(freeze)
        return True

    async with connect(cluster.kubeconfig) as client:
        await create(client, fence=fence)
    assert found


async def test_unthrottled_requests_pass_a_spent_bucket_and_busy_connections(relay):
    held = relay.hold("POST")
    async with (
        connect(relay.kubeconfig(), qps=0.001, burst=2) as client,
        running(create(client, "a")),
        running(create(client, "b")),
        running(create(client, "c")),
    ):
        await until(lambda: held.hits == 2)
        assert b"APIVersions" in await client.request("GET", "/api", throttle=False)
    assert held.hits == 2


async def test_missing_permissions_are_listed_once_and_in_order(cluster):
    grant(cluster, "bob", ["create"], "pods/binding")
    lease = Permission("get", "coordination.k8s.io", "leases", namespace="ops", name="berth")
    wanted = [lease, Permission("create", "", "pods", "binding"), Permission("create", "", "pods"), lease]
    async with connect(cluster.control_plane.kubeconfig_for_certificate("bob")) as client:
        refused = await missing(client, wanted)
    assert [str(each) for each in refused] == [
        'get leases.coordination.k8s.io "berth" in namespace "ops"',
        "create pods",
    ]


async def test_a_permission_check_that_is_cancelled_as_it_fails_stays_cancelled():
    class Unreachable:
        async def request(self, *args, body, **kwargs):
            if b'"get"' in body:
                asyncio.get_running_loop().call_soon(check.cancel)
                raise NotSent("cannot reach the server")
            await asyncio.Future()

    wanted = [Permission(verb, "", "pods") for verb in ("get", "list")]
    check = asyncio.create_task(missing(Unreachable(), wanted))
    await asyncio.wait([check])
    assert check.cancelled()
