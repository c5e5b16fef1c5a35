"""The metrics that plugins have registered on their handles."""

from collections.abc import Iterable

from prometheus_client.core import Metric

from scheduler.runtime.framework import Framework

_TAKEN_PREFIXES = ("berth_", "scheduler_", "process_", "rest_client_", "leader_election_")


def collect(frameworks: Iterable[Framework]) -> list[Metric]:
    """Each profile has its own instance of a plugin, so users' metrics are labelled with both names."""
    families: dict[str, Metric] = {}
    for framework in frameworks:
        for name, plugin in framework.plugins.items():
            if "metrics" not in vars(plugin.handle):
                continue
            if name not in framework.guards:
                families |= {family.name: family for family in plugin.handle.metrics.collect()}
                continue
            try:
                collected: list[Metric] = framework.guards[name].call_without_object(
                    "Metrics", list, plugin.handle.metrics.collect(), passing=Exception
                )
                for family in collected:
                    _merge(families, family, {"profile": framework.name, "plugin": name})
            except Exception as error:
                framework.failed(name, "Metrics", error)
    return list(families.values())


def _merge(families: dict[str, Metric], family: Metric, labels: dict[str, str]) -> None:
    if family.name.startswith(_TAKEN_PREFIXES):
        raise ValueError(f"the name of its metric {family.name} begins as berth's own do")
    merged = families.setdefault(family.name, Metric(family.name, family.documentation, family.type))
    if merged.type != family.type:
        raise ValueError(f"another plugin has a metric {family.name} of another type")
    merged.samples += [
        sample._replace(labels=sample.labels | labels, value=float(sample.value)) for sample in family.samples
    ]
