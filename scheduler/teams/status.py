"""What each ElasticQuota's namespace uses, in `status.used` and in metrics."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric

from scheduler.framework import PODS, Handle, Write
from scheduler.framework.experimental import Event, cache_of
from scheduler.model.quota import ELASTIC_QUOTAS, ElasticQuota, format_amount
from scheduler.runtime.status_writer import StatusWriter
from scheduler.teams.quotas import Ledger


class UsageReport:
    def __init__(self, handle: Handle, ledger: Ledger) -> None:
        self._ledger = ledger
        self._keeper = StatusWriter(handle, self._refresh)
        self.run = self._keeper.run
        handle.need(ELASTIC_QUOTAS, "patch", subresource="status")
        cache_of(handle).subscribe(self._on_event)

    def metrics(self) -> Iterator[Metric]:
        # `namespace` is taken: Prometheus puts berth's own there.
        family = GaugeMetricFamily(
            "berth_elastic_quota",
            "An ElasticQuota's min, max and use: cpu in cores, memory in bytes.",
            labels=["quota_namespace", "quota", "resource", "type"],
        )
        for quota in self._ledger.store:
            for kind, amounts in (("min", quota.min), ("max", quota.max), ("used", self._used(quota))):
                for resource, amount in amounts.items():
                    value = min(amount, 2**63) / (1000 if resource == "cpu" else 1)
                    family.add_metric([quota.namespace, quota.name, resource, kind], value)
        yield family

    def _used(self, quota: ElasticQuota) -> dict[str, int]:
        used = self._ledger.used(quota.namespace)
        return {resource: used[resource] for resource in (*quota.min, *quota.max)}

    def _on_event(self, event: Event) -> None:
        if event.resource.kind == ELASTIC_QUOTAS.kind or (event.resource is PODS and self._ledger.store):
            namespace = (event.old or event.new).namespace
            if self._ledger.quotas(namespace):
                self._keeper.mark(namespace)
            else:
                self._keeper.forget(namespace)

    async def _refresh(self, namespace: str) -> None:
        for quota in list(self._ledger.quotas(namespace)):
            wanted = {name: format_amount(name, amount) for name, amount in self._used(quota).items()}
            if wanted != quota.used:
                body = {"status": {"used": dict.fromkeys(quota.used) | wanted}}
                await self._keeper.patch(Write("patch", ELASTIC_QUOTAS, body, quota.name, namespace))
