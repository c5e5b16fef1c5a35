"""What a pod's ElasticQuotas and teams leave it, and the changes that would admit it."""

from collections.abc import Iterator
from typing import NamedTuple

from scheduler.config.errors import nearest, show
from scheduler.explanation.edits import Edit, on_metadata
from scheduler.framework import Pod
from scheduler.model.job_settings import TEAM_LABEL
from scheduler.model.quota import format_amount
from scheduler.runtime.framework import Framework
from scheduler.teams.entitlement import Entitlements
from scheduler.teams.quotas import Quotas
from scheduler.teams.teams import PLUGIN as TEAM_PLUGIN
from scheduler.teams.teams import Teams
from scheduler.teams.tree import Applicant

PLUGINS = ("CapacityScheduling", TEAM_PLUGIN)
_MOST_TEAMS = 3


class Excess(NamedTuple):
    plugin: str
    holder: str
    resource: str
    most: int
    left: int
    asked: int


def excesses(framework: Framework, pod: Pod) -> list[Excess]:
    """Each `max` that the pod would pass."""
    return [*_of_quotas(framework, pod), *_of_teams(framework, pod)]


def raise_limits(exceeded: list[Excess]) -> list[Edit]:
    """They are tried by leaving out the plugins that keep the limits."""
    edits = []
    for each in exceeded:
        needed = format_amount(each.resource, each.most + each.asked - each.left)
        wait = ", or wait for its other pods to end" if each.asked <= each.most else ""
        text = f"have the max of {each.holder} raised to {needed} {each.resource}{wait}"
        edits.append(Edit(text, text, without_plugin=each.plugin))
    return edits


def other_teams(framework: Framework, pod: Pod) -> list[Edit]:
    """For a pod whose team does not take it: those that are open to its namespace."""
    teams = framework.shared.get(Teams)
    if not teams.membership(pod).refusal:
        return []
    tree = teams.tree
    names = [
        name for name in tree.by_name if not tree.membership(Applicant(pod.namespace, name, "", True)).refusal
    ]
    meant = nearest(pod.settings.team, names)
    names.sort(key=lambda name: name != meant)
    return [_label(name) for name in names[:_MOST_TEAMS]]


def _label(team: str) -> Edit:
    return on_metadata(f"label it {TEAM_LABEL}={team}", "labels", {TEAM_LABEL: team})


def _of_quotas(framework: Framework, pod: Pod) -> Iterator[Excess]:
    quotas = framework.shared.find(Quotas)
    if quotas is None or PLUGINS[0] not in framework.plugins or not quotas.of(pod.namespace):
        return
    asked = quotas.held_by((pod,), beyond_use=True)
    for quota, short in quotas.over_max(pod):
        for name, left in sorted(short.items()):
            yield Excess(
                PLUGINS[0],
                f"ElasticQuota {quota.name}",
                name,
                quota.max[name],
                left,
                max(asked[name], left + 1),
            )


def _of_teams(framework: Framework, pod: Pod) -> Iterator[Excess]:
    teams, entitlements = framework.shared.get(Teams), framework.shared.find(Entitlements)
    if entitlements is None or TEAM_PLUGIN not in framework.plugins:
        return
    asked = teams.sizes.of(pod)
    for team, name in entitlements.over_max(pod, teams.team_of(pod)):
        left = entitlements.left(team, name)
        yield Excess(
            TEAM_PLUGIN,
            f"team {show(team.name)}",
            name,
            team.spec.max[name],
            left,
            max(asked.get(name, 1), left + 1),
        )
