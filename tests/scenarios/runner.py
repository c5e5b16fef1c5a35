"""Plays a scenario; README.md describes the format."""

import time

from tests.harness.api import scheduled_condition
from tests.harness.waiting import eventually, hold

_CASE_KEYS = {"name", "why", "steps", "config", "flags", "apiserverFlags", "wait", "reference"}
_REFERENCE_KEYS = {"pod", "node", "apiVersion", "kind", "name", "namespace"}


class Player:
    """`launch` takes config fields and flags, and returns a scheduler's Process once it is ready."""

    def __init__(self, case, cluster, launch):
        _only(case, _CASE_KEYS)
        self._case = case
        self._cluster = cluster
        self._launch = launch
        self._scheduler = None
        self._killed = False

    def play(self):
        verbs = {
            "create": lambda objects: self._cluster.create(*objects),
            "patch": self._patch,
            "delete": self._cluster.delete,
            "terminate": self._cluster.terminate,
            "start": lambda _: self._start(),
            "kill": lambda _: self._kill(),
            "sleep": time.sleep,
            "expect": lambda wanted: eventually(self._check(wanted), self._case.get("wait", 12)),
            "hold": lambda wanted: hold(self._check(wanted)),
        }
        for number, step in enumerate(self._case["steps"], 1):
            _only(step, verbs.keys())
            ((verb, argument),) = step.items()
            try:
                verbs[verb](argument)
            except Exception as error:
                error.add_note(f"at step {number} ({verb}) of a case that shows: {self._case['why']}")
                raise

    def _patch(self, argument):
        _only(argument, _REFERENCE_KEYS | {"with", "subresource"})
        self._cluster.patch(argument, argument["with"], subresource=argument.get("subresource"))

    def _start(self):
        self._scheduler = self._launch(self._case.get("config"), *map(str, self._case.get("flags", ())))
        self._killed = False

    def _kill(self):
        self._scheduler.kill()
        self._killed = True

    def _check(self, expectations):
        if self._scheduler is None:
            self._start()

        def check():
            if not self._killed:
                self._scheduler.check_running()  # A dead scheduler would satisfy most holds.
            for expectation in expectations:
                verify(self._cluster, expectation)
            return True

        return check


def verify(cluster, wanted):
    """Raise AssertionError unless the expectation is true now."""
    if "selector" in wanted:
        _only(wanted, {"selector", "namespace", "boundCount"})
        pods = cluster.list("Pod", namespace=wanted.get("namespace", "default"), labels=wanted["selector"])
        bound = [pod["metadata"]["name"] for pod in pods if _live(pod) and pod["spec"].get("nodeName")]
        assert len(bound) == wanted["boundCount"], f"wanted {wanted}, but bound are {bound}"
        return

    _only(wanted, _REFERENCE_KEYS | {"boundTo", "pending", "evicted", "has"})
    found = cluster.get(wanted)
    if wanted.get("evicted"):
        assert not _live(found), f"wanted {wanted}, but it is live"
    else:
        assert _live(found), f"wanted {wanted}, but it is {'Terminating' if found else 'gone'}"
    if "has" in wanted:
        assert contains(found, wanted["has"]), f"wanted {wanted}, but it is {found}"
    if "boundTo" in wanted or "pending" in wanted:
        assert found, f"wanted {wanted}, but it is gone"
        node, message = found["spec"].get("nodeName"), scheduled_condition(found).get("message", "")
        complaint = f"wanted {wanted}, but it is " + (f"on {node}" if node else f"pending: {message!r}")
        if choices := wanted.get("boundTo"):
            assert node in (choices if isinstance(choices, list) else [choices]), complaint
        if "pending" in wanted:
            assert (node is None) == bool(wanted["pending"]), complaint
            assert isinstance(wanted["pending"], bool) or wanted["pending"] in message, complaint


def contains(found, wanted):
    if isinstance(wanted, dict):
        found = {} if found is None else found
        return isinstance(found, dict) and all(contains(found.get(key), wanted[key]) for key in wanted)
    if isinstance(wanted, list):
        # Each wanted item needs an item of its own.
        return isinstance(found, list) and (
            not wanted
            or any(
                contains(item, wanted[0]) and contains(found[:index] + found[index + 1 :], wanted[1:])
                for index, item in enumerate(found)
            )
        )
    return found == wanted


def _live(found):
    return found is not None and "deletionTimestamp" not in found["metadata"]


def _only(mapping, known):
    """A misspelt key would otherwise check nothing, and pass."""
    if unknown := mapping.keys() - known:
        raise ValueError(f"unknown keys {sorted(unknown)}; known are {sorted(known)}")
