"""The figures of these workloads as tables, and the targets that berth missed."""

from collections.abc import Iterator, Mapping

from benchmarks.report import Results, summary_of, table
from benchmarks.stalls.cluster import TENTH
from benchmarks.stalls.run import MEMORY_MARGIN_MIB

Figures = Mapping[str, float]

_CPU = ("cpu_ms_per_pod", "cpu_ms_per_event", "cpu_ms_per_call")
_AT_MOST = {
    "loop_held_s": 1.024,  # The histogram's nearest bound to a second.
    "probes_unbound": 0,
    "probe_longest_ms": 1000,
    "writes_per_pod": 4,
    "filter_calls_per_pod": 2,
    "prioritize_calls_per_pod": 2,
}
_COLUMNS = (
    "unfinished",
    "lease_lost",
    "loop_held_s",
    "probes",
    "probes_unbound",
    "probe_median_ms",
    "probe_longest_ms",
)


def tables(results: Results) -> list[str]:
    rows, verdicts = [], []
    for workload, schedulers in results.items():
        summaries = {name: summary_of(runs) for name, runs in schedulers.items()}
        rows += [
            {"workload": workload, "scheduler": name, **_cells(each)} for name, each in summaries.items()
        ]
        if "berth" in summaries:
            found = [f"MISSED {workload}: {each}" for each in missed(summaries)]
            verdicts += found or [f"met    {workload}: every target that these runs can show"]
    return [each for each in (table(rows) if rows else "", "\n".join(verdicts)) if each]


def missed(summaries: Mapping[str, Figures]) -> Iterator[str]:
    ours, tenth, theirs = summaries["berth"], summaries.get(TENTH, {}), summaries.get("kube-scheduler", {})
    for figures, where in ((ours, ""), (tenth, " at a tenth of the size")):
        if figures.get("unfinished"):
            yield f"did not finish{where}"
        if figures.get("lease_lost"):
            yield f"lost the Lease{where}"
    if "loop_held_s" not in ours:
        yield "loop_held_s could not be read"
    limits = [(name, limit, "the limit") for name, limit in _AT_MOST.items()]
    limits += [(name, 2 * tenth[name], "twice that at a tenth") for name in _CPU if name in tenth]
    compared = (*_CPU, "probe_median_ms", "probe_longest_ms")
    limits += [(name, theirs[name], "kube-scheduler's") for name in compared if name in theirs]
    if "start_rss_mib" in ours:
        limits.append(
            ("final_rss_mib", ours["start_rss_mib"] + MEMORY_MARGIN_MIB, "the start plus the margin")
        )
    for name, limit, whose in limits:
        if ours.get(name, 0) > limit:
            yield f"{name} is {_number(ours[name])}, over {whose}, {_number(limit)}"
    if (rate := theirs.get("pods_per_second")) and ours["pods_per_second"] < 5 * rate:
        ceiling = summaries.get("ceiling", {}).get("pods_per_second")
        bound = f"; the ceiling is {ceiling / rate:.1f}x" if ceiling else ""
        yield f"pods_per_second is {ours['pods_per_second'] / rate:.1f}x kube-scheduler's, under 5x{bound}"


def _cells(figures: Figures) -> dict[str, str]:
    cells = {name: _number(figures[name]) if name in figures else "" for name in _COLUMNS}
    cpu = [f"{_number(figures[name])} /{name.rpartition('_')[2]}" for name in _CPU if name in figures]
    others = [f"{name} {_number(value)}" for name, value in figures.items() if name not in (*_COLUMNS, *_CPU)]
    return {**cells, "cpu_ms": "".join(cpu), "other": "; ".join(others)}


def _number(value: float) -> str:
    return f"{value:.0f}" if value >= 1000 else f"{value:.4g}"
