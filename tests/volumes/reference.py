"""The control plane on which kube-scheduler's decisions about volumes and devices are recorded."""

import contextlib

from hack.tools import binary
from tests.harness.cluster import SharedControlPlane
from tests.parity import oracle


def reference(at_hand=None, flags=()):
    """A context manager for one of the version that berth follows. That saves a boot if `at_hand` is one."""
    if at_hand and all(
        binary(name) == binary(name, oracle.VERSION) for name in ("kube-apiserver", "kube-scheduler")
    ):
        return contextlib.nullcontext(at_hand)
    return contextlib.closing(SharedControlPlane(flags, version=oracle.VERSION))
