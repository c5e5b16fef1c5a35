"""Compares generated allocations with kube-scheduler's; exits 1 if any differs.

kube-scheduler visits pools and slices in a random order. So feasible nodes and refusals are always compared,
but errors and whole allocations only in plain worlds, where each node reaches one slice.
It gets `All` wrong in any alternative but the first, so there is none.
"""

import argparse
import json
import sys
from collections import Counter

from scheduler.framework.status_error import StatusError
from tests.devices import generated, manifests
from tests.devices.offline import Offline
from tests.harness import objects
from tests.harness.cluster import Cluster
from tests.parity import compare, oracle
from tests.parity.dice import Dice
from tests.volumes.reference import reference

PER_WORLD = 40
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
    config = {**oracle._ONE_ATTEMPT, "clientConnection": {"qps": 5000, "burst": 5000}}
    scheduler = cluster.control_plane.start_kube_scheduler(config, *oracle._FLAGS)
    with scheduler.log_path.open() as file:
        log = _Log(scheduler, file)
        for pod, claims in pods:
            steps += [{"apply": cluster.create(claim)} for claim in claims]
            stored, key = cluster.create(pod), f"default/{pod['metadata']['name']}"
            log.read_until(lambda key=key: key in log.finished)
            after = [cluster.get(claim) for claim in claims]
            steps.append({"pod": stored, "claims": after, **log.attempts[key]})
            steps += [{"apply": each} for each in (*after, cluster.get(pod))]
    scheduler.kill()
    return steps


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
    for node in list(berth.cache.nodes):
        try:
            berth.attempt(pod).feasible([node.name])
        except StatusError as failure:
            errors.add(str(failure))
    if errors or "error" in step:
        # kube-scheduler reports the error of whichever node comes first, and may add advice to it.
        if not any(step.get("error", "").startswith(error) for error in errors):
            yield "error", f"kube-scheduler {step.get('error')!r}, berth {sorted(errors)}"
        return
    ours = berth.evaluate(pod)
    differences = list(compare._differences(step, ours))
    if not differences and step["message"].replace("no new claims to deallocate, ", "") != ours.message:
        differences = [("message", f"kube-scheduler {step['message']!r}, berth {ours.message!r}")]
    yield from differences
    if plain and step["node"] and not differences:
        placement = berth.reserve(pod, step["node"])
        for claim in step["claims"]:
            theirs, assumed = claim["status"]["allocation"], berth.assumed(claim["metadata"]["name"])
            if theirs != json.loads(json.dumps(assumed)):
                yield "allocation", f"kube-scheduler {theirs}, berth {assumed}, for {claim['spec']}"
        placement.release()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.devices.parity", description=__doc__)
    parser.add_argument("--decisions", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0, help=f"the first; each makes {PER_WORLD} decisions")
    options = parser.parse_args()
    outcomes, differing = Counter(), 0
    with reference() as shared:
        for seed, _ in enumerate(range(0, options.decisions, PER_WORLD), options.seed):
            with shared.lend() as plane:
                recording = record_world(Cluster(plane), seed)
            outcomes.update(kind_of(step) for step in recording["steps"] if "pod" in step)
            if found := disagreements(recording):
                differing += len({each.pod for each in found})
                print(*found, f"saved {compare.save(recording, '.run/parity/devices')}", sep="\n", flush=True)
    print(f"{outcomes.total()} decisions ({dict(outcomes)}): {differing} differ")
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
