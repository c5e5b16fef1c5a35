"""DeviceTaintRules, in each version that Kubernetes has served."""

import msgspec

from scheduler.model.device_slices import WireSelector, expressions
from scheduler.model.resource import Json, Object, Resource
from scheduler.model.taints import Taint
from scheduler.model.wire import Metadata, Wire


class DeviceTaintRule(Object, kw_only=True):
    selector: tuple[str | None, ...] | None
    """The parts of a `DeviceId`, each None for any. A rule with no selector taints nothing."""
    taint: Taint
    device_class: str | None = None
    expressions: tuple[str, ...] = ()
    """Only Kubernetes 1.34 and earlier can select by class or by CEL."""


class _RuleSelector(Wire):
    driver: str | None = None
    pool: str | None = None
    device: str | None = None
    device_class_name: str | None = None
    selectors: list[WireSelector] | None = None


class _RuleSpec(Wire):
    taint: Taint
    device_selector: _RuleSelector | None = None


class _Rule(Wire):
    metadata: Metadata
    spec: _RuleSpec


def _rule(json: Json) -> DeviceTaintRule:
    wire = msgspec.json.decode(json, type=_Rule)
    if (parts := wire.spec.device_selector) is None:
        return DeviceTaintRule(**wire.metadata.identity(), selector=None, taint=wire.spec.taint)
    return DeviceTaintRule(
        **wire.metadata.identity(),
        selector=(parts.driver, parts.pool, parts.device),
        taint=wire.spec.taint,
        device_class=parts.device_class_name,
        expressions=expressions(parts.selectors),
    )


DEVICE_TAINT_RULE_VERSIONS = tuple(
    Resource(f"resource.k8s.io/{version}", "DeviceTaintRule", "devicetaintrules", _rule)
    for version in ("v1alpha3", "v1beta2", "v1")
)
