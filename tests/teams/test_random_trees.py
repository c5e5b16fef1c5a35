"""Random trees and histories, judged by the oracle at each eviction and at rest."""

import random
from collections import Counter

import pytest

from scheduler.teams import share_rule
from tests.teams import oracle
from tests.teams.support import GPU, HOUR, TEAM, World, gang, gpu_node, job, team

CPU = "cpu"


def random_tree(dice):
    teams = []
    for number in range(dice.randint(2, 7)):
        parent = dice.choice([None, None, *teams])
        teams.append(oracle.Team(f"t{number}", dice.choice([0, 1, 1, 1, 2, 3]), parent=parent))
        for amounts, chance, values in (
            (teams[-1].min, 0.4, [0, 2, 4, 7, 99]),
            (teams[-1].max, 0.25, [3, 6, 10]),
        ):
            amounts.update({GPU: dice.choice(values)} if dice.random() < chance else {})
        if parent:
            parent.children.append(teams[-1])
    return teams


class History(World):
    def __init__(self, seed):
        self.dice = dice = random.Random(seed)
        self.teams = {each.name: each for each in random_tree(dice)}
        self.competes_for_cpu = seed % 3 == 0
        self.sizes = {f"n{n}": dice.choice([4, 8]) for n in range(dice.randint(1, 3))}
        self.seen = Counter()
        nodes = [
            gpu_node(name, gpus, cpu=12 if self.competes_for_cpu else 999)
            for name, gpus in self.sizes.items()
        ]
        manifests = [
            team(
                each.name,
                weight=each.weight,
                min=each.min,
                max=each.max,
                parent=each.parent and each.parent.name,
            )
            for each in self.teams.values()
        ]
        # A reservation that times out may allow an eviction, so that must happen before the rest is judged.
        args = {"Coscheduling": {"holdTimeoutSeconds": 20}}
        super().__init__(*nodes, *manifests, preset="gpu" if seed % 2 else None, args=args)

    def play(self):
        dice, leaves = self.dice, [each.name for each in self.teams.values() if not each.children]
        for number in range(9):
            owner = dice.choice(leaves)
            for copy in range(dice.randint(1, 5)):
                fields = {"team": owner, "priority": dice.choice([0, 0, 5]), "cpu": dice.randint(1, 3)}
                if dice.random() < 0.15:
                    self.apply(*gang(f"g{number}x{copy}", 2, dice.choice([1, 2]), **fields))
                else:
                    self.apply(job(f"j{number}x{copy}", dice.choice([0, 1, 1, 1, 2, 4]), **fields))
            if singles := [
                each.name for each in self.cache.pods if each.name[0] == "j" and dice.random() < 0.1
            ]:
                self.end(*(name for name in singles if name not in self.leaving))
            if dice.random() < 0.5:
                self.come_to_rest(dice.choice([5, 130]))
                self._check_use()
        self.come_to_rest(HOUR / 4)
        evictions = len(self.evicted)
        assert len(self.come_to_rest(HOUR / 4).evicted) == evictions
        self._check_use()
        self._check_that_minimums_are_met()
        return self.seen

    def _team_of(self, pod):
        return self.teams[pod.labels[TEAM]]

    def _sum(self, pods):
        return Counter(
            {
                team: sum(pod.requests.get(GPU, 0) for pod in pods if team in self._team_of(pod).path)
                for team in self.teams.values()
            }
        )

    def _shares(self):
        tops = [each for each in self.teams.values() if not each.parent]
        return oracle.shares(tops, GPU, sum(self.sizes.values()), self._sum(list(self.cache.pods)))

    def _staying(self):
        return [pod for pod in self.cache.pods if pod.node_name and pod.name not in self.leaving]

    def on_victims(self, refusals, victims):
        super().on_victims(refusals, victims)
        takers, shares, left = [each.pod for each in refusals], self._shares(), self._sum(self._staying())
        taker, after = self._team_of(takers[0]), left + self._sum(takers)
        for victim in victims:
            giver = self._team_of(victim)
            if giver is taker:
                assert victim.priority < takers[0].priority
                continue
            self.seen["reclaimed"] += 1
            if victim.requests.get(GPU):
                assert all(left[each] >= shares[each] for each in giver.path if each not in taker.path)
            if takers[0].requests.get(GPU):
                assert all(after[each] <= shares[each] for each in taker.path if each not in giver.path)

    def _check_use(self):
        used, teams = self._sum(self._staying()), self.cluster.scheduler.teams
        assert all(used[each] <= each.max.get(GPU, used[each]) for each in used)
        if share := teams.shares.current().get(GPU):
            ours = {name: share.amount[each.row] for name, each in teams.tree.by_name.items()}
            assert ours == pytest.approx(
                {each.name: float(amount) for each, amount in self._shares().items()}
            )
            self.seen["contended"] += share.is_contended

    def _check_that_minimums_are_met(self):
        """No pod of one GPU waits within its team's min while another could give one up for it."""
        shares, used = self._shares(), self._sum(self._staying())
        singles = [pod for pod in self.cache.pods if pod.name[0] == "j" and pod.requests.get(GPU) == 1]
        for taker in {
            self._team_of(pod) for pod in singles if not pod.node_name and not self.competes_for_cpu
        }:
            if all(
                used[each] + 1 <= min(shares[each], each.min.get(GPU, 0)) and each.min[GPU] < 99
                for each in taker.path
            ):
                for giver in {self._team_of(pod) for pod in singles if pod.node_name} - {taker}:
                    assert any(used[each] - 1 < shares[each] for each in giver.path if each not in taker.path)


def play(seeds):
    seen = Counter()
    for seed in seeds:
        try:
            seen += History(seed).play()
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
    return seen


@pytest.mark.parametrize("seeds", [range(30), pytest.param(range(30, 400), marks=pytest.mark.slow)], ids=str)
def test_reclaim_keeps_to_the_shares_and_comes_to_rest(seeds):
    seen = play(seeds)
    assert seen["reclaimed"] > len(seeds) and seen["contended"] > len(seeds)


def test_the_oracle_notices_a_rule_that_judges_no_set_of_victims(monkeypatch):
    monkeypatch.setattr(share_rule.ShareCheck, "allows", lambda self, victims, short: True)
    with pytest.raises(AssertionError):
        play(range(30))
