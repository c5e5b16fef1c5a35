"""Medians of the heats, as Markdown tables."""

import statistics
from collections.abc import Mapping, Sequence

Heats = Sequence[Mapping[str, float]]
Results = Mapping[str, Mapping[str, Heats]]  # workload -> contender -> heats

# key -> title, format, and whether the two schedulers' ratio is shown
_COLUMNS = {
    "pods_per_second": ("pods/s", ".0f", True),
    "cpu_ms_per_pod": ("CPU ms/pod", ".2f", True),
    "cpu_ms_per_pod_from_first_write": ("same, from first write", ".2f", True),
    "seconds_to_first_bind": ("first bind, s", ".1f", False),
    "seconds_to_last_event": ("last Event, s", ".1f", False),
    "peak_rss_mib": ("peak MiB", ".0f", True),
    "events_missing": ("Events lost", ".0f", False),
    "latency_p50_ms": ("p50 ms", ".1f", True),
    "latency_p99_ms": ("p99 ms", ".1f", True),
}


def headline(heat: Mapping[str, float]) -> str:
    return "; ".join(
        f"{title} {heat[key]:{form}}" for key, (title, form, _) in _COLUMNS.items() if key in heat
    )


def tables(results: Results) -> list[str]:
    """The figures, and then berth's over kube-scheduler's where both ran."""
    figures, ratios = [], []
    for workload, contenders in results.items():
        summaries = {name: summary_of(heats) for name, heats in contenders.items()}
        for name, summary in summaries.items():
            cells = {
                title: f"{summary[key]:{form}}"
                for key, (title, form, _) in _COLUMNS.items()
                if key in summary
            }
            figures.append({"workload": workload, "contender": name, **cells})
        if (ours := summaries.get("berth")) and (theirs := summaries.get("kube-scheduler")):
            cells = {
                title: f"{ours[key] / theirs[key]:.2f}x"
                for key, (title, _, compared) in _COLUMNS.items()
                if compared and theirs.get(key)
            }
            ratios.append({"berth / kube-scheduler": workload, **cells})
    return [table(rows) for rows in (figures, ratios) if rows]


def summary_of(heats: Heats) -> dict[str, float]:
    """Medians; but a median would hide Events that one heat lost."""
    values = {key: [heat[key] for heat in heats] for key in heats[0]}
    return {
        key: max(each) if key == "events_missing" else statistics.median(each) for key, each in values.items()
    }


def table(rows: list[dict[str, str]]) -> str:
    header = list(dict.fromkeys(title for row in rows for title in row))
    body = [[row.get(title, "") for title in header] for row in rows]
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    lines = [header, ["-" * width for width in widths], *body]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
