"""A release of Kubernetes. berth asks for it only where a score or a sum changed between releases."""

import re
from typing import NamedTuple

# Whatever follows the minor is a patch or a vendor's suffix: `v1.36.2-gke.1`, `v1.36.2+k3s1`, `1.36+`.
_VERSION = re.compile(r"v?1\.([0-9]{1,4})(?:[-+.][-+.\w]*)?", re.ASCII)


class KubernetesVersion(NamedTuple):
    major: int
    minor: int

    @classmethod
    def parse(cls, text: str) -> "KubernetesVersion":
        """Raises `ValueError`."""
        if not (match := _VERSION.fullmatch(text.strip())):
            raise ValueError(f"expected a Kubernetes version such as 1.36 or v1.36.2, got {text[:80]!r}")
        return cls(1, int(match[1]))

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"

    @property
    def caveat(self) -> str | None:
        """What to tell a user whose release is not one that berth knows."""
        nearest = min(max(self, _OLDEST), _NEWEST)
        if nearest == self:
            return None
        return f"berth knows Kubernetes {_OLDEST} to {_NEWEST}, and treats {self} as {nearest}."


_OLDEST = KubernetesVersion(1, 31)
_NEWEST = KubernetesVersion(1, 37)
DEFAULT_VERSION = KubernetesVersion(1, 34)
"""For when nothing tells the version."""
