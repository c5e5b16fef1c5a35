"""What each ElasticQuota's namespace uses, in `status.used` and in metrics."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from scheduler.cache.events import Event
from scheduler.framework import PODS, Handle, Write
from scheduler.model.device_claims import RESOURCE_CLAIMS
from scheduler.model.quota import ELASTIC_QUOTAS, ElasticQuota, format_amount
from scheduler.runtime.status_writer import StatusWriter
from scheduler.teams.quotas import Quotas


class QuotaStatus(Collector):
    def __init__(self, handle: Handle, quotas: Quotas) -> None:
        self._quotas = quotas
        self._writer = StatusWriter(handle, self._refresh)
        self.run = self._writer.run
        handle.need(ELASTIC_QUOTAS, "patch", subresource="status")
        handle._cache.subscribe(self._on_event, to=[ELASTIC_QUOTAS, PODS, RESOURCE_CLAIMS])
        handle.metrics.register(self)

    def collect(self) -> Iterator[Metric]:
        # `namespace` is taken: Prometheus puts berth's own there.
        family = GaugeMetricFamily(
            "berth_elastic_quota",
            "An ElasticQuota's min, max and use: cpu in cores, memory in bytes.",
            labels=["quota_namespace", "quota", "resource", "type"],
        )
        for quota in self._quotas.store:
            for kind, amounts in (("min", quota.min), ("max", quota.max), ("used", self._used(quota))):
                for resource, amount in amounts.items():
                    value = min(amount, 2**63) / (1000 if resource == "cpu" else 1)
                    family.add_metric([quota.namespace, quota.name, resource, kind], value)
        yield family

    def _used(self, quota: ElasticQuota) -> dict[str, int]:
        used = self._quotas.used(quota.namespace)
        return {resource: used[resource] for resource in (*quota.min, *quota.max)}

    def _on_event(self, event: Event) -> None:
        if event.resource is ELASTIC_QUOTAS or self._quotas.store:
            namespace = (event.old or event.new).namespace
            if self._quotas.of(namespace):
                self._writer.mark(namespace)
            else:
                self._writer.forget(namespace)

    async def _refresh(self, namespace: str) -> None:
        for quota in list(self._quotas.of(namespace)):
            wanted = {name: format_amount(name, amount) for name, amount in self._used(quota).items()}
            if wanted != quota.used:
                body = {"status": {"used": dict.fromkeys(quota.used) | wanted}}
                await self._writer.patch(Write("patch", ELASTIC_QUOTAS, body, quota.name, namespace))
