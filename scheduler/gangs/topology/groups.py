"""A PodGroup with the topology that it and its pods ask for."""

from msgspec.structs import replace

from scheduler.cache.bounded import Bounded
from scheduler.gangs.podgroups import PodGroup
from scheduler.gangs.roster import Roster
from scheduler.gangs.topology.levels import Topology
from scheduler.gangs.topology.network import Network
from scheduler.gangs.topology.resolving import Asked, resolve, sub_group_policies
from scheduler.gangs.topology.terms import NO_TERMS, terms_of


class GroupTopologies:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._known: Bounded[tuple[Asked, int], Topology | str] = Bounded(1024)

    def applied_to(self, group: PodGroup, roster: Roster) -> PodGroup:
        rules = group.rules
        if not (rules.terms or roster.terms) or rules.unsupported:
            return group
        sizes = tuple(roster.job_sizes.items())
        by_every_pod = roster.all_have_terms and all(
            terms_of(each.pod) is not NO_TERMS for each in rules.late
        )
        topology = self._resolved(Asked(rules.terms, frozenset(roster.terms), by_every_pod, sizes))
        if isinstance(topology, str):
            return replace(group, rules=replace(rules, unsupported=topology))
        # The first pod settles the domain, so a group with no minimum is planned as a gang of one.
        minimum = max(rules.min_member, int(bool(topology)))
        if (policies := sub_group_policies(rules.terms)) and not roster.successes(group).count:
            minimum = max(minimum, roster.sub_groups(policies).members)
        return replace(group, rules=replace(rules, topology=topology, min_member=minimum))

    def _resolved(self, asked: Asked) -> Topology | str:
        """Or what is not understood."""
        key = asked, self._network.version
        if (known := self._known.get(key)) is None:
            try:
                known = resolve(asked, self._network)
            except ValueError as error:
                known = str(error)
            self._known.put(key, known)
        return known
