"""Within each team, the pod that will use the fewest GPU-hours goes first.

Use it in the place of PrioritySort.
"""

from scheduler.framework import Plugin, Pod

WITHOUT_A_LIMIT = 7 * 86_400


class SmallestFirst(Plugin):
    def queue_sort_key(self, pod: Pod) -> tuple[int, int, float, float, str]:
        work = pod.requests.get("nvidia.com/gpu", 0) * (self.handle.time_limit(pod) or WITHOUT_A_LIMIT)
        return self.handle.team_rank(pod), -pod.priority, work, pod.created, pod.key
