"""PrioritySort: higher priority first, then the older pod."""

from scheduler.framework import Plugin, Pod


class PrioritySort(Plugin):
    def queue_sort_key(self, pod: Pod) -> tuple[float | str, ...]:
        return -pod.priority, pod.created, pod.name, pod.namespace
