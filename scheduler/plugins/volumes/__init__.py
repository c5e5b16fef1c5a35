"""The volume plugins.

What they derive from the cache is built when the first pod with a volume is tried, and kept up to date
from then on. A cluster without such pods pays only for the watches.
"""

from scheduler.framework import Plugin
from scheduler.plugins.volumes.binding import VolumeBinding
from scheduler.plugins.volumes.limits import NodeVolumeLimits
from scheduler.plugins.volumes.restrictions import VolumeRestrictions
from scheduler.plugins.volumes.zone import VolumeZone

PLUGINS: tuple[tuple[type[Plugin], int], ...] = (
    (VolumeRestrictions, 0),
    (NodeVolumeLimits, 0),
    (VolumeBinding, 0),
    (VolumeZone, 0),
)
IDLE_POINTS: dict[str, tuple[str, ...]] = {"VolumeBinding": ("preScore",)}
