"""Which placed pods are marked as movable: by themselves, by their Job or by their team."""

from collections.abc import Collection

from scheduler.cache.events import PENDING_PODS, Event
from scheduler.framework import PODS, Pod
from scheduler.framework.shared_state import SharedState
from scheduler.teams.teams import Teams


class Marks:
    def __init__(self, shared: SharedState) -> None:
        self._cache = shared.cache
        self._teams = shared.get(Teams)
        self._teams_version = self._teams.version
        self._some_team_says = False
        self._by_node: dict[str, set[str]] = {}

    def of(self, pod: Pod) -> bool | None:
        """The pod's own word goes before its Job's, and that before its team's. None if nobody says."""
        for settings in self._teams.owners.settings_of(pod):
            if settings.movable is not None:
                return settings.movable
        return self._teams.team_of(pod).spec.movable if self._some_team_says else None

    def nodes(self) -> Collection[str]:
        """The names of those that have a marked pod."""
        self.catch_up()
        return self._by_node

    def catch_up(self) -> None:
        """With the teams. Not at each of their events, which would build the tree every time."""
        if self._teams_version != self._teams.version:
            self._teams_version, before = self._teams.version, self._some_team_says
            self._some_team_says = any(team.spec.movable is not None for team in self._teams.tree.teams)
            for pod in self._cache.pods if before or self._some_team_says else ():
                self._note(pod)

    def on_event(self, event: Event) -> bool:
        """Whether it has marked a pod."""
        resource, _, old, new = event
        if resource is PENDING_PODS:
            return False
        if resource is not PODS:
            noted = [self._note(pod) for pod in self._teams.owners.pods_affected_by(event)]
            return any(noted)
        if new is None:
            self._drop(old)
        return new is not None and self._note(new)

    def _note(self, pod: Pod) -> bool:
        if not (pod.node_name and self.of(pod)):
            self._drop(pod)
            return False
        uids = self._by_node.setdefault(pod.node_name, set())
        is_new = pod.uid not in uids
        uids.add(pod.uid)
        return is_new

    def _drop(self, pod: Pod) -> None:
        if uids := self._by_node.get(pod.node_name):
            uids.discard(pod.uid)
            if not uids:
                del self._by_node[pod.node_name]
