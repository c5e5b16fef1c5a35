"""Compares the values of generated selectors with kube-scheduler's; exits 1 if any differs.

Each selector gets a pod that can go to one node, which has one device. A second selector always fails, so
kube-scheduler's message tells a match from no match and from an error, and nothing is ever allocated.
"""

import argparse
import contextlib
import json
import re
import sys
from collections import Counter
from typing import NamedTuple

from hack.controlplane import GATED_FLAGS
from hack.etcd import Etcd
from scheduler.model.device_slices import RESOURCE_SLICES
from scheduler.plugins.devices.selectors import Selector, SelectorCache
from tests.devices import manifests, selector_grammar
from tests.devices.offline import steps
from tests.harness import objects
from tests.harness.cluster import Cluster
from tests.harness.waiting import eventually
from tests.parity import oracle
from tests.parity.dice import Dice
from tests.volumes.reference import reference

PER_SEED = 500
NOT_COMPILED = "not compiled"
_DEVICES = 12
_FLAGS = ("--feature-gates=SchedulerPopFromBackoffQ=false", "--logging-format=json", "--v=2")
_FAILURES = ("Error scheduling pod; retrying", "Unable to schedule pod; no fit; waiting")
_ALWAYS_FAILS = "{'?': true}['matched']"


class Case(NamedTuple):
    expression: str
    resource_slice: dict
    """As the API server returned it."""
    message: str
    """kube-scheduler's."""

    @property
    def expected(self):
        if "selector #1: CEL runtime error: no such key: matched" in self.message:
            return "match"
        if "cannot allocate all claims" in self.message:
            return "no match"
        assert "selector #0: CEL " in self.message, self
        return NOT_COMPILED if "CEL compile error" in self.message else _failure(self.message)


def _failure(message):
    """The generator shows a value as a missing key that begins with `=`."""
    shown = re.search(r"no such key: (=.{0,200})", message.split(". consider using")[0], re.DOTALL)
    return f"value {shown[1]}" if shown else "error"


def outcome(case):
    """berth's, by the whole path: only the attributes that the selector seems to read are passed to it."""
    (device,) = RESOURCE_SLICES.decode(json.dumps(case.resource_slice).encode()).devices
    result = SelectorCache().result(Selector.of(case.expression), device.properties, steps())
    if isinstance(result, bool):
        return "match" if result else "no match"
    return NOT_COMPILED if result.startswith("CEL compile error") else _failure(result)


def differences(cases):
    """What kube-scheduler cannot compile is left out, since no API server would store it."""
    return [
        f"{case.expression}\n  kube-scheduler: {case.expected!r} ({case.message})\n  berth: {found!r}"
        f"\n  device: {case.resource_slice['spec']['devices'][0]}"
        for case in cases
        if case.expected != NOT_COMPILED and (found := outcome(case)) != case.expected
    ]


def record(cluster, devices, expressions):
    """The cases of the expressions, which take the devices in turn."""
    cluster.create(manifests.device_class())
    slices = []
    for number, device in enumerate(devices):
        slices.append(
            cluster.create(objects.node(f"n{number}"), manifests.resource_slice(f"n{number}", [device]))
        )
    stored = {}
    for number, expression in enumerate(expressions):
        request = manifests.request("r", expression, _ALWAYS_FAILS, allocationMode="ExactCount", count=1)
        node = {"kubernetes.io/hostname": f"n{number % len(devices)}"}
        pod = manifests.user(f"p{number}", nodeSelector=node)
        for resource, manifest in (("resourceclaims", manifests.claim(f"p{number}", request)), ("pods", pod)):
            manifest["metadata"]["uid"] = f"{resource}-{number}"
            stored[f"/registry/{resource}/default/p{number}"] = json.dumps(manifest).encode()
    # They are put into etcd as a later API server would have stored them. This one admits only the functions
    # of the release before it, though its kube-scheduler evaluates those of its own release too.
    with contextlib.closing(Etcd(cluster.control_plane.etcd_port)) as etcd:
        etcd.write(put=stored, delete=())
    for path in ("/api/v1/pods", "/apis/resource.k8s.io/v1/resourceclaims"):
        eventually(
            lambda path=path: (
                len(cluster.request("GET", path, resourceVersion=0)["items"]) == len(expressions)
            )
        )

    config = {**oracle._ONE_ATTEMPT, "clientConnection": {"qps": 5000, "burst": 5000}}
    scheduler = cluster.control_plane.start_kube_scheduler(config, *_FLAGS)
    with scheduler.log_path.open() as file:
        messages = _messages(scheduler, file, len(expressions))
    scheduler.kill()
    return [
        Case(expression, slices[number % len(slices)], messages[f"p{number}"])
        for number, expression in enumerate(expressions)
    ]


def _messages(scheduler, log, count):
    """Why each pod failed, from a log in JSON that is still being written."""
    messages, unread = {}, ""

    def read_more():
        nonlocal unread
        scheduler.check_running()
        *lines, unread = (unread + log.read()).split("\n")
        entries = [json.loads(line) for line in lines if line.startswith("{")]
        return {entry["pod"]["name"]: entry["err"] for entry in entries if entry["msg"] in _FAILURES}

    while len(messages) < count:
        messages |= eventually(read_more)
    return messages


def record_seed(cluster, seed, count=PER_SEED):
    dice = Dice(seed)
    devices = [selector_grammar.device(dice) for _ in range(_DEVICES)]
    return record(cluster, devices, [selector_grammar.selector(dice) for _ in range(count)])


def kinds(cases):
    return Counter("value" if case.expected.startswith("value") else case.expected for case in cases)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.devices.selector_parity", description=__doc__)
    parser.add_argument("--decisions", type=int, default=5000, help="how many selectors")
    parser.add_argument("--seed", type=int, default=0, help=f"the first; each makes {PER_SEED} selectors")
    options = parser.parse_args()
    outcomes, differing = Counter(), 0
    with reference(flags=GATED_FLAGS) as shared:
        for seed, done in enumerate(range(0, options.decisions, PER_SEED), options.seed):
            with shared.lend() as plane:
                cases = record_seed(Cluster(plane), seed, min(PER_SEED, options.decisions - done))
            outcomes += kinds(cases)
            for difference in differences(cases):
                differing += 1
                print(f"seed {seed}: {difference}", flush=True)
    print(f"{outcomes.total()} selectors ({dict(outcomes)}): {differing} differ")
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
