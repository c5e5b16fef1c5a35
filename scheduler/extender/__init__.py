"""kube-scheduler's extender protocol: filter, prioritize, preempt and bind over HTTP."""

from scheduler.extender.client import Extender, ExtenderError
from scheduler.extender.wire import Filtered

__all__ = ["Extender", "ExtenderError", "Filtered"]
