"""Replays a recording through berth's scheduling core, and says where it decides otherwise."""

import json
from pathlib import Path
from typing import NamedTuple

from tests.core.offline import OfflineCluster


class Disagreement(NamedTuple):
    seed: int
    pod: str
    profile: str
    subject: str  # A plugin's name for its score; else "feasible nodes", "refusal" or "choice".
    detail: str

    def __str__(self):
        return f"seed {self.seed}, {self.pod} ({self.profile}), {self.subject}: {self.detail}"


def disagreements(recording):
    scheduler = OfflineCluster(recording["config"])
    found = []
    for step in recording["steps"]:
        if "apply" in step:
            scheduler.apply(step["apply"])
        elif "delete" in step:
            scheduler.delete(step["delete"])
        else:
            pod = step["pod"]
            where = (recording["seed"], pod["metadata"]["name"], pod["spec"]["schedulerName"])
            found += [Disagreement(*where, *each) for each in _differences(step, scheduler.evaluate(pod))]
    return found


def save(recording, directory):
    """Keep a recording: kube-scheduler breaks ties at random, so a seed alone does not repeat a history."""
    path = Path(directory) / f"seed-{recording['seed']}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(recording))
    return path


def _differences(theirs, ours):
    scores = theirs["scores"]
    feasible = set(scores) or {theirs["node"]} - {None}  # A sole feasible node is not scored.
    if feasible != set(ours.feasible):
        only_theirs, only_ours = sorted(feasible - set(ours.feasible)), sorted(set(ours.feasible) - feasible)
        refusal = theirs["message"] or ours.message
        yield "feasible nodes", f"only kube-scheduler {only_theirs}, only berth {only_ours} {refusal}"
        return
    if not feasible:
        if _first_sentence(theirs["message"]) != _first_sentence(ours.message):
            yield "refusal", f"kube-scheduler {theirs['message']!r}, berth {ours.message!r}"
        return

    # A plugin that skips the pod adds 0 to every node.
    wrong = {}
    for node, expected in scores.items():
        actual = ours.scores.get(node, {})
        for plugin in sorted(expected.keys() | actual.keys()):
            if (pair := (expected.get(plugin, 0), actual.get(plugin, 0)))[0] != pair[1]:
                wrong.setdefault(plugin, f"on {node}, kube-scheduler {pair[0]}, berth {pair[1]}")
    yield from wrong.items()

    totals = {node: sum(scores.get(node, {}).values()) for node in feasible}
    if not wrong and totals.get(ours.node) != max(totals.values()):
        yield "choice", f"berth chose {ours.node}, but the totals are {totals}"


def _first_sentence(message):
    return message.partition(". ")[0].removesuffix(".")
