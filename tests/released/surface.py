"""Describes the public surface of whichever berth is imported, so that two releases can be compared."""

import inspect
import typing

import typer
from prometheus_client.parser import text_string_to_metric_families

from scheduler import framework, testing
from scheduler.cli.app import app
from scheduler.framework import Action, Code, Plugin, PreemptionEvaluator, Status, resource
from scheduler.testing import Cluster, node, pod

_OBJECT = "name namespace key uid labels raw"
# The members that the release's docs/plugin-api.md lists.
_MEMBERS = {
    "Plugin": "setup run hints pre_enqueue queue_sort_key pre_filter filter filter_nodes post_filter "
    "pre_score score score_nodes normalize_scores reserve unreserve permit pre_bind bind post_bind "
    "handle call_timeout await_timeout",
    "Status": "unschedulable unresolvable error wait skip code message reason is_rejection",
    "Code": "UNSCHEDULABLE UNRESOLVABLE ERROR WAIT SKIP",
    "Action": "ADD DELETE UPDATE ALL UPDATE_NODE_LABEL UPDATE_NODE_TAINT UPDATE_NODE_ALLOCATABLE "
    "UPDATE_POD_LABEL",
    "Pod": f"{_OBJECT} annotations requests priority node_name scheduler_name created terminating",
    "Node": f"{_OBJECT} annotations allocatable taints unschedulable conditions",
    "Taint": "key value effect",
    "Unstructured": _OBJECT,
    "Nodes": "allocatable requested free label_is __iter__ __getitem__",
    "CycleState": "write read",
    "Store": "get index version __iter__ __len__",
    "Index": "__getitem__ __contains__ __iter__",
    "Diagnosis": "statuses resolvable plugins message",
    "Handle": "watch add_indexer keep need nodes pods pods_on requested run_filters wake waiting_pods allow "
    "reject bind write log profile",
    "WriteError": "code",
    "PreemptionEvaluator": "preempt pod_eligible_to_preempt_others highest_victim_priority may_evict "
    "importance cost select_victims_on_node",
    "Victims": "pods pdb_violations",
    "Cluster": "schedule apply delete outcome plugin run_until",
    "Outcome": "node message reason attempts gated victims rejections scores",
}
# What the docs have users call or construct themselves.
_CALLED = {
    framework: "Hint Preemption PreemptionEvaluator Victims Write resource",
    testing: "Cluster node pod",
}


class Collecting(Plugin):
    """Keeps one of each object that berth hands to a plugin."""

    def setup(self):
        self.racks = self.handle.watch(resource("example.com/v1", "Rack", "racks"))
        self.seen = {
            "Handle": self.handle,
            "Store": self.racks,
            "Index": self.handle.add_indexer(self.racks, "name", lambda rack: [rack.name]),
            "PreemptionEvaluator": PreemptionEvaluator(self.handle),
        }

    def filter_nodes(self, state, pod, nodes):
        (only,) = nodes
        (rack,) = self.racks
        self.seen.update(CycleState=state, Pod=pod, Nodes=nodes, Node=only, Unstructured=rack)
        self.seen["Taint"] = only.taints[0]
        yield nodes.free("cpu") > 0, Status.unresolvable("node(s) were refused")

    def post_filter(self, state, pod, diagnosis):
        self.seen["Diagnosis"] = diagnosis


def plugin_api():
    """Every documented name. A function has its signature, and anything else has None."""
    rack = {"apiVersion": "example.com/v1", "kind": "Rack", "metadata": {"name": "r"}}
    taint = {"key": "k", "effect": "PreferNoSchedule"}
    cluster = Cluster(Collecting, node("a", spec={"taints": [taint]}), rack)
    outcome, plugin = cluster.schedule(pod("p")), cluster.plugin(Collecting)
    plain = Plugin.__new__(Plugin)
    plain.handle = plugin.handle
    objects = plugin.seen | {
        "Plugin": plain,
        "Status": Status.skip(),
        "Code": Code,
        "Action": Action,
        "WriteError": framework.WriteError("refused"),
        "Victims": framework.Victims([], 0),
        "Cluster": cluster,
        "Outcome": outcome,
    }
    api = {}
    for module, called in _CALLED.items():
        for name in module.__all__:
            value = getattr(module, name)
            api[f"{module.__name__}.{name}"] = _signature(value) if name in called.split() else None
    for owner, members in _MEMBERS.items():
        for name in members.split():
            value = getattr(objects[owner], name)
            is_method = inspect.isroutine(value) and not name.startswith("__")
            api[f"{owner}.{name}"] = _signature(value) if is_method else None
    return api


def _signature(function):
    """Such as `["def", "name", "*others", "namespace=", "keyword weight="]`; `=` marks a default."""
    kinds = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**", "KEYWORD_ONLY": "keyword "}
    return [
        "async def" if inspect.iscoroutinefunction(function) else "def",
        *(
            f"{kinds.get(each.kind.name, '')}{each.name}{'' if each.default is each.empty else '='}"
            for each in inspect.signature(function).parameters.values()
        ),
    ]


def commands():
    """By command, each spelling of each flag and the position of each argument, with what it takes."""
    root = typer.main.get_command(app)
    described = {}
    for name, command in {"berth": root, **root.commands}.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        types = typing.get_type_hints(command.callback)
        described[name] = {
            spelling: _takes(each, types.get(each.name))
            for each in command.params
            for spelling in (
                [f"argument {arguments.index(each)}"]
                if each in arguments
                else each.opts + each.secondary_opts
            )
        }
    return described


def _takes(parameter, annotation):
    if getattr(parameter, "is_flag", False):
        return ["no value"]
    return [
        "a value",
        *(["many"] if parameter.multiple or parameter.nargs < 0 else []),
        *([] if parameter.required else ["optional"]),
        *(typing.get_args(annotation) if typing.get_origin(annotation) is typing.Literal else ()),
    ]


def metrics(text):
    """berth's and kube-scheduler's families in a scrape, each with its type and its samples' labels."""
    return {
        family.name: [family.type, *sorted({label for sample in family.samples for label in sample.labels})]
        for family in text_string_to_metric_families(text)
        if family.name.startswith(("berth_", "scheduler_"))
    }
