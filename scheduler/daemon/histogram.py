"""A histogram for the scheduling path, which records a dozen timings for every pod.

prometheus-client's own takes two locks and scans its buckets for each. Only the loop writes to this one,
so it needs no lock: a scrape may at worst see a count whose value has not yet been added to the sum.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate

from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector


class Series:
    __slots__ = ("_bounds", "counts", "total")

    def __init__(self, bounds: Sequence[float]) -> None:
        self._bounds = bounds
        self.counts = [0] * (len(bounds) + 1)
        self.total = 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self._bounds, value)] += 1
        self.total += value


class Histogram(Collector):
    def __init__(self, name: str, text: str, bounds: Sequence[float], labels: Sequence[str]) -> None:
        self._name = name
        self._text = text
        self._bounds = bounds
        self._labels = labels
        self._series: dict[tuple[str, ...], Series] = {}

    def labels(self, *values: str) -> Series:
        return self._series.get(values) or self._series.setdefault(values, Series(self._bounds))

    def collect(self) -> Iterator[Metric]:
        family = HistogramMetricFamily(self._name, self._text, labels=self._labels)
        # As Go prints them, since `le="1.0"` would not match the dashboards written for kube-scheduler.
        names = [*(repr(float(bound)).removesuffix(".0") for bound in self._bounds), "+Inf"]
        for values, series in self._series.copy().items():
            family.add_metric(values, list(zip(names, accumulate(series.counts), strict=True)), series.total)
        yield family
