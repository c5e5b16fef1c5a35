"""Manifests for teams, and an offline scheduler whose evicted pods are replaced."""

import itertools
from collections import Counter
from datetime import UTC, datetime

from scheduler.config import parse_config
from scheduler.core.decisions import Placement
from scheduler.loading import registry_with
from tests.core.offline import OfflineCluster, enabling
from tests.gangs.support import LABEL, group
from tests.harness.objects import node, pod

GPU = "nvidia.com/gpu"
TEAM = "berth.scheduler/team"
HOUR = 3600


def gpu_node(name, gpus=8, *, cpu=64, **fields):
    return node(name, cpu=cpu, extra={GPU: gpus}, **fields)


def team(name, **spec):
    spec = {"namespaces": ["default"], **spec}
    return {
        "apiVersion": "berth.scheduler/v1alpha1",
        "kind": "Team",
        "metadata": {"name": name},
        "spec": spec,
    }


def job(name, gpus=1, *, team=None, limit=None, cpu=0, labels=None, annotations=None, **fields):
    """One pod. Its grace period is 0 unless one is given."""
    requests = {resource: amount for resource, amount in ((GPU, gpus), ("cpu", cpu)) if amount}
    annotations = {**(annotations or {}), **({"berth.scheduler/time-limit": limit} if limit else {})}
    return pod(
        name,
        requests=requests,
        labels={**(labels or {}), **({TEAM: team} if team else {})},
        metadata={"annotations": annotations, **fields.pop("metadata", {})},
        **{"terminationGracePeriodSeconds": 0, **fields},
    )


def jobs(team, count, gpus=1, *, prefix=None, **fields):
    return [job(f"{prefix or team}-{n}", gpus, team=team, **fields) for n in range(count)]


def gang(name, count, gpus=8, *, required=None, **fields):
    header = group(name, count, namespace=fields.get("namespace", "default"), required=required)
    return [header, *(job(f"{name}-{n}", gpus, labels={LABEL: name}, **fields) for n in range(count))]


class World:
    """Victims stay until `let_victims_go`, and each is then replaced by a waiting pod."""

    def __init__(self, *manifests, preset=None, plugins=(), args=None, profile=None):
        registry = registry_with(plugins)
        profile = profile or enabling(*plugins, args=args)
        self.cluster = OfflineCluster(
            parse_config({"profiles": [profile]}, registry.catalog(), preset=preset), registry
        )
        self.cluster.update_messages = self._hear
        self.cache, self.clock = self.cluster.cache, self.cluster.clock
        self.began = self.clock.now()
        self.manifests, self.refusals = {}, {}
        self.leaving, self.evicted, self.placed, self.rewritten = [], [], [], Counter()
        self._numbers = itertools.count()
        self.apply(*manifests)

    def apply(self, *manifests):
        for manifest in manifests:
            now = datetime.fromtimestamp(self.clock.now(), UTC).isoformat()
            manifest = manifest | {"metadata": {"creationTimestamp": now, **manifest["metadata"]}}
            if manifest["kind"] == "Pod":
                self.manifests[manifest["metadata"]["name"]] = manifest
            self.cluster.apply(manifest)
        self.settle()

    def end(self, *names):
        for name in names:
            self.cluster.delete(self.manifests.pop(name))
        self.settle()

    def wait(self, seconds):
        """Every timer fires at its own time."""
        until = self.clock.now() + seconds
        while (due := self.cluster.scheduler.next_due()) is not None and due <= until:
            self.clock.advance_to(due)
            self.settle()
        self.clock.advance_to(until)
        self.settle()

    def let_victims_go(self, *names):
        for name in names or list(self.leaving):
            self.leaving.remove(name)
            manifest = self.manifests.pop(name)
            self.cluster.delete(manifest)
            metadata = {**manifest["metadata"], "name": f"{name.partition('.')[0]}.{next(self._numbers)}"}
            del metadata["creationTimestamp"]
            spec = {key: value for key, value in manifest["spec"].items() if key != "nodeName"}
            self.apply(manifest | {"metadata": metadata, "spec": spec})

    def come_to_rest(self, seconds=130):
        """Until nothing has been evicted for so long."""
        for _ in range(200):
            self.let_victims_go()
            self.wait(seconds)
            if not self.leaving:
                return self
        raise AssertionError("reclaim never comes to rest")

    def settle(self):
        for _ in range(5000):
            if not (outcomes := self.cluster.step()):
                return
            for outcome in outcomes:
                if isinstance(outcome, Placement):
                    self.refusals.pop(outcome.pod.name, None)
                    self.placed.append(outcome.pod.name)
                else:
                    self.refusals[outcome.pod.name] = outcome
            if victims := [victim for each in outcomes for victim in getattr(each, "victims", ())]:
                self.on_victims(outcomes, [each for each in victims if each.name not in self.leaving])
        raise AssertionError("the queue never came to rest")

    def on_victims(self, refusals, victims):
        self.leaving += [victim.name for victim in victims]
        self.evicted += [victim.name for victim in victims]

    def _hear(self, refusals):
        self.refusals.update({each.pod.name: each for each in refusals})
        self.rewritten.update(each.pod.name for each in refusals)

    def node_of(self, name):
        (found,) = (each for each in self.cache.pods if each.name == name)
        return found.node_name

    def running(self, resource=GPU):
        """By the part of each pod's name before its dash."""
        totals = Counter()
        for each in self.cache.pods:
            if each.node_name:
                totals[each.name.partition("-")[0]] += each.requests.get(resource, 0)
        return dict(+totals)

    def message(self, name):
        return self.refusals[name].message

    def expected_start(self, name):
        """In seconds since the world began."""
        start = self.refusals[name].expected_start
        return None if start is None else start - self.began
