"""Keep each team's pods in one zone. With a custom indexer and QueueingHints."""

from collections.abc import Iterator

from scheduler.framework import (
    NODES,
    OWN_POD,
    PODS,
    Action,
    CycleState,
    Hint,
    Mask,
    Nodes,
    Plugin,
    Pod,
    Status,
)

ZONE = "topology.kubernetes.io/zone"


def team_of(pod: Pod | None) -> str | None:
    return pod.labels.get("team") if pod else None


def team_once_placed(pod: Pod) -> list[str]:
    team = team_of(pod)
    return [team] if team and pod.node_name else []


def teammate_changed(pod: Pod, old: Pod | None, new: Pod | None) -> bool:
    return team_of(pod) in (team_of(old), team_of(new))


class TeamColocation(Plugin):
    def setup(self) -> None:
        self.placed = self.handle.add_indexer(self.handle.pods, "team", team_once_placed)

    def hints(self) -> list[Hint]:
        return [
            Hint(PODS, Action.ADD | Action.DELETE | Action.UPDATE_POD_LABEL, when=teammate_changed),
            Hint(NODES, Action.ADD | Action.DELETE | Action.UPDATE_NODE_LABEL),
            Hint(OWN_POD, Action.UPDATE_POD_LABEL),
        ]

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterator[tuple[Mask, Status]]:
        hosts = (self.handle.nodes.get(teammate.node_name) for teammate in self.placed[team_of(pod)])
        if zones := {host.labels[ZONE] for host in hosts if host and ZONE in host.labels}:
            yield ~nodes.label_is(ZONE, *zones), Status.unresolvable("node(s) were outside the team's zone")
