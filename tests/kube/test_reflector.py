import asyncio
import contextlib
import json
import random
import time

import pytest

from scheduler.kube import listing, wire
from scheduler.kube import reflector as module
from scheduler.kube.errors import ApiError, ReplyLost
from scheduler.kube.listing import list_all
from scheduler.kube.reflector import Reflector
from scheduler.model.resource import Resource
from tests.kube.support import PODS, connect, decode, grant, running, until
from tests.relay import WATCH

LIST = r"pods\?limit"
WIDGETS = Resource("example.com/v1", "Widget", "widgets", decode)
DEFINITION = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "widgets.example.com"},
    "spec": {
        "group": "example.com",
        "scope": "Cluster",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
                },
            }
        ],
    },
}


class Store(dict):
    """A sink that fails if an object goes back in time."""

    def __init__(self):
        self.newest = {}

    def put(self, obj):
        assert int(obj.resource_version) >= self.newest.get(obj.key, 0)
        self.newest[obj.key] = int(obj.resource_version)
        self[obj.key] = obj

    def delete(self, key):
        self.pop(key, None)

    @property
    def names(self):
        return {obj.name for obj in self.values()}


@contextlib.asynccontextmanager
async def reflecting(kubeconfig, resource=PODS, *, wait=True, **options):
    store = Store()
    async with connect(kubeconfig) as client:
        reflector = Reflector(client, resource, store, **options)
        async with running(reflector.run()):
            await until(lambda: reflector.has_synced or not wait)
            yield reflector, store


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    monkeypatch.setattr(module, "ABSENT_POLL", 0.1)
    monkeypatch.setattr(module, "_FIRST_BACKOFF", 0.02)
    monkeypatch.setattr(module, "_MAX_BACKOFF", 0.2)


def label(cluster, name, **labels):
    cluster.patch({"pod": name}, {"metadata": {"labels": labels}})


async def test_a_paged_list_is_followed_by_every_change(cluster, relay):
    cluster.create(*({"pod": name} for name in "abcde"))
    async with reflecting(relay.kubeconfig()) as (reflector, store):
        assert store.names == set("abcde")
        assert len(relay.requests("GET", LIST)) == 3
        label(cluster, "a", colour="red")
        cluster.delete({"pod": "b"})
        cluster.create({"pod": "big", "metadata": {"annotations": {"text": "x" * 250_000}}})
        await until(lambda: "big" in store.names)
        assert store.names == {"a", "c", "d", "e", "big"}
        assert store["default/a"].labels == {"colour": "red"}
        assert (reflector.relists, reflector.problem, reflector.absent) == (0, None, False)


@pytest.mark.parametrize("fault", ["cut", "silence", "refuse", 429, 500])
async def test_a_broken_watch_resumes_without_a_list(cluster, relay, fault):
    cluster.create({"pod": "a"})
    async with reflecting(relay.kubeconfig(), silence=1.5) as (reflector, store):
        cluster.create({"pod": "b"})
        await until(lambda: "b" in store.names)
        if isinstance(fault, int):
            relay.respond(fault)
            relay.cut()
        else:
            getattr(relay, fault)()
        cluster.delete({"pod": "a"})
        if fault not in ("cut", "silence"):
            await until(lambda: "cannot watch pods" in (reflector.problem or ""))
            relay.heal()
        await until(lambda: store.names == {"b"})
        assert (reflector.relists, reflector.problem) == (0, None)


async def test_a_quiet_watch_is_renewed_from_its_bookmark_and_is_no_fault(cluster, relay, logs):
    async with reflecting(relay.kubeconfig(), silence=3) as (reflector, _):
        await until(lambda: len(relay.requests("GET", WATCH)) == 2)
        assert reflector.relists == 0
        bookmark = {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "7"}}}
        assert not logs
        relay.respond(200, "GET", WATCH, times=1, body=json.dumps(bookmark).encode() + b"\n")
        relay.cut()
        await until(lambda: relay.requests("GET", "allowWatchBookmarks=true&resourceVersion=7&"))


@pytest.mark.parametrize("fault", ["event", "status", "garbage"])
async def test_a_relist_delivers_the_deletions_that_were_missed(cluster, relay, fault):
    cluster.create({"pod": "a"}, {"pod": "b"})
    async with reflecting(relay.kubeconfig()) as (reflector, store):
        relay.silence(new_connections=True)
        cluster.delete({"pod": "a"})
        cluster.create({"pod": "c"})
        relay.refuse()
        relay.heal()
        if fault == "event":
            relay.expire("pods")
        else:
            relay.respond(410 if fault == "status" else 200, "GET", WATCH, times=1, body=b"{oops\n")
        await until(lambda: reflector.relists == 1)
        assert store.names == {"b", "c"}
        assert not relay.requests("GET", f"{LIST}.*resourceVersion")


async def test_half_a_list_deletes_nothing_and_does_not_count(cluster, relay):
    cluster.create(*({"pod": name} for name in "abc"))
    async with reflecting(relay.kubeconfig()) as (reflector, store):
        failing = relay.respond(403, "GET", "continue=")
        async with running(reflector.synced(time.monotonic())) as synced:
            await until(lambda: failing.hits >= 2)
            assert not synced.done()
            assert store.names == set("abc")
            relay.heal()
            await synced
        assert reflector.relists == 1


async def test_a_list_whose_continue_token_expires_is_made_again_in_one_piece(cluster, relay):
    cluster.create(*({"pod": name} for name in "abcde"))
    relay.respond(410, "GET", "continue=")
    async with connect(relay.kubeconfig()) as client:
        assert [each.name for each in await list_all(client, PODS)] == list("abcde")
    whole = relay.hold("GET", r"pods(?!.*(limit|watch)=)", times=1)
    async with reflecting(relay.kubeconfig(), wait=False) as (reflector, store):
        await until(lambda: whole.hits)
        assert (store.names, reflector.has_synced) == ({"a", "b"}, False)
        cluster.delete({"pod": "a"})
        whole.remove()
        await until(lambda: reflector.has_synced)
        assert store.names == set("bcde")


async def test_synced_since_catches_up_past_a_silent_watch_with_one_list(cluster, relay):
    async with reflecting(relay.kubeconfig()) as (reflector, store):
        await until(lambda: relay.requests("GET", WATCH))
        relay.silence(WATCH)
        cluster.create({"pod": "a"})
        since = time.monotonic()
        await asyncio.gather(reflector.synced(since), reflector.synced(since))
        await reflector.synced(since)
        await reflector.synced()
        assert (store.names, reflector.relists) == ({"a"}, 1)


async def test_a_list_that_started_too_early_does_not_satisfy_synced(cluster, relay):
    cluster.create(*({"pod": name} for name in "abc"))
    held = relay.hold("GET", "continue=", times=1)
    relay.drop_request("GET", WATCH, silently=True)
    async with reflecting(relay.kubeconfig(), wait=False) as (reflector, store):
        await until(lambda: held.hits)
        cluster.create({"pod": "late"})
        since = time.monotonic()
        held.remove()
        await reflector.synced(since)
        assert "late" in store.names


async def test_a_server_that_is_down_at_the_start_is_waited_for(cluster, relay):
    cluster.create({"pod": "a"})
    relay.refuse()
    async with reflecting(relay.kubeconfig(), wait=False) as (reflector, store):
        await until(lambda: reflector.problem and reflector.staleness > 0.1)
        assert reflector.problem.startswith(f"cannot list pods: cannot reach {relay.url}")
        assert not reflector.has_synced
        healed = time.monotonic()
        relay.heal()
        await reflector.synced()
        assert (store.names, reflector.problem) == ({"a"}, None)
        assert reflector.staleness <= time.monotonic() - healed


@pytest.mark.fresh_cluster
async def test_a_restart_of_the_server_empties_nothing_and_misses_nothing(cluster):
    cluster.create({"pod": "a"}, {"pod": "b"})
    async with reflecting(cluster.kubeconfig) as (reflector, store):
        await asyncio.to_thread(cluster.control_plane.restart_apiserver)
        assert (store.names, reflector.absent) == ({"a", "b"}, False)
        cluster.delete({"pod": "a"})
        await until(lambda: store.names == {"b"} and reflector.problem is None)


async def test_an_unreadable_object_keeps_its_earlier_version_until_it_is_deleted(cluster, logs):
    cluster.create({"pod": "a"}, {"pod": "never", "labels": {"unreadable": "yes"}})
    async with reflecting(cluster.kubeconfig) as (reflector, store):
        earlier = store["default/a"]
        label(cluster, "a", unreadable="yes")
        cluster.create({"pod": "b"})
        await until(lambda: "b" in store.names)
        await reflector.synced(time.monotonic())
        assert store.names == {"a", "b"}
        assert store["default/a"] is earlier
        cluster.delete({"pod": "a"})
        await until(lambda: store.names == {"b"})
    assert {entry["key"] for entry in logs if entry["log_level"] == "error"} == {"default/a", "default/never"}


async def test_a_failing_sink_ends_the_reflector(cluster):
    cluster.create({"pod": "a"})
    store = Store()
    store.put = lambda obj: 1 / 0
    async with connect(cluster.kubeconfig) as client:
        with pytest.raises(ZeroDivisionError):
            await Reflector(client, PODS, store).run()


async def test_a_slow_list_lets_other_tasks_run(cluster, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 500)
    cluster.create(*({"pod": name} for name in "abcd"))
    loop, order = asyncio.get_running_loop(), []

    def slow(data):
        time.sleep(0.005)
        order.append("decode")
        loop.call_soon(order.append, "other")
        return decode(data)

    async with reflecting(cluster.kubeconfig, Resource("v1", "Pod", "pods", slow)):
        assert order == ["decode", "other"] * 4


async def test_a_missing_permission_is_named_until_it_is_granted(cluster):
    kubeconfig = cluster.control_plane.kubeconfig_for_certificate("bob")
    async with reflecting(kubeconfig, wait=False) as (reflector, _):
        await until(lambda: reflector.problem == "missing permission: list pods")
        assert not reflector.has_synced
        grant(cluster, "bob", ["list"], "pods")
        await until(lambda: reflector.problem == "missing permission: watch pods")
        grant(cluster, "bob", ["watch"], "pods")
        await until(lambda: reflector.problem is None)


async def test_an_api_is_empty_while_absent_and_followed_while_installed(cluster, relay, logs):
    async with reflecting(relay.kubeconfig(), WIDGETS) as (reflector, store):
        await reflector.synced(time.monotonic())
        await until(lambda: len(relay.requests("GET", "example.com/v1$")) > 4)
        assert (reflector.absent, reflector.problem, len(logs)) == (True, None, 1)

        widget = {"apiVersion": "example.com/v1", "kind": "Widget"}
        cluster.create(DEFINITION, {**widget, "metadata": {"name": "w"}})
        await until(lambda: store.names == {"w"} and not reflector.absent)

        nested = b'{"a":' * 3000 + b"1" + b"}" * 3000
        deep = json.dumps({**widget, "metadata": {"name": "deep"}, "spec": 0}).encode().replace(b"0", nested)
        async with connect(cluster.kubeconfig) as client:
            await client.request("POST", "/apis/example.com/v1/widgets", body=deep)
            await until(lambda: "deep" in store.names)
            assert [each.name for each in await list_all(client, WIDGETS)] == ["deep", "w"]

        relay.silence()  # so that the deletions are not seen as events
        cluster.delete(DEFINITION)
        await until(lambda: cluster.control_plane.request("GET", "/apis/example.com/v1")[0] == 404)
        relay.cut()
        await until(lambda: reflector.absent and not store)
        assert reflector.problem is None


async def test_a_403_counts_as_absent_only_if_discovery_agrees(cluster):
    kubeconfig = cluster.control_plane.kubeconfig_for_certificate("bob")
    for resource in (WIDGETS, Resource("apps/v1", "Widget", "widgets", decode)):
        async with reflecting(kubeconfig, resource) as (reflector, _):
            assert (reflector.absent, reflector.problem) == (True, None)
    async with connect(kubeconfig) as client:
        assert await list_all(client, WIDGETS) == []
        with pytest.raises(ApiError, match="forbidden"):
            await list_all(client, PODS)


@pytest.mark.parametrize(
    "resource", [PODS, Resource("rbac.authorization.k8s.io/v1", "Role", "roles", decode)]
)
async def test_a_proxy_that_says_404_to_everything_empties_nothing(cluster, relay, resource):
    cluster.create({"pod": "a"})
    async with reflecting(relay.kubeconfig(), resource) as (reflector, store):
        relay.respond(404, body=b"default backend")
        relay.cut()
        await until(lambda: "404" in (reflector.problem or ""))
        assert store
        assert not reflector.absent


async def test_the_store_converges_through_random_changes_and_faults(cluster, relay):
    rng, alive = random.Random(1), set()
    async with reflecting(relay.kubeconfig()) as (reflector, store):
        for step in range(60):
            name = rng.choice("abcdefg")
            if name not in alive:
                cluster.create({"pod": name})
                alive.add(name)
            elif rng.random() < 0.4:
                cluster.delete({"pod": name})
                alive.remove(name)
            else:
                label(cluster, name, step=str(step))
            if rng.random() < 0.3:
                rng.choice([relay.expire, lambda: relay.drop_reply("GET", LIST, times=1), relay.cut])()
                relay.cut(WATCH)
            await asyncio.sleep(0.01)
        truth = {
            each["metadata"]["name"]: each["metadata"]["resourceVersion"] for each in cluster.list("Pod")
        }
        await until(lambda: {obj.name: obj.resource_version for obj in store.values()} == truth)
        assert reflector.relists


@pytest.mark.parametrize("seed", range(5))
def test_lines_do_not_depend_on_how_the_stream_is_chunked(seed):
    rng = random.Random(seed)
    lines = [b"%d" % number * rng.randint(1, 30) for number in range(50)]
    stream, splitter, found = b"\n".join(lines) + b"\nunfinished", module._Lines(), []
    while stream:
        size = rng.randint(1, 60)
        found += splitter.feed(stream[:size])
        stream = stream[size:]
    assert found == lines


def test_deep_nesting_spoils_no_other_part_of_a_page():
    deep = b"[" * 9000 + b'"]\\"["' + b"]" * 9000
    data = b'{"metadata":{},"items":[{"spec":%b,"metadata":{"name":"a[{"}},{"metadata":{"name":"b"}}]}' % deep
    assert [wire.metadata(item).name for item in wire.page(data).items] == ["a[{", "b"]
    with pytest.raises(ReplyLost):
        wire.page(data[:5000])
