import random
from collections import Counter

from tests.replay.support import gpu_node, replayed
from tests.teams.support import HOUR, team

END = 60 * HOUR


def test_a_team_of_small_jobs_does_not_crowd_out_a_team_of_gangs(tmp_path):
    dice, rows = random.Random(1), ["name,submit,duration,pods,gpu,team,time_limit"]
    for name, count, sizes in (("small", 330, [(1, 1), (1, 2)]), ("gangs", 60, [(1, 8), (2, 8)])):
        for number in range(count):
            (pods, gpus), hours = dice.choice(sizes), dice.uniform(1, 7)
            rows.append(f"{name}-{number},0,{hours * HOUR:.0f},{pods},{gpus},{name},12h")
    cluster = [*map(gpu_node, "abcdef"), team("small"), team("gangs", weight=2)]
    jobs = replayed(tmp_path, "\n".join(rows), cluster, preset="gpu")["jobs"]

    used = Counter()
    for job in jobs:
        used[job["team"]] += job["gpus"] * sum(
            min(run["end"], END) - min(run["start"], END) for run in job["runs"]
        )
    assert abs(used["small"] / used.total() - 1 / 3) < 0.025
    assert used.total() > 0.85 * 48 * END
    assert sum(len(job["runs"]) > 1 for job in jobs) < 0.02 * len(jobs)


def test_the_names_of_teams_only_group_the_results_if_there_are_no_teams(tmp_path):
    trace = "name,submit,duration,gpu,team\nj,0,60,1,red"
    history = replayed(tmp_path, trace, [gpu_node("a")])
    assert history["jobs"][0]["runs"] and "has no Team or Queue" in history["notes"][0]
    (job,) = replayed(tmp_path, trace, [gpu_node("a"), team("blue")])["jobs"]
    assert "team 'red' does not exist" in job["reason"]
