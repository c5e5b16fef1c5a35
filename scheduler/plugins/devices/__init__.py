"""Dynamic resource allocation."""

from scheduler.framework import Plugin
from scheduler.plugins.devices.dynamic_resources import DynamicResources

PLUGINS: tuple[tuple[type[Plugin], int], ...] = ((DynamicResources, 2),)
