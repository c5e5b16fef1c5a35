import asyncio
import gzip
import re

import pytest

from hack.process import free_port
from scheduler.extender import ExtenderError, Filtered
from scheduler.model.victims import Victims
from tests.extender.calling import as_node, as_pod, call, extender_for
from tests.extender.server import HANG, HANG_UP, ExtenderServer, Reply, allow_preemption, keep
from tests.harness.objects import container, node, pod

POD, X, Y, Z = (as_pod(pod(name, metadata={"uid": f"uid-{name}"})) for name in "pxyz")
NODES = [as_node(node(name)) for name in "abc"]
VICTIMS = {"a": Victims((X, Y), 1), "b": Victims((Z,), 0)}
ARGUMENTS = {"filter": NODES, "prioritize": NODES, "preempt": VICTIMS, "bind": "a"}


def ask(verb, answer, **fields):
    with ExtenderServer(**{verb: answer}) as server:
        return call(server.config(**fields), verb, POD, ARGUMENTS[verb])


def victims(**uids):
    return {
        "NodeNameToMetaVictims": {node: {"Pods": [{"UID": u} for u in each]} for node, each in uids.items()}
    }


@pytest.mark.parametrize("cached", [False, True])
def test_both_forms_of_filter_and_preempt(cached):
    assert ask("filter", keep({"a", "c"}, "no"), nodeCacheCapable=cached) == Filtered(
        ["a", "c"], {"b": "no"}, {}
    )
    assert ask("preempt", allow_preemption({"a"}), nodeCacheCapable=cached) == {"a": VICTIMS["a"]}


@pytest.mark.parametrize(
    ("reply", "filtered"),
    [
        (
            {"nodenames": ["a", "a"], "failedNodes": {"b": None}, "error": None, "x": 1},
            (["a"], {"b": ""}, {}),
        ),
        ({"NODES": {"Items": [{"Metadata": {"Name": "b"}}]}, "NodeNames": None}, (["b"], {}, {})),
        ({"NodeNames": [], "Nodes": {"items": [node("a")]}}, ([], {}, {})),
        ({"FailedNodes": {"a": "u"}, "FailedAndUnresolvableNodes": {"a": "uu"}}, ([], {}, {"a": "uu"})),
        ({"NodeNames": ["a"], "FailedNodes": {"a": "u"}}, (["a"], {}, {})),
        ({"FailedNodes": {"a": "x\n\x1b[0m", "b": "y" * 5000}}, ([], {"a": "x  [0m", "b": "y" * 1000}, {})),
        (None, ([], {}, {})),
    ],
)
def test_a_filter_reply_is_read_as_go_reads_it(reply, filtered):
    assert ask("filter", reply, nodeCacheCapable=True) == Filtered(*filtered)


def test_a_node_that_was_not_offered_is_never_chosen():
    reply = {"Nodes": {"items": [node("a"), node("d")]}, "FailedNodes": {"b": "no", "e": "no"}}
    assert ask("filter", reply) == Filtered(["a"], {"b": "no"}, {})
    assert ask("prioritize", [{"Host": "d", "Score": 1}]) == {"a": 0, "b": 0, "c": 0}
    assert ask("preempt", victims(b=["uid-z"], c=["uid-x"])) == {"b": VICTIMS["b"]}
    with pytest.raises(ExtenderError, match="names node 'd', which was not offered"):
        ask("filter", {"NodeNames": ["a", "d"]}, nodeCacheCapable=True)


def test_scores_are_weighted_and_scaled():
    reply = [{"host": "a", "score": 10}, {"Host": "b", "Score": 100}]
    assert ask("prioritize", reply, weight=3) == {"a": 300, "b": 3000, "c": 0}
    assert ask("prioritize", None) == {"a": 0, "b": 0, "c": 0}


def test_preempt_may_spare_victims_and_refuse_every_node():
    assert ask("preempt", victims(a=["uid-y"])) == {"a": Victims((Y,), 0)}
    assert ask("preempt", {}) == {}


def test_an_ignorable_extenders_node_without_victims_is_dropped():
    assert ask("preempt", victims(a=[], b=["uid-z"]), ignorable=True) == {"b": VICTIMS["b"]}


def test_a_redirect_that_keeps_the_method_is_followed():
    moved = Reply(status=307, headers={"Location": "/extender/moved"})
    with ExtenderServer(filter=moved, moved=keep({"b"})) as server:
        assert call(server.config(urlPrefix=f"{server.url}/"), "filter", POD, NODES).passed == ["b"]


FAULTS = {
    "status": (Reply(b"out of\norder", 503), "HTTP 503: out of order"),
    "other success": (Reply(b"{}", 201), "HTTP 201"),
    "html": (Reply(b"<html>"), "garbled reply"),
    "empty": (Reply(b""), "garbled reply"),
    "wrong type": ("text", "garbled reply"),
    "deep": (Reply(b'[{"a":' * 100_000), "garbled reply"),
    "hang-up": (HANG_UP, "the reply was cut off"),
    "cut off": (Reply(b"{", headers={"Content-Length": 9, "Connection": "close"}), "the reply was cut off"),
    "not HTTP": (Reply(headers={"Content-Length": "many"}), "the reply is not HTTP"),
}


@pytest.mark.parametrize("verb", ARGUMENTS)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_reply_gives_a_reason(verb, fault):
    answer, reason = FAULTS[fault]
    with pytest.raises(ExtenderError, match=rf"^extender http://127.0.0.1:\d+/extender: {verb}: {reason}"):
        ask(verb, answer)


@pytest.mark.parametrize(
    ("verb", "reply", "reason"),
    [
        ("filter", {"Error": "no licence"}, "filter: no licence"),
        ("bind", {"error": "no device"}, "bind: no device"),
        ("bind", Reply(b'{"Error": "no \xff"}'), "bind: no \ufffd"),
        ("filter", {"FailedNodes": ["a"]}, "garbled reply: FailedNodes"),
        ("filter", Reply(status=307, headers={"Location": "/extender/filter"}), "too many redirects"),
        ("prioritize", [{"Host": "a", "Score": 1.5}], "garbled reply: Score"),
        ("prioritize", [{"Host": "a", "Score": 2**62}], "the score of node 'a' is too large"),
        ("preempt", victims(b=["uid-x"]), "names pod 'uid-x', which is not on node 'b'"),
        ("preempt", victims(a=[]), "names no victim on node 'a'"),
    ],
)
def test_a_reply_that_cannot_be_used_gives_a_reason(verb, reply, reason):
    with pytest.raises(ExtenderError, match=re.escape(reason)):
        ask(verb, reply)


@pytest.mark.parametrize("compressed", [False, True])
def test_an_oversized_reply_is_refused(compressed):
    body = b" " * 17 * 2**20 + b"{}"
    reply = Reply(gzip.compress(body, 1), headers={"Content-Encoding": "gzip"}) if compressed else Reply(body)
    with pytest.raises(ExtenderError, match="larger than the limit"):
        ask("filter", reply)


@pytest.mark.parametrize(
    "answer", [HANG, Reply(b"{", headers={"Content-Length": 9})], ids=["silent", "stalled"]
)
def test_a_slow_extender_times_out(answer):
    with pytest.raises(ExtenderError, match=r"no reply within 0\.1s"):
        ask("filter", answer, httpTimeout="100ms")


def test_a_hanging_call_holds_up_no_other_and_can_be_cancelled():
    async def run(server):
        async with extender_for(server.config(httpTimeout="5m")) as extender:
            hanging = asyncio.create_task(extender.bind(POD, "a"))
            assert (await extender.filter(POD, NODES)).passed == ["a"]
            hanging.cancel()
            with pytest.raises(asyncio.CancelledError):
                await hanging

    with ExtenderServer(bind=HANG, filter=keep({"a"})) as server:
        asyncio.run(run(server))


@pytest.mark.parametrize(
    ("prefix", "reason"),
    [("http://me:secret@127.0.0.1:", "cannot connect"), ("127.0.0.1:", "not a valid http")],
)
def test_an_unreachable_extender_is_named_without_its_password(prefix, reason):
    with pytest.raises(ExtenderError, match=reason) as raised:
        call({"urlPrefix": f"{prefix}{free_port()}", "bindVerb": "bind"}, "bind", POD, "a")
    assert "secret" not in str(raised.value)


def test_only_pods_that_name_a_managed_resource_are_of_interest():
    gpu = {"example.com/gpu": "1"}
    extender = extender_for({"managedResources": [{"name": "example.com/gpu"}]})
    for key, kind in (("containers", "requests"), ("containers", "limits"), ("initContainers", "limits")):
        containers = [container(), container("second", resources={kind: gpu})]
        assert extender.is_interested(as_pod(pod("p", **{key: containers})))
    assert not extender.is_interested(as_pod(pod("p", requests={"example.com/other": 1})))
    assert extender_for({}).is_interested(POD)
