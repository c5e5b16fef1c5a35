"""Configs that were written for kubernetes-sigs/scheduler-plugins, and the profile that does the same here.

Its Coscheduling and CapacityScheduling share their names and their purpose with berth's, but they work at
other extension points and take other args.
"""

from collections.abc import Callable, Collection, Mapping

from scheduler.config.other_releases import GANG_SCHEDULING

_GANGS = "Coscheduling"
_QUOTA = "CapacityScheduling"

OTHER_POINTS: Mapping[str, Collection[str]] = {
    _GANGS: ("queueSort", "postFilter", "reserve", "permit", "postBind"),
    _QUOTA: ("reserve",),
}
"""Where scheduler-plugins' plugin works and berth's does not."""

_NO_PERMIT = "berth places a gang in one step, so no member waits at Permit"
_OWN_BACKOFF = "a gang backs off by podInitialBackoffSeconds and podMaxBackoffSeconds"
_OWN_CONNECTION = "plugins use berth's own connection to the cluster"
UNUSED_ARGS: Mapping[str, Mapping[str, str]] = {
    _GANGS: {
        "permitWaitingTimeSeconds": _NO_PERMIT,
        "podGroupRejectPercentage": _NO_PERMIT,
        "podGroupBackoffSeconds": _OWN_BACKOFF,
        "deniedPGExpirationTimeSeconds": _OWN_BACKOFF,
        "kubeConfigPath": _OWN_CONNECTION,
        "kubeMaster": _OWN_CONNECTION,
    }
}
"""Args that have no meaning in berth, each with the reason."""

ABSENT_PLUGINS: Mapping[str, str] = {
    "NodeResourceTopologyMatch": "berth has no NodeResourceTopologyMatch, and does not check NUMA zones",
    "NodeResourcesAllocatable": "berth has no NodeResourcesAllocatable, and does not score nodes by size",
}
"""The chart enables these beside the two above, so they are in the files of people who never chose them."""


def translate(
    plugins: Mapping[str, tuple[str, ...]],
    named: Mapping[str, Collection[str]],
    overrule: Callable[[str, str], None],
) -> dict[str, tuple[str, ...]]:
    """The plugins at each point, with berth's doing what scheduler-plugins' would have done.

    `named` has, for each point, the plugins that the file itself enables there or by multiPoint. A plugin
    that runs only by default is left as it is. `overrule` is given a point and a reason when a plugin runs
    there although the file disables it.
    """
    result = {
        point: tuple(name for name in names if point not in OTHER_POINTS.get(name, ()))
        for point, names in plugins.items()
    }

    def keep_on(point: str, name: str, reason: str) -> None:
        if name not in result[point]:
            result[point] += (name,)
            overrule(point, f"{name} runs here although it is disabled, as {reason}")

    if _GANGS in named["queueSort"] and not result["queueSort"]:
        result["queueSort"] = ("PrioritySort",)
    if _GANGS in named["permit"] or any(GANG_SCHEDULING in names for names in named.values()):
        keep_on("preFilter", _GANGS, "this is where berth makes a gang's members wait for each other")
        keep_on("filter", _GANGS, "this is where berth keeps a gang in its topology domain")
    if _QUOTA in named["postFilter"]:
        keep_on("postFilter", "DefaultPreemption", f"scheduler-plugins' {_QUOTA} also preempts by priority")
    return result
