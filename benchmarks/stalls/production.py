"""A mix like a shared cluster's.

kube-scheduler knows neither gangs nor quotas. So that both schedulers must bind the very same pods, no quota
is ever reached, no pod has to preempt, and no member of a gang would fit even alone.
"""

import random
from typing import Any

from benchmarks.stalls import objects as o
from benchmarks.stalls.scenario import Scale, Scenario
from benchmarks.workloads import HOSTNAME, PREFERRED, ZONE, Manifest, term

_TEAMS = 50
_CLAIMS_EVERY = 20  # Apps.
_CHURN = 10  # Deletions a second.


def production(n: Scale) -> Scenario:
    nodes, reserved, apps, gangs = n(1000, least=12), n(50), n(2000, least=20), range(n(50))
    teams = [_team(app) for app in range(min(apps, _TEAMS))]
    # Replica r belongs to app r % apps.
    old, waiting, new = range(apps), range(apps, 3 * apps), range(3 * apps, 3 * apps + n(300, least=20))
    running = [_replica(r, apps, nodeName=f"node-{r % nodes}") for r in old]
    jobs = [o.running(i, nodes, "job", "10m") for i in range(n(900, least=60))]
    training = [o.pod(f"training-{i}", cpu="4", nodeName=f"node-{nodes + i}") for i in range(reserved)]
    claimants = [r for r in (*waiting, *new) if r % apps % _CLAIMS_EVERY == 0]
    return Scenario(
        cluster=[
            *o.nodes(nodes, cpu="16", memory="64Gi"),
            *o.nodes(reserved, first=nodes, pool="training"),
            *o.devices(n(200, least=3)),
            *map(o.namespace, teams),
            *(o.quota(team, 20) for team in teams),
            *o.budgets([(_team(app), f"app-{app}") for app in range(0, apps, 4)]),
            *(o.claim(r, r % apps % 7, _team(r % apps)) for r in claimants),
            *(o.pod_group(f"g{g}", 8, "required") for g in gangs),
            *map(o.create, running + jobs + training),
        ],
        stuck=[pod for g in gangs for pod in o.members(f"g{g}", 8, cpu="4", **o.in_pool("training"))],
        backlog=[_replica(r, apps) for r in waiting],
        churn=[o.delete(pod) for pod in jobs],
        churn_per_second=_CHURN,
        arrivals=[_replica(r, apps) for r in new],
        arrivals_per_second=50,
        also_reports=[
            "pods_per_second",
            "backlog_cpu_ms",
            "others_cpu_ms",
            "backlog_p50_ms",
            "backlog_p99_ms",
            "bind_p50_ms",
            "bind_p99_ms",
        ],
        with_tenth=False,
        deadline=90,
    )


def _team(app: int) -> str:
    return f"team-{app % _TEAMS}"


def _replica(number: int, apps: int, **spec: Any) -> Manifest:
    """Each app has requests and constraints of its own, the same in every run."""
    app = number % apps
    name, chance = f"app-{app}", random.Random(app)
    cpu, memory = f"{chance.randrange(50, 1000)}m", f"{chance.randrange(64, 4096)}Mi"
    spread = {**term(ZONE, name), "maxSkew": 1}
    near = {"weight": 50, "podAffinityTerm": term(HOSTNAME, f"app-{(app + _TEAMS) % apps}")}
    choices: list[tuple[int, Manifest]] = [
        (25, {}),
        (15, {"nodeSelector": {ZONE: f"zone-{app % 3}"}}),
        (20, {"affinity": o.apart_from(name)}),
        (10, {"affinity": {"podAffinity": {PREFERRED: [near]}}}),
        (20, {"topologySpreadConstraints": [{**spread, "whenUnsatisfiable": "ScheduleAnyway"}]}),
        (10, {"topologySpreadConstraints": [{**spread, "whenUnsatisfiable": "DoNotSchedule"}]}),
    ]
    (constraints,) = chance.choices([each for _, each in choices], [weight for weight, _ in choices])
    if app % _CLAIMS_EVERY == 0:
        constraints = {} if spec else o.claiming(number)
    return o.pod(f"{name}-{number // apps}", name, cpu, memory, namespace=_team(app), **constraints | spec)
