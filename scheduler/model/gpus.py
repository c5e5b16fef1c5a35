"""Which resources and devices are GPUs."""

from functools import lru_cache

WHOLE = 1000
"""Parts of a card are counted in thousandths."""


@lru_cache(maxsize=256)
def is_gpu(resource: str) -> bool:
    domain, _, name = resource.partition("/")
    return name.endswith("gpu") or (domain, name) in (("gpu.intel.com", "i915"), ("gpu.intel.com", "xe"))


def is_of_gpus(driver_or_class: str) -> bool:
    """Such as `gpu.nvidia.com` or `gpu.amd.com`."""
    return "gpu" in driver_or_class
