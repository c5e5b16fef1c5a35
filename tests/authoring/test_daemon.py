"""Users' plugins in `berth run`, on a real API server."""

import itertools

import pytest
import yaml

from tests.authoring.support import EXAMPLES, enabling, prometheus, reservation, write
from tests.daemon.support import HIGH, refused, terminating
from tests.extender.server import ExtenderServer, allow_preemption
from tests.harness.api import scheduled_condition
from tests.harness.objects import pod
from tests.harness.waiting import eventually

FAULTY = """
    import asyncio, sys, time
    from scheduler.framework import Plugin, Status

    def spin():
        while True:
            pass

    async def leave():
        sys.exit(1)

    class Faulty(Plugin):
        call_timeout = 1
        await_timeout = 1.5
        starts = 0

        async def run(self):
            self.starts += 1
            if self.starts == 1:
                sys.exit(1)
            self.handle.log.info("restarted")

        def filter(self, state, pod, node):
            match pod.labels.get("do"):
                case "spin": spin()
                case "raise": raise ValueError("no")
                case "dawdle": time.sleep(0.11)

        async def pre_bind(self, state, pod, node):
            match pod.labels.get("do"):
                case "block": time.sleep(600)
                case "exit": await asyncio.gather(leave())
                case "cancel": raise asyncio.CancelledError
                case "linger":
                    while True:
                        try:
                            await asyncio.sleep(600)
                        except BaseException as error:
                            if isinstance(error, GeneratorExit):
                                raise

    class Spare(Plugin):
        def score(self, state, pod, node):
            return 0
"""

LIFECYCLE = """
    import asyncio
    from scheduler.framework import PODS, Plugin, Status, Write, resource

    class Lifecycle(Plugin):
        def setup(self):
            self.namespaces = self.handle.watch(resource("v1", "Namespace", "namespaces"))
            self.handle.need(PODS, "patch")

        def pre_enqueue(self, pod):
            namespace = self.namespaces.get(pod.namespace)
            annotations = namespace.raw["metadata"].get("annotations", {}) if namespace else {}
            return None if "open" in annotations else Status.unschedulable("closed")

        def permit(self, state, pod, node):
            waiting = self.handle.waiting_pods()
            for other in waiting:
                self.handle.allow(other)
            return None if waiting else Status.wait(60)

        async def bind(self, state, pod, node):
            await self.handle.bind(pod, node)

        async def post_bind(self, state, pod, node):
            body = {"metadata": {"labels": {"on": node.name}}}
            await self.handle.write(Write("patch", PODS, body, pod.name, pod.namespace))
"""


def condition(cluster, name):
    return eventually(lambda: scheduled_condition(cluster.pod(name)))


def test_a_faulty_plugin_costs_only_the_pods_that_it_fails(cluster, berth, tmp_path):
    faults = {
        "raise": "ValueError: no",
        "block": "it was interrupted at its deadline",
        "exit": "SystemExit: 1",
        "cancel": "CancelledError",
        "linger": "it did not finish within 1.5s",
    }
    cluster.create({"node": "a"}, {"pod": "dawdle", "labels": {"do": "dawdle"}})
    process = berth(enabling("Faulty"), "--plugin-dir", write(tmp_path / "plugins", {"faulty.py": FAULTY}))
    eventually(lambda: cluster.node_of("dawdle"))
    cluster.create(*({"pod": fault, "labels": {"do": fault}} for fault in faults))
    cluster.create(*({"pod": f"spin-{number}", "labels": {"do": "spin"}} for number in range(30)))
    cluster.create({"pod": "zealous"})

    eventually(lambda: cluster.node_of("zealous"))
    for name, cause in {**faults, "spin-29": faults["block"]}.items():
        refusal = condition(cluster, name)
        assert refusal["reason"] == "SchedulerError"
        assert '"Faulty"' in refusal["message"] and refusal["message"].endswith(cause)
    eventually(lambda: process.logs(event="restarted"))
    tracebacks = [each["exception"] for each in process.logs(event="plugin failed", extension_point="Filter")]
    assert len(tracebacks) == 2 and all("faulty.py" in each for each in tracebacks)
    assert len(process.logs(event="slow plugin", plugin="Faulty", extension_point="Filter")) == 1
    assert [
        each["plugin"] for each in process.logs(event="a plugin is loaded, but no profile enables it")
    ] == ["Spare"]
    assert process.metric("berth_plugin_errors_total", plugin="Faulty", extension_point="Filter") > 30
    assert process.metric("scheduler_plugin_execution_duration_seconds_sum", plugin="Faulty") > 1
    assert process.stop() == 0


def test_a_plugin_gates_holds_binds_and_writes(cluster, berth, tmp_path):
    cluster.create({"node": "a"}, {"pod": "first"}, {"pod": "second"})
    process = berth(
        enabling("Lifecycle", disabled=["DefaultBinder"]),
        "--plugin-dir",
        write(tmp_path / "plugins", {"p.py": LIFECYCLE}),
    )
    eventually(lambda: process.metric("scheduler_pending_pods", queue="gated") == 2)

    namespace = {"apiVersion": "v1", "kind": "Namespace", "name": "default"}
    cluster.patch(namespace, {"metadata": {"annotations": {"open": ""}}})

    for name in ("first", "second"):
        eventually(lambda name=name: cluster.pod(name)["metadata"].get("labels") == {"on": "a"})
        assert cluster.node_of(name) == "a"


def test_examples_follow_prometheus_and_a_resource_that_is_installed_later(cluster, berth):
    loads = {"a": "1"}
    cluster.create({"node": "a"})
    with prometheus(loads) as url:
        args = [{"name": "LoadAware", "args": {"url": url, "interval": "50ms"}}]
        berth(enabling("Reservations", "LoadAware", pluginConfig=args), "--plugin-dir", EXAMPLES)
        cluster.create({"pod": "p"})
        assert condition(cluster, "p")["reason"] == "NodesBusy"

        cluster.create(
            yaml.safe_load((EXAMPLES / "reservations.crd.yaml").read_text()), reservation("ml", "a")
        )
        edits = itertools.count()

        def is_kept_off_when_retried():
            cluster.patch({"pod": "p"}, {"metadata": {"annotations": {"edit": str(next(edits))}}})
            return "reserved for another namespace" in condition(cluster, "p")["message"]

        eventually(is_kept_off_when_retried)
        cluster.delete(reservation("ml", "a"))
        eventually(lambda: condition(cluster, "p")["reason"] == "NodesBusy")

        loads["a"] = "0"
        eventually(lambda: cluster.node_of("p"))


def test_a_plugin_that_cannot_be_set_up_exits_2(berth, tmp_path):
    source = (
        "from scheduler.framework import *\nclass P(Plugin):\n def setup(self): exit()\n def score(*_): ..."
    )
    process = berth(enabling("P"), "--plugin-dir", write(tmp_path / "plugins", {"p.py": source}), ready=False)
    assert process.wait() == 2
    assert "p.py:3: plugin P of profile berth: SystemExit" in process.output()


ODD = """
    import json
    from scheduler.framework import Code, Plugin, Preemption, Status

    class Odd(Plugin):
        def filter(self, state, pod, node):
            text = json.loads(pod.annotations["team"])
            match pod.name:
                case "message" | "note": return Status.unresolvable(text)
                case "reason": return Status.unresolvable("no", reason=text)
                case "exception": raise ValueError(text)

        def post_filter(self, state, pod, diagnosis):
            if pod.name == "note":
                return Preemption({}, message=KeyError("rack"))

        def permit(self, state, pod, node):
            match pod.name:
                case "nan": return Status.wait(float("nan"))
                case "direct": return Status(Code.UNSCHEDULABLE, KeyError("zone"))
"""


def test_no_answer_ends_the_daemon_once_the_plugin_has_returned(cluster, berth, tmp_path):
    expected = {
        "message": ("Unschedulable", r"1 \ud800."),
        "reason": (r"\ud800", "1 no."),
        "exception": ("SchedulerError", r"ValueError: \ud800"),
        "note": ("Unschedulable", "'rack'"),
        "nan": ("SchedulerError", '"Odd": ValueError: the time to wait is not a number'),
        "direct": ("Unschedulable", "'zone'"),
    }
    cluster.create({"node": "a"})
    process = berth(enabling("Odd"), "--plugin-dir", write(tmp_path / "plugins", {"odd.py": ODD}))
    for name in (*expected, "plain"):
        manifest = pod(name)
        manifest["metadata"]["annotations"] = {"team": r'"\ud800"'}
        cluster.create(manifest)
    for name, (reason, text) in expected.items():
        refusal = condition(cluster, name)
        assert refusal["reason"] == reason and text in refusal["message"]
        eventually(lambda name=name: cluster.events(name))
    eventually(lambda: cluster.node_of("plain"))
    assert process.logs(event="plugin failed", extension_point="Filter")
    assert process.stop() == 0


LATE = """
    import time
    from scheduler.framework import Plugin, PreemptionContext, PreemptionEvaluator

    class Rule(PreemptionEvaluator):
        def may_evict(self, ctx, pod, victim):
            if victim.name == "hang":
                time.sleep(600)
            return victim.name != "raise" or victim.labels["team"]

    class Late(Plugin):
        call_timeout = 0.5

        def setup(self):
            self.rule = Rule(self.handle)

        def post_filter(self, state, pod, diagnosis):
            return self.rule.preempt(PreemptionContext(), state, pod, diagnosis)
"""


@pytest.mark.parametrize(
    ("fault", "cause"), [("hang", "it was interrupted at its deadline"), ("raise", "KeyError: 'team'")]
)
def test_a_rule_is_contained_when_asked_about_a_victim_that_an_extender_adds(
    cluster, berth, tmp_path, fault, cause
):
    cluster.create(HIGH, {"node": "a"}, {"pod": "low", "nodeName": "a", "requests": {"cpu": 4}})
    extra = cluster.create({"pod": fault, "nodeName": "a", "priorityClassName": "high"})

    def with_extra(request):
        reply = allow_preemption({"a"})(request)
        reply["NodeNameToMetaVictims"]["a"]["Pods"].append({"UID": extra["metadata"]["uid"]})
        return reply

    with ExtenderServer(preempt=with_extra) as server:
        config = {**enabling("Late", disabled=["DefaultPreemption"]), "extenders": [server.config()]}
        process = berth(config, "--plugin-dir", write(tmp_path / "plugins", {"late.py": LATE}))
        cluster.create({"pod": "p", "priorityClassName": "high", "requests": {"cpu": 4}})
        refused(cluster, "p", f'"Late": {cause}')
    assert process.metric("berth_plugin_errors_total", plugin="Late", extension_point="PostFilter")
    assert not terminating(cluster)


def test_a_plugins_metrics_are_served_and_a_faulty_collector_harms_no_others(cluster, berth, tmp_path):
    source = """
        from prometheus_client import Gauge
        from scheduler.framework import Plugin

        class Broken(Plugin):
            def setup(self):
                Gauge("broken", "", registry=self.handle.metrics).set_function(lambda: 1 / 0)

            def filter(self, state, pod, node):
                return None
    """
    folder = write(tmp_path / "plugins", {"broken.py": source})
    (folder / "fair_share.py").write_text((EXAMPLES / "fair_share.py").read_text())
    cluster.create({"node": "a", "extra": {"nvidia.com/gpu": 4}}, pod("p", requests={"nvidia.com/gpu": 3}))
    process = berth(enabling("Broken", "FairShare", disabled=["PrioritySort"]), "--plugin-dir", folder)
    eventually(lambda: process.metric("fair_share_largest_gpus", profile="berth", plugin="FairShare") == 3)
    assert process.metric("berth_plugin_errors_total", plugin="Broken")
