"""What a watch shows of a scheduler that works as kube-scheduler does, during a burst of pods.

Its queue and its cache each follow the pods a little late. It decides by priority and then by arrival, counts
each pod on its node at once, and binds in the background. It shares no code with berth.
"""

import random

from tests.harness import objects
from tests.shadow.support import OTHER, PACKING

_BY_CPU = {"scoringStrategy": {"type": "LeastAllocated", "resources": [{"name": "cpu"}]}}
BY_CPU = {
    "profiles": [
        PACKING["profiles"][0]
        | {"schedulerName": OTHER, "pluginConfig": [{"name": "NodeResourcesFit", "args": _BY_CPU}]}
    ]
}
"""The config that stands for it: the node that would have the most CPU left, as a share of its own."""


def burst(seed, pods, *, binding_seconds, per_second=200, lag=0.01, priorities=3, mistakes=0):
    """Returns the objects at first, the watch's events, and the pods that went to a random worse node."""
    dice = random.Random(seed)
    sizes = {f"node-{n}": (24 + n % 5) * 1000 for n in range(20)}
    old = {f"old-{n}": f"node-{n % 20}" for n in range(pods // 7)}
    listed = [objects.node(name, cpu=f"{cpu}m") for name, cpu in sizes.items()]
    listed += [objects.pod(name, requests={"cpu": 2}, nodeName=node) for name, node in old.items()]
    used = {node: 2000 * list(old.values()).count(node) for node in sizes}

    def manifest(name, **fields):
        cpu, priority = new[name]
        return objects.pod(
            name, requests={"cpu": f"{cpu}m"}, priority=priority, schedulerName=OTHER, **fields
        )

    new = {f"p{n}": (dice.randint(1, 15) * 100, dice.randrange(priorities)) for n in range(pods)}
    names, now, events, arrivals, deletions = [*new, *old], 0, [], [], []
    dice.shuffle(names)
    for name in names:
        now += dice.expovariate(200)
        events.append((now, manifest(name) if name in new else name))
        (arrivals if name in new else deletions).append((now, name))

    now, queue, wrong = 0, [], set()
    mistaken = dice.sample(list(new), mistakes)
    while arrivals or queue:
        now = max(now, 0 if queue else arrivals[0][0] + lag) + dice.expovariate(per_second)
        queue_has, cache_has = (now - dice.uniform(0, lag) for _ in range(2))
        while arrivals and arrivals[0][0] <= queue_has:
            queue.append(arrivals.pop(0)[1])
        while deletions and deletions[0][0] <= cache_has:
            used[old[deletions.pop(0)[1]]] -= 2000
        queue.remove(name := max(queue, key=lambda name: new[name][1]))
        scores = {node: (size - used[node] - new[name][0]) * 100 // size for node, size in sizes.items()}
        choices = [node for node in sizes if scores[node] == max(scores.values())]
        if name in mistaken:
            choices = [node for node in sizes if node not in choices]
            wrong.add(f"default/{name}")
        used[node := dice.choice(choices)] += new[name][0]
        events.append((now + binding_seconds * dice.random() ** 3, manifest(name, nodeName=node)))

    watched, now = [], 0
    for at, event in sorted(events, key=lambda each: each[0]):
        watched += [at - now, event]
        now = at
    return listed, watched, wrong
