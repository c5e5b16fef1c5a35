"""The workloads. `n(5000)` is 5,000 at full size; a plain number is the same at every size.

Pods should arrive no faster than a control plane on two cores can bind them, or a probe only measures that.
"""

import math

from benchmarks.stalls import objects as o
from benchmarks.stalls.production import production
from benchmarks.stalls.scenario import Description, Scale, Scenario
from benchmarks.workloads import HOSTNAME, PREFERRED, ZONE, Manifest, term


def hung_extender(n: Scale) -> Scenario:
    return Scenario(
        cluster=o.nodes(n(100)),
        backlog=[o.pod(f"hung-{i}", limits={o.LICENCE: "1"}) for i in range(n(30))],
        extender_seconds=math.inf,
        window=5.5,  # Calls time out after 5 s, so the probes meet the retries.
        cpu_per="call",
    )


def waiting_gangs(n: Scale) -> Scenario:
    """Each deletion frees a node in another rack: enough for a member, and not for a gang."""
    nodes, gangs = n(1000, least=50), range(n(400))
    full = [o.running(i, nodes, cpu="4") for i in range(nodes)]
    return Scenario(
        cluster=[
            *o.nodes(nodes),
            *map(o.create, full),
            *(o.pod_group(f"g{g}", 4, "required") for g in gangs),
        ],
        stuck=[pod for g in gangs for pod in o.members(f"g{g}", 4, cpu="4", memory=f"{100 + g}Mi")],
        churn=[o.delete(pod) for pod in full[:15]],
        window=3,
        cpu_per="event",
        berth_only=True,
    )


def many_terms(n: Scale) -> Scenario:
    nodes, key = n(500), "statefulset.kubernetes.io/pod-name"

    def preferred(number: int) -> Manifest:
        test = {"key": key, "operator": ("In", "NotIn")[number % 2], "values": [f"db-{number}"]}
        selecting = {"topologyKey": HOSTNAME, "labelSelector": {"matchExpressions": [test]}}
        return {"weight": 1 + number % 100, "podAffinityTerm": selecting}

    replicas = [o.running(i, nodes, "db", labels={key: f"db-{i}"}) for i in range(n(5000))]
    terms = [preferred(i) for i in range(2000)]
    return Scenario(
        cluster=[*o.nodes(nodes), *map(o.create, replicas)],
        arrivals=[o.pod("many-terms", affinity={"podAntiAffinity": {PREFERRED: terms}})],
    )


def slow_plugin_gang(n: Scale) -> Scenario:
    return Scenario(
        cluster=[*o.nodes(n(500)), o.pod_group("gang", n(1000))],
        backlog=o.members("gang", n(1000)),
        berth_profile={"plugins": {"multiPoint": {"enabled": [{"name": "SlowMembers"}]}}},
        berth_only=True,
        deadline=60,
    )


def preempting_gang(n: Scale) -> Scenario:
    nodes, size = n(100, least=2), n(16, least=2)
    full = [o.running(i, nodes, cpu="40m") for i in range(nodes * 100)]
    return Scenario(
        cluster=[*o.nodes(nodes), *map(o.create, full), o.pod_group("gang", size)],
        backlog=o.members("gang", size, cpu="2", priorityClassName="urgent", affinity=o.apart_from("gang")),
        berth_only=True,
    )


def topology_gang(n: Scale) -> Scenario:
    """A rack holds 40 members, so the gang must spread."""
    return Scenario(
        cluster=[*o.nodes(n(1250, least=6)), o.pod_group("gang", n(4000), "preferred")],
        backlog=o.members("gang", n(4000), cpu="1"),
        berth_only=True,
    )


def arriving_gang(n: Scale) -> Scenario:
    return Scenario(
        cluster=[*o.nodes(n(500)), o.pod_group("gang", n(1000))],
        arrivals=o.members("gang", n(1000)),
        berth_only=True,
        also_reports=["writes_per_pod"],
        deadline=70,
    )


def extender_gang(n: Scale) -> Scenario:
    return Scenario(
        cluster=[*o.nodes(n(100)), o.pod_group("gang", n(1000))],
        backlog=o.members("gang", n(1000), limits={o.LICENCE: "1"}),
        extender_seconds=0.01,
        berth_only=True,
        also_reports=["filter_calls_per_pod", "prioritize_calls_per_pod"],
        deadline=60,
    )


def futile_preemptors(n: Scale) -> Scenario:
    """The pod that keeps them off each node has their own priority."""
    nodes = n(200)
    lower = [o.running(i, nodes) for i in range(nodes * 20)]
    guards = [o.running(i, nodes, "guard", priorityClassName="urgent") for i in range(nodes)]
    spec: Manifest = {"priorityClassName": "urgent", "affinity": o.apart_from("guard")}
    return Scenario(
        cluster=[*o.nodes(nodes), *map(o.create, lower + guards)],
        arrivals=[o.pod(f"preemptor-{i}", memory=f"{100 + i}Mi", **spec) for i in range(50)],
        outcome="refused",
    )


def _preemptors(team: str = "default") -> list[Manifest]:
    spec: Manifest = {"namespace": team, "priorityClassName": "urgent"}
    return [o.pod(f"preemptor-{i}", cpu="2", memory=f"{100 + i}Mi", **spec) for i in range(20)]


def preemption_budgets(n: Scale) -> Scenario:
    nodes = n(500, least=20)
    full = [o.running(i, nodes, f"app-{i // 8}", "500m") for i in range(nodes * 8)]
    budgets = o.budgets([("default", f"app-{i}") for i in range(nodes)])
    return Scenario(
        cluster=[*o.nodes(nodes), *map(o.create, full), *budgets],
        arrivals=_preemptors(),
        arrivals_per_second=10,
    )


def preemption_quotas(n: Scale) -> Scenario:
    """The terminating pods never go, so they are on nodes that no preemptor could wait for."""
    nodes, others, teams = n(500, least=20), n(100), [f"team-{i}" for i in range(10)]
    full = [o.running(i, nodes, cpu="1", namespace=teams[i % 10]) for i in range(nodes * 4)]
    leaving = [
        o.pod(
            f"leaving-{i}",
            namespace=teams[i % 10],
            nodeName=f"node-{nodes + i % others}",
            terminationGracePeriodSeconds=3600,
        )
        for i in range(n(3000))
    ]
    return Scenario(
        cluster=[
            *o.nodes(nodes),
            *o.nodes(others, first=nodes, pool="leaving"),
            *map(o.namespace, [*teams, "owner"]),
            *(o.quota(team, 1) for team in teams),
            o.quota("owner", 100),
            *map(o.create, full + leaving),
            *map(o.delete, leaving),
        ],
        arrivals=_preemptors("owner"),
        arrivals_per_second=10,
        berth_only=True,
    )


def held_room(n: Scale) -> Scenario:
    """The gang waits for one GPU of every node. The arrivals need none."""
    nodes = n(1000, least=5)
    in_the_way = [o.running(i, nodes, limits={o.GPU: "1"}) for i in range(nodes)]
    capacity: Manifest = {o.GPU: "8"}
    return Scenario(
        cluster=[*o.nodes(nodes, **capacity), *map(o.create, in_the_way), o.pod_group("gang", nodes)],
        stuck=o.members("gang", nodes, limits={o.GPU: "8"}),
        held_nodes=nodes,
        arrivals=[
            o.pod(f"web-{i}", f"web-{i % 20}", affinity=o.apart_from(f"web-{i % 20}")) for i in range(100)
        ],
        arrivals_per_second=50,
        berth_profile={"pluginConfig": [{"name": "Coscheduling", "args": {"holdAfterSeconds": 1}}]},
        berth_only=True,
    )


def many_namespaces(n: Scale) -> Scenario:
    nodes, teams = n(500, least=3), [f"team-{i}" for i in range(n(3000))]
    spread = {**term(ZONE, "web"), "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
    chart: Manifest = {"affinity": o.apart_from("web"), "topologySpreadConstraints": [spread]}
    first = [o.running(i, nodes, "web", namespace=team, **chart) for i, team in enumerate(teams)]
    return Scenario(
        cluster=[*o.nodes(nodes), *map(o.namespace, teams), *map(o.create, first)],
        arrivals=[o.pod("second", "web", namespace=team, **chart) for team in teams],
        arrivals_per_second=100,
        deadline=60,
    )


def waiting_pods(n: Scale) -> Scenario:
    """No two waiting pods are alike, and no deletion frees enough for one."""
    nodes = n(200, least=5)
    large = [o.running(i, nodes, "large", "3") for i in range(nodes)]
    small = [o.running(i, nodes, "small", "10m") for i in range(240)]
    return Scenario(
        cluster=[*o.nodes(nodes), *map(o.create, large + small)],
        stuck=[o.pod(f"waiting-{i}", cpu="2", memory=f"{100 + i}Mi") for i in range(n(5000))],
        churn=[o.delete(pod) for pod in small],
        churn_per_second=20,
        window=3,
        cpu_per="event",
        deadline=60,
    )


def claim_kinds(n: Scale) -> Scenario:
    nodes, kinds, pods = n(500), n(300), range(n(600))
    return Scenario(
        cluster=[*o.nodes(nodes), *o.devices(nodes), *(o.claim(i, i % kinds) for i in pods)],
        arrivals=[o.pod(f"claimant-{i}", **o.claiming(i)) for i in pods],
        arrivals_per_second=40,
    )


def large_annotations(n: Scale) -> Scenario:
    pods = [o.pod(f"large-{i}") for i in range(n(2500))]
    for number, pod in enumerate(pods):
        pod["metadata"]["annotations"] = {"example.com/state": f"{number:08}" * 25_000}
    return Scenario(
        cluster=o.nodes(n(100)),
        arrivals=pods,
        arrivals_per_second=40,  # More would saturate an API server on two cores, and probes would time that.
        watch_every=25,
        afterwards=[o.delete(pod) for pod in pods],
        also_reports=["start_rss_mib", "final_rss_mib"],
        deadline=120,
    )


SCENARIOS: dict[str, Description] = {
    describe.__name__.replace("_", "-"): describe
    for describe in (
        hung_extender,
        waiting_gangs,
        many_terms,
        slow_plugin_gang,
        preempting_gang,
        topology_gang,
        arriving_gang,
        extender_gang,
        futile_preemptors,
        preemption_budgets,
        preemption_quotas,
        held_room,
        many_namespaces,
        waiting_pods,
        claim_kinds,
        production,
        large_annotations,
    )
}
