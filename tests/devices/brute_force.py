"""The rules of shares, counters, pools and taints, by trying everything. It uses none of berth's code."""

import itertools
import math
from collections import Counter
from typing import NamedTuple

from kubernetes.utils import parse_quantity

from tests.devices import generated_sharing as generated

_MEANINGS = {
    generated.BIG: lambda each: each.attribute("example.com/model") == {"string": "big"},
    generated.NUMA: lambda each: each.attribute("example.com/numa") in (None, {"int": 1}),
    generated.SHARED: lambda each: each.is_shared,
    generated.UNSHARED: lambda each: not each.is_shared,
    generated.IS_GPU: lambda each: each.id[0] == generated.DRIVER,
}


class Offer(NamedTuple):
    """A device, with the slices of its pool that count."""

    id: tuple
    device: dict
    pool: list

    @property
    def is_shared(self):
        return self.device.get("allowMultipleAllocations", False)

    def attribute(self, name):
        return self.device["attributes"].get(name)


class Pick(NamedTuple):
    claim: int
    request: str
    wish: dict
    points: int
    offer: Offer


class World:
    def __init__(self, manifests, results):
        """`results` are those of every allocation."""
        self._specs = {}
        for each in sorted(manifests, key=lambda each: each["metadata"]["name"]):
            self._specs.setdefault(each["kind"], []).append({**each.get("spec", {}), **each["metadata"]})
        self._results = [each for each in results if not each.get("adminAccess")]

    def first_fit(self, claims, node):
        """The picks, or None, or "error"."""
        offers, flaws = self._offers(node)
        requests = [
            (n, each) for n, claim in enumerate(claims) for each in claim["spec"]["devices"]["requests"]
        ]
        if "incomplete" in flaws and any("allocationMode" in each.get("exactly", {}) for _, each in requests):
            return "error"
        ways = [list(self._ways(*each, offers, flaws)) for each in requests]

        def extend(picks):
            if not self._is_sound(claims, [pick for part in picks for pick in part]):
                return None
            if len(picks) == len(ways):
                return [pick for part in picks for pick in part]
            return next(filter(None, (extend([*picks, way]) for way in ways[len(picks)])), None)

        return extend([])

    def _offers(self, node):
        pools, flaws, slices = [], set(), self._specs.get("ResourceSlice", ())
        for key in sorted({_pool_of(each) for each in slices}):
            every = [each for each in slices if _pool_of(each) == key]
            if not (own := _newest([each for each in every if _slice_reaches(each, node)])):
                continue
            size = own[0]["pool"]["resourceSliceCount"]
            whole = own if len(own) == size else _newest(every)
            devices = [(each, device) for each in own for device in each["devices"]]
            if whole[0]["pool"]["generation"] > own[0]["pool"]["generation"]:
                continue
            if len(whole) != size:
                flaws.add("incomplete")
            elif len({device["name"] for _, device in devices}) < len(devices) or not _counters_are_valid(
                whole
            ):
                flaws.add("invalid")
            else:
                reached = [d for each, d in devices if _reaches(each, node) or _reaches(d, node)]
                pools.append([Offer((*key, device["name"]), device, whole) for device in reached])
        pools.sort(key=lambda pool: any("bindingConditions" in each.device for each in pool))
        return [offer for pool in pools for offer in pool], flaws

    def _ways(self, claim, request, offers, flaws):
        for index, wish in enumerate(request.get("firstAvailable") or [request["exactly"]]):
            name, points = (
                (f"{request['name']}/{wish['name']}", 8 - index) if "name" in wish else (request["name"], 0)
            )
            picks = [Pick(claim, name, wish, points, each) for each in offers if self._selects(wish, each)]
            picks = [each for each in picks if _is_large_enough(each)]
            if "count" in wish:
                yield from itertools.combinations(picks, wish["count"])
            elif picks and not flaws:
                yield picks

    def _selects(self, wish, offer):
        classes = {each["name"]: each["selectors"] for each in self._specs["DeviceClass"]}
        inherited = classes.get(wish["deviceClassName"]) if "deviceClassName" in wish else []
        return inherited is not None and all(
            _MEANINGS[each["cel"]["expression"]](offer) for each in (*inherited, *wish.get("selectors", ()))
        )

    def _is_sound(self, claims, picks):
        return (
            all(self._is_free(pick, picks[:n]) and self._tolerates(pick) for n, pick in enumerate(picks))
            and self._has_capacity(picks)
            and self._has_counters(picks)
            and all(_keeps_constraints(claim, n, picks) for n, claim in enumerate(claims))
        )

    def _on(self, device):
        return [each for each in self._results if (each["driver"], each["pool"], each["device"]) == device]

    def _is_free(self, pick, earlier):
        offer = pick.offer
        rivals = [each for each in earlier if each.offer.id == offer.id and not offer.is_shared]
        if pick.wish.get("adminAccess"):
            return all(each.claim != pick.claim for each in rivals)
        return not rivals and all(offer.is_shared and "shareID" in each for each in self._on(offer.id))

    def _tolerates(self, pick):
        taints = list(pick.offer.device.get("taints", ()))
        for rule in self._specs.get("DeviceTaintRule", ()):
            selector = rule["deviceSelector"]
            parts = zip(("driver", "pool", "device"), pick.offer.id, strict=True)
            if all(selector.get(key, part) == part for key, part in parts) and self._selects(
                selector, pick.offer
            ):
                taints.append(rule["taint"])
        return all(
            taint["effect"] == "None"
            or any(
                all(each[key] == taint.get(key) for key in ("key", "effect", "value") if key in each)
                for each in pick.wish.get("tolerations", ())
            )
            for taint in taints
        )

    def _has_capacity(self, picks):
        for pick in picks:
            if (own := consumed_by(pick)) is None:
                return False
            together = [consumed_by(each) or {} for each in picks if each.offer.id == pick.offer.id]
            together += [each.get("consumedCapacity", {}) for each in self._on(pick.offer.id)]
            for name in own:
                total = sum(parse_quantity(each.get(name, 0)) for each in together)
                if total > parse_quantity(pick.offer.device["capacity"][name]["value"]):
                    return False
        return True

    def _has_counters(self, picks):
        """A pick is judged only by the counters that it adds to."""
        new = [each.offer for each in picks if not (each.offer.is_shared and self._on(each.offer.id))]
        new = [each for n, each in enumerate(new) if not (each.is_shared and each in new[:n])]
        for offer in new:
            pool = offer.id[:2]
            users = [d for each in offer.pool for d in each["devices"] if self._on((*pool, d["name"]))]
            users += [each.device for each in new if each.id[:2] == pool]
            used, values = sum(map(_consumption, users), Counter()), _counter_values(offer.pool)
            if any(used[counter] > values[counter] for counter in _consumption(offer.device)):
                return False
        return True


def consumed_by(pick):
    """None if the device is ruled out."""
    asked = {
        name: parse_quantity(each) for name, each in pick.wish.get("capacity", {}).get("requests", {}).items()
    }
    capacity = pick.offer.device["capacity"]
    if any(
        name not in capacity or each > parse_quantity(capacity[name]["value"]) for name, each in asked.items()
    ):
        return None
    amounts = {
        name: _rounded(asked.get(name), each) for name, each in capacity.items() if pick.offer.is_shared
    }
    return None if None in amounts.values() else amounts


def _is_large_enough(pick):
    consumed, capacity = consumed_by(pick), pick.offer.device["capacity"]
    return consumed is not None and all(consumed[n] <= parse_quantity(capacity[n]["value"]) for n in consumed)


def _rounded(amount, capacity):
    policy = capacity.get("requestPolicy", {})
    if amount is None:
        return parse_quantity(policy.get("default", capacity["value"]))
    if "validValues" in policy:
        return min(
            (each for each in map(parse_quantity, policy["validValues"]) if each >= amount), default=None
        )
    bounds = {key: parse_quantity(each) for key, each in policy.get("validRange", {}).items()}
    allowed = bounds.get("min", 0)
    while allowed < amount:
        allowed = allowed + bounds["step"] if "step" in bounds else amount
    return allowed if allowed <= bounds.get("max", math.inf) else None


def _keeps_constraints(claim, index, picks):
    for constraint in claim["spec"]["devices"]["constraints"]:
        scope, name = (
            constraint.get("requests"),
            constraint.get("matchAttribute") or constraint["distinctAttribute"],
        )
        covered = [p for p in picks if p.claim == index and (not scope or p.request.split("/")[0] in scope)]
        values = [each.offer.attribute(name) for each in covered]
        pairs = itertools.combinations(values, 2)
        if None in values or any((one == other) != ("matchAttribute" in constraint) for one, other in pairs):
            return False
    return True


def _pool_of(spec):
    return spec["driver"], spec["pool"]["name"]


def _newest(slices):
    latest = max((each["pool"]["generation"] for each in slices), default=0)
    return [each for each in slices if each["pool"]["generation"] == latest]


def _reaches(spec, node):
    terms = spec.get("nodeSelector", {}).get("nodeSelectorTerms", ())
    named = [
        spec.get("nodeName"),
        *(name for term in terms for name in term["matchExpressions"][0]["values"]),
    ]
    return spec.get("allNodes") or node in named


def _slice_reaches(spec, node):
    return any(_reaches(each, node) for each in (spec, *spec["devices"]))


def _amounts(entries, key):
    return Counter(
        {
            (each[key], name): parse_quantity(c["value"])
            for each in entries
            for name, c in each["counters"].items()
        }
    )


def _consumption(device):
    return _amounts(device.get("consumesCounters", ()), "counterSet")


def _counter_values(slices):
    return _amounts([each for spec in slices for each in spec.get("sharedCounters", ())], "name")


def _counters_are_valid(slices):
    names = [each["name"] for spec in slices for each in spec.get("sharedCounters", ())]
    consumed = {counter for spec in slices for device in spec["devices"] for counter in _consumption(device)}
    return len(names) == len(set(names)) and consumed <= _counter_values(slices).keys()
