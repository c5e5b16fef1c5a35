"""Medians of the runs, as Markdown tables."""

import statistics
from collections.abc import Mapping, Sequence

Runs = Sequence[Mapping[str, float]]
Results = Mapping[str, Mapping[str, Runs]]  # workload -> scheduler -> runs

# key -> title, format, and whether the two schedulers' ratio is shown
_COLUMNS = {
    "pods_per_second": ("pods/s", ".0f", True),
    "cpu_ms_per_pod": ("CPU ms/pod", ".2f", True),
    "cpu_ms_per_pod_from_first_write": ("same, from first write", ".2f", True),
    "seconds_to_first_bind": ("first bind, s", ".1f", False),
    "seconds_to_last_event": ("last Event, s", ".1f", False),
    "peak_rss_mib": ("peak MiB", ".0f", True),
    "events_missing": ("Events lost", ".0f", False),
    "client_cpu_share": ("client's share of a core", ".0%", False),
    "latency_p50_ms": ("p50 ms", ".1f", True),
    "latency_p99_ms": ("p99 ms", ".1f", True),
}
_WORST = ("events_missing", "unfinished", "lease_lost", "loop_held_s", "probes_unbound", "probe_longest_ms")


def headline(run: Mapping[str, float]) -> str:
    return "; ".join(f"{title} {run[key]:{form}}" for key, (title, form, _) in _COLUMNS.items() if key in run)


def tables(results: Results) -> list[str]:
    """The figures, and then berth's over kube-scheduler's and over the ceiling, where those ran."""
    figures, ratios, shares = [], [], []
    for workload, schedulers in results.items():
        summaries = {name: summary_of(runs) for name, runs in schedulers.items()}
        for name, summary in summaries.items():
            cells = {
                title: f"{summary[key]:{form}}"
                for key, (title, form, _) in _COLUMNS.items()
                if key in summary
            }
            figures.append({"workload": workload, "scheduler": name, **cells})
        if (ours := summaries.get("berth")) and (theirs := summaries.get("kube-scheduler")):
            cells = {
                title: f"{ours[key] / theirs[key]:.2f}x"
                for key, (title, _, compared) in _COLUMNS.items()
                if compared and theirs.get(key)
            }
            ratios.append({"berth / kube-scheduler": workload, **cells})
        if ours and (ceiling := summaries.get("ceiling")):
            share = ours["pods_per_second"] / ceiling["pods_per_second"]
            shares.append({"berth / ceiling": workload, "pods/s": f"{share:.0%}"})
    return [table(rows) for rows in (figures, ratios, shares) if rows]


def summary_of(runs: Runs) -> dict[str, float]:
    """Medians; but a median would hide a failure in one run, so those figures are the worst."""
    keys = dict.fromkeys(key for run in runs for key in run)
    values = {key: [run[key] for run in runs if key in run] for key in keys}
    return {key: max(each) if key in _WORST else statistics.median(each) for key, each in values.items()}


def table(rows: list[dict[str, str]]) -> str:
    header = list(dict.fromkeys(title for row in rows for title in row))
    body = [[row.get(title, "") for title in header] for row in rows]
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    lines = [header, ["-" * width for width in widths], *body]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
