"""Histories that no scheduler made."""

import random

from scheduler.replay.history import History, JobHistory, NodeHistory, Place, Run

MARKUP = '</script><img src=x onerror="alert(1)">{{7*7}}[bold]&amp;<b>x'


def run(start, end, gpus=1, node="a", pods=1, evicted=False):
    return Run(start, end, [Place(node, gpus)] * pods, evicted)


def job(name, submit, *runs, gpus=None, team="", namespace="default", **rest):
    if gpus is None:
        gpus = sum(pod.gpus for pod in runs[0].pods) if runs else 1
    return JobHistory(name, namespace, team, submit, gpus, list(runs), **rest)


def history(*jobs, nodes=None, others=(), zero=None, notes=()):
    times = [each.submit for each in jobs]
    times += [time for each in jobs for one in each.runs for time in (one.start, one.end) if time is not None]
    nodes = [NodeHistory("a", 8, 0, None)] if nodes is None else nodes
    return History(list(jobs), nodes, list(others), max(times, default=0), zero, list(notes))


def named(name):
    """Everything that a trace can name has this name."""
    ran = job(name, 0, run(0, 3600, 8, name), team=name, namespace=name)
    waiting = job(name, 0, team="other", reason=name)
    return history(ran, waiting, nodes=[NodeHistory(name, 8, 0, None)], notes=[name])


def random_history(seed):
    """Every time is a whole second. Nothing keeps a node from being overfilled."""
    rng = random.Random(seed)
    nodes = []
    for name in "abc"[: rng.randint(0, 3)]:
        time, gpus = rng.choice((0, 0, 90)), rng.choice((0, 4, 8, 64))
        while time is not None:
            end = rng.choice((None, time + rng.randint(1, 200)))
            nodes.append(NodeHistory(name, gpus, time, end))
            time = end and rng.choice((None, end, end + 40))
    first = rng.choice((0, 70))
    jobs = [_random_job(rng, f"j{index}", first) for index in range(rng.randint(0, 12))]
    others = [run(0, rng.choice((None, 30, 5000)), 2), run(0, 100, evicted=True)][: rng.randint(0, 2)]
    return history(*jobs, nodes=nodes, others=others)


def _random_job(rng, name, first):
    submit = time = first + rng.randint(0, 150)
    gpus, pods = rng.choice((0, 0.1, 0.5, 1, 2, 8)), rng.choice((1, 1, 3, 10))
    runs, rest = [], {}
    while (fate := rng.choice(("evicted", "ends", "ends", "ends", "stays", "left"))) != "left":
        start = time + rng.choice((0, rng.randint(1, 120)))
        time = None if fate == "stays" else start + rng.randint(0, 150)
        runs.append(run(start, time, gpus, rng.choice("abc"), pods, fate == "evicted"))
        if fate != "evicted":
            break
    else:
        rest = rng.choice(({"withdrawn": time + 25}, {"reason": "full"}, {"could_never_fit": True}))
    team, namespace = rng.choice(("", "red", "blue")), rng.choice(("red", "default"))
    return job(name, submit, *runs, gpus=gpus * pods, team=team, namespace=namespace, **rest)


def long_history(count, nodes, teams=12, seed=1):
    """Each job takes some GPUs of the node on which it can start first, and waits for them if it must."""
    rng = random.Random(seed)
    names = [f"gpu-{number}" for number in range(nodes)]
    free_from = {name: [0] * 8 for name in names}
    jobs, submit = [], 0
    for number in range(count):
        submit += rng.expovariate(nodes / 1600)
        gpus, length = rng.choice((1, 1, 1, 2, 4, 8)), rng.lognormvariate(7, 1.2)
        node = min(rng.sample(names, min(4, nodes)), key=lambda name: free_from[name][gpus - 1])
        start = round(max(submit, free_from[node][gpus - 1]), 3)
        free_from[node] = sorted([end := round(start + length, 3)] * gpus + free_from[node][gpus:])
        team = f"team-{int(teams * rng.random() ** 2)}"
        jobs.append(job(f"job-{number}", round(submit, 3), run(start, end, gpus, node), team=team))
    return history(*jobs, nodes=[NodeHistory(name, 8, 0, None) for name in names])
