"""A plugin's answer, where it is anything but "go on"."""

import math
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache


def as_text(value: object) -> str:
    """Text that can be sent. A lone surrogate, as from `json.loads` of an annotation, has no UTF-8."""
    text = str(value)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


class Code(Enum):
    """The values are the `status` labels of kube-scheduler's metrics."""

    UNSCHEDULABLE = "Unschedulable"
    UNRESOLVABLE = "UnschedulableAndUnresolvable"
    ERROR = "Error"
    WAIT = "Wait"
    SKIP = "Skip"


@dataclass(frozen=True, slots=True)
class Status:
    """Make one with the class methods. Success has no Status: return None."""

    code: Code
    message: str = ""
    reason: str = "Unschedulable"
    """For the PodScheduled condition. Autoscalers add nodes only for `Unschedulable`."""
    timeout: float = 0.0

    def __post_init__(self) -> None:
        """Here a mistake is still the plugin's. Later it would end one of the daemon's own tasks."""
        object.__setattr__(self, "message", as_text(self.message))
        object.__setattr__(self, "reason", as_text(self.reason))
        if math.isnan(self.timeout):
            raise ValueError("the time to wait is not a number")

    @classmethod
    def unschedulable(cls, message: str, *, reason: str = "Unschedulable") -> "Status":
        """A refusal that evicting pods might cure."""
        return _rejection(True, str(message), str(reason))

    @classmethod
    def unresolvable(cls, message: str, *, reason: str = "Unschedulable") -> "Status":
        """A refusal that no eviction cures."""
        return _rejection(False, str(message), str(reason))

    @classmethod
    def error(cls, message: str) -> "Status":
        """The plugin cannot judge the pod now. The attempt fails, and is repeated after a backoff."""
        return cls(Code.ERROR, message, "SchedulerError")

    @classmethod
    def wait(cls, timeout: float) -> "Status":
        """From Permit: hold the pod until `Handle.allow`, and refuse it after this many seconds."""
        return cls(Code.WAIT, timeout=float(timeout))

    @staticmethod
    def skip() -> "Status":
        """From PreFilter or PreScore: leave out this plugin's Filter or Score. From Bind: not mine."""
        return _SKIP

    @property
    def is_rejection(self) -> bool:
        return self.code is Code.UNSCHEDULABLE or self.code is Code.UNRESOLVABLE


_SKIP = Status(Code.SKIP)


@lru_cache(maxsize=512)
def _rejection(resolvable: bool, message: str, reason: str) -> Status:
    """A per-node filter gives the same answer for thousands of nodes."""
    return Status(Code.UNSCHEDULABLE if resolvable else Code.UNRESOLVABLE, message, reason)
