"""Compares generated allocations with kube-scheduler's; exits 1 if any differs.

kube-scheduler visits pools and slices in a random order. So feasible nodes and refusals are always compared,
but errors and whole allocations only in plain worlds, where each node reaches one slice.
It gets `All` wrong in any alternative but the first, so there is none.

With `--gates`, both have the features that later releases turn on, and the worlds use them.
"""

import argparse
import contextlib
import json
import sys
import time
from collections import Counter
from itertools import groupby

from kubernetes.utils import parse_quantity

from hack.controlplane import GATED_FLAGS
from scheduler.framework.status_error import StatusError
from tests.devices import generated, manifests
from tests.devices.generated_sharing import UNSHARED, Sharing
from tests.devices.offline import Offline
from tests.harness import objects
from tests.harness.cluster import Cluster, SharedControlPlane
from tests.parity import compare, oracle
from tests.parity.dice import Dice
from tests.volumes.reference import reference

PER_WORLD = 40
PER_GATED_WORLD = 75
_MOST_PICKS = 21
_EXTENDED = "example.com/gpu"
_ADMIN = {"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}}


class _Log(oracle._Log):
    def _note(self, message, fields):
        if message == "Error scheduling pod; retrying":
            self.attempts[fields["pod"]]["error"] = json.loads(f'"{fields["err"]}"')
            self.finished.add(fields["pod"])
        else:
            super()._note(message, fields)


def record(cluster, surroundings, pods):
    """Steps in the form of `tests.parity.oracle`. `pods` gives each pod with the claims to create for it."""
    cluster.patch({"apiVersion": "v1", "kind": "Namespace", "name": "default"}, _ADMIN)
    steps = [{"apply": cluster.create(manifest)} for manifest in surroundings]
    may_wait = "bindingConditions" in json.dumps(surroundings)
    config = {**oracle._ONE_ATTEMPT, "clientConnection": {"qps": 5000, "burst": 5000}}
    scheduler = cluster.control_plane.start_kube_scheduler(config, *oracle._FLAGS)
    with scheduler.log_path.open() as file:
        log = _Log(scheduler, file)
        for pod, claims in pods:
            steps += [{"apply": cluster.create(claim)} for claim in claims]
            stored, key = cluster.create(pod), f"default/{pod['metadata']['name']}"
            log.read_until(lambda k=key, c=claims: k in log.finished or (may_wait and _waits(cluster, c)))
            log.read_until(lambda k=key: k in log.attempts)  # The wait may have begun since the last read.
            placed = cluster.get(pod)
            made = placed["status"].get("extendedResourceClaimStatus", {}).get("resourceClaimName")
            after = [cluster.get(claim) for claim in [*claims, *([manifests.claim(made)] if made else [])]]
            if key not in log.finished:  # It will be bound there when its devices are ready, which is never.
                log.attempts[key]["node"] = placed["spec"]["nodeName"] = placed["status"]["nominatedNodeName"]
            steps.append({"pod": stored, "claims": after, **log.attempts[key]})
            steps += [{"apply": each} for each in (*after, placed)]
    scheduler.kill()
    return steps


def _waits(cluster, claims):
    """kube-scheduler logs nothing while it waits for binding conditions."""
    time.sleep(0.03)
    allocations = [cluster.get(claim)["status"].get("allocation") for claim in claims]
    return all(allocations) and "bindingConditions" in json.dumps(allocations)


def record_world(cluster, seed, decisions=PER_WORLD):
    dice, plain = Dice(seed), seed % 2 == 0
    names = [f"n{number}" for number in range(8)]
    racks = {name: dice.choice(["r1", "r2", "r3"]) for name in names}
    surroundings = [
        *generated.classes(),
        *(objects.node(name, labels={"rack": racks[name]}) for name in names),
    ]
    for name in names[1:]:
        surroundings += generated.local_slices(dice, name, 12 if plain else 4, plain=plain)
    if plain:
        alone = manifests.labelled("kubernetes.io/hostname", names[0], "absent")
        surroundings.append(manifests.resource_slice("far", generated.devices(dice, 9), nodeSelector=alone))
    else:
        surroundings += [generated.network_slice(dice, f"far-{number}", 3) for number in range(2)]

    def pods():
        shareable = []
        for number in range(decisions):
            own = [f"claim-{number}-{n}" for n in range(dice.choice([1, 1, 1, 2]))]
            counts = (1, 1, 1, 1, 2, 2, 3, *[33] * (plain and dice.chance(0.2)))
            claims = [
                generated.claim(dice, name, risky=plain, counts=counts, all_as_fallback=False) for name in own
            ]
            shared = dice.some(shareable, 1) if dice.chance(0.2) else []
            narrowed = dice.fields(nodeSelector=(0.2, lambda: {"rack": dice.choice(["r1", "r2"])}))
            yield manifests.user(f"pod-{number}", *own, *shared, **narrowed), claims
            shareable += own if cluster.node_of(f"pod-{number}") else []

    return {"seed": seed, "plain": plain, "steps": record(cluster, surroundings, pods())}


def record_gated_world(cluster, seed, decisions=PER_GATED_WORLD):
    dice, plain = Dice(seed), seed % 3 > 0
    make, names = Sharing(dice, for_1_34=True), [f"n{number}" for number in range(12)]
    surroundings, extended = [*make.classes(), *map(objects.node, names)], seed % 2 == 0
    if extended:  # On one more node, a device plugin serves the resource.
        surroundings.append(manifests.device_class("whole", UNSHARED, extendedResourceName=_EXTENDED))
        surroundings.append(objects.node("plugin", extra={_EXTENDED: 4}))
    surroundings += [make.rule(f"rule-{number}", [*names, "far"]) for number in range(dice.randint(0, 3))]
    surroundings.append(make.spanning_slice("far", names[:2] if plain else names, 12))
    for name in names[2:]:
        surroundings += make.local_slices(name, 8 if plain else 4)
        if not plain and dice.chance(0.5):
            surroundings += make.local_slices(name, 3, driver=generated.NIC, pool=f"{name}-nics")
        if not extended and dice.chance(0.3):
            surroundings.append(make.waiting_slice(name))

    for each in surroundings:
        _add_spare_devices(each)

    def pods():
        for number in range(decisions):
            own = [f"claim-{number}-{n}" for n in range(dice.choice([1, 1, 1, 2]))]
            amounts = {_EXTENDED: dice.choice([1, 1, 2])} if extended and dice.chance(0.3) else {}
            pod = manifests.user(f"pod-{number}", *own, requests=amounts)
            if amounts and dice.chance(0.6):
                pod["spec"]["resourceClaims"] = own = []
            yield pod, list(map(make.claim, own))

    return {"seed": seed, "plain": plain, "steps": record(cluster, surroundings, pods())}


def _add_spare_devices(manifest):
    """Steers 1.34.3 round its bug 133706, with devices that no class selects.

    It checks the capacity for a request's nth pick a second time, but on the nth device of the slice. That
    refuses sound devices, or crashes it. With large spare devices in front, the second check always passes.
    """
    spec = manifest.get("spec", {})
    if manifest["kind"] == "DeviceClass":
        spec["selectors"] += manifests.selectors("device.attributes['example.com'].model != 'spare'")
    elif manifest["kind"] == "ResourceSlice":
        large = {"capacity": {"memory": {"value": "1Ti"}, "cores": {"value": "1k"}}}
        large |= {"allNodes": True} if spec.get("perDeviceNodeSelection") else {}
        model = {"example.com/model": "spare"}
        spec["devices"][:0] = [manifests.device(f"spare-{n}", **model) | large for n in range(_MOST_PICKS)]


def kind_of(step):
    return "error" if "error" in step else "placed" if step["node"] else "refused"


def disagreements(recording):
    berth, found = Offline(), []
    for step in recording["steps"]:
        if "apply" in step:
            berth.apply(step["apply"])
        else:
            where = (recording["seed"], step["pod"]["metadata"]["name"], "berth")
            found += [
                compare.Disagreement(*where, *each) for each in _differences(berth, step, recording["plain"])
            ]
    return found


def _differences(berth, step, plain):
    pod, errors = step["pod"], set()
    # Any node's error will do if kube-scheduler has one. If not, one attempt shows that berth has none.
    for names in [[node.name] for node in berth.cache.nodes] if "error" in step else [None]:
        try:
            berth.attempt(pod).feasible(names)
        except StatusError as failure:
            errors.add(str(failure))
    if errors or "error" in step:
        # kube-scheduler reports the error of whichever node comes first, and may add advice to it.
        if not any(step.get("error", "").startswith(error) for error in errors):
            yield "error", f"kube-scheduler {step.get('error')!r}, berth {sorted(errors)}"
        return
    ours = berth.evaluate(pod)
    # DynamicResources scores only from 1.35 on, and that may change the choice.
    chooses = sum(scores.pop("DynamicResources", 0) for scores in ours.scores.values())
    differences = [each for each in compare._differences(step, ours) if each[0] != "choice" or not chooses]
    if not differences and step["message"].replace("no new claims to deallocate, ", "") != ours.message:
        differences = [("message", f"kube-scheduler {step['message']!r}, berth {ours.message!r}")]
    yield from differences
    if plain and step["node"] and not differences:
        placement = berth.reserve(pod, step["node"])
        # The claim for extended resources does not exist yet. Later pods' feasible nodes depend on it.
        for claim in (each for each in step["claims"] if "generateName" not in each["metadata"]):
            theirs, assumed = claim["status"]["allocation"], berth.assumed(claim["metadata"]["name"])
            if _comparable(theirs) != _comparable(assumed):
                yield "allocation", f"kube-scheduler {theirs}, berth {assumed}, for {claim['spec']}"
        placement.release()


def _comparable(allocation):
    """Without what is random, or is written only from 1.35 on, and with quantities as numbers."""
    allocation = json.loads(json.dumps(allocation))
    allocation.pop("allocationTimestamp", None)
    # Up to 1.36, a claim's config entry is repeated for each request that it covers.
    allocation["devices"]["config"] = [each for each, _ in groupby(allocation["devices"].get("config", ()))]
    for result in allocation["devices"].get("results", ()):
        result.pop("tolerations", None)
        result["shareID"] = "shareID" in result
        consumed = result.get("consumedCapacity", {})
        result["consumedCapacity"] = {name: parse_quantity(each) for name, each in consumed.items()}
    return allocation


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.devices.parity", description=__doc__)
    parser.add_argument("--decisions", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0, help="that of the first cluster")
    parser.add_argument("--gates", action="store_true", help="with the features of later releases")
    options = parser.parse_args()
    outcomes, differing = Counter(), 0
    record_one, per_world = (
        (record_gated_world, PER_GATED_WORLD) if options.gates else (record_world, PER_WORLD)
    )
    gated = contextlib.closing(SharedControlPlane(GATED_FLAGS, version=oracle.VERSION))
    with gated if options.gates else reference() as shared:
        for seed, _ in enumerate(range(0, options.decisions, per_world), options.seed):
            with shared.lend() as plane:
                recording = record_one(Cluster(plane), seed)
            outcomes.update(kind_of(step) for step in recording["steps"] if "pod" in step)
            if found := disagreements(recording):
                differing += len({each.pod for each in found})
                print(*found, f"saved {compare.save(recording, '.run/parity/devices')}", sep="\n", flush=True)
            print(f"seed {seed}: {outcomes.total()} decisions so far", file=sys.stderr)
    print(f"{outcomes.total()} decisions ({dict(outcomes)}): {differing} differ")
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
