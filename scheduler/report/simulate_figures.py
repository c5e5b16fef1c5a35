"""What is said about a simulation, in a terminal and on a page alike."""

from scheduler.model.gpus import is_gpu
from scheduler.report.figures import Figure, by_reason, hundredths
from scheduler.simulation.simulation import Result
from scheduler.simulation.summary import Summary, Usage

ALL = (
    Figure[Result]("pods placed", lambda result: result.summary.placed, best=max),
    Figure[Result]("pods pending", lambda result: result.summary.pending),
    Figure[Result]("victims", lambda result: len(result.victims)),
    Figure[Result]("nodes used", lambda result: result.summary.nodes_used, best=None),
    Figure[Result]("stranded GPUs", lambda result: result.summary.stranded_gpus, hundredths),
    Figure[Result]("zone spread (worst skew)", lambda result: result.summary.zone_skew),
)


def pending(result: Result) -> list[tuple[str, list[str]]]:
    return by_reason(
        (each.reason, f"{each.namespace}/{each.name}") for each in result.placements if each.reason
    )


def main_resources(summary: Summary) -> list[str]:
    """Those that are shown for each node."""
    return [name for name in summary.resources if name in ("cpu", "memory") or is_gpu(name)]


def amounts(resource: str, usage: Usage) -> str:
    scale, unit = 1, ""
    if resource == "cpu":
        scale, unit = 1000, " cores"
    elif resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        scale, unit = 2**30, " GiB"
    tenths = [
        divmod((amount * 20 + scale) // (2 * scale), 10) for amount in (usage.requested, usage.allocatable)
    ]
    return " of ".join(f"{whole:,}.{tenth}" if tenth else f"{whole:,}" for whole, tenth in tenths) + unit
