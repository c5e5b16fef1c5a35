"""The taints that DeviceTaintRules add to devices."""

import itertools
import math
from collections.abc import Iterator

from msgspec.structs import replace

from scheduler.framework import Handle
from scheduler.framework.experimental import current_budget, shared_index
from scheduler.model.device_slices import DEVICE_CLASSES, Device, ResourceSlice
from scheduler.model.device_taint_rules import DEVICE_TAINT_RULE_VERSIONS, DeviceTaintRule
from scheduler.plugins.devices.limits import StepLimit
from scheduler.plugins.devices.selectors import Selector, SelectorCache


class TaintRules:
    """Every version that the server has is watched. One that has two shows each rule twice, to no effect."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._classes = handle.watch(DEVICE_CLASSES)
        self._stores = [handle.watch(version) for version in DEVICE_TAINT_RULE_VERSIONS]
        self._by_selector = [
            (rules, shared_index(handle, rules, "selector", lambda each: [each.selector]))
            for rules in self._stores
        ]
        self._selectors = SelectorCache()

    def of_class(self, name: str) -> list[DeviceTaintRule]:
        return [rule for rules in self._stores for rule in rules if rule.device_class == name]

    def applied_to(self, published: ResourceSlice) -> ResourceSlice:
        if not any(self._stores):
            return published
        return replace(published, devices=tuple(map(self._tainted, published.devices)))

    def _tainted(self, device: Device) -> Device:
        # The work is never cut short, so that a node's pools can be kept. The caller checks the budget.
        limit = StepLimit(current_budget(self._handle), math.inf)
        limit.charge(5)
        taints, unsupported = [], []
        for rule in self._naming(device):
            limit.charge(2)
            selected = self._selects(rule, device, limit)
            if selected is True:
                taints.append(rule.taint)
            elif selected and "runtime error" not in selected:  # For kube-scheduler, that selects nothing.
                unsupported.append(f"the selectors of DeviceTaintRule {rule.name}")
        if not taints and not unsupported:
            return device
        return replace(
            device,
            taints=tuple(dict.fromkeys((*device.taints, *taints))),
            unsupported=(*device.unsupported, *unsupported),
        )

    def _naming(self, device: Device) -> Iterator[DeviceTaintRule]:
        for rules, index in self._by_selector:
            for selector in itertools.product(*((part, None) for part in device.id)) if rules else ():
                yield from index[selector]

    def _selects(self, rule: DeviceTaintRule, device: Device, limit: StepLimit) -> bool | str:
        expressions = rule.expressions
        if rule.device_class is not None:
            if (device_class := self._classes.get(rule.device_class)) is None:
                return False
            expressions = (*device_class.selectors, *expressions)
        for expression in expressions:
            result = self._selectors.result(Selector.of(expression), device.properties, limit)
            if result is not True:
                return result
        return True
