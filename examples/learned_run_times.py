"""A pod will probably run as long as the last two of its namespace did, on average.

The rule is from Tsafrir, Etsion and Feitelson, "Backfilling using system-generated predictions rather than
user runtime estimates" (2007).
"""

from collections import defaultdict, deque
from statistics import mean

from scheduler.framework import Plugin, Pod


class LearnedRunTimes(Plugin):
    def setup(self) -> None:
        self.recent: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=2))

    def record_run_time(self, pod: Pod, seconds: float) -> None:
        self.recent[pod.namespace].append(seconds)

    def predict_run_time(self, pod: Pod) -> float | None:
        runs = self.recent[pod.namespace]
        return mean(runs) if runs else None
