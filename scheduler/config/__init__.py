"""KubeSchedulerConfiguration: parse, default, validate."""

from scheduler.config.load import ConfigError, load_config, parse_config
from scheduler.config.profile import POINTS, Catalog, PluginSpec, Profile
from scheduler.config.settings import (
    ClientConnection,
    Config,
    ExtenderConfig,
    LeaderElection,
    ManagedResource,
    TLSConfig,
)

__all__ = [
    "POINTS",
    "Catalog",
    "ClientConnection",
    "Config",
    "ConfigError",
    "ExtenderConfig",
    "LeaderElection",
    "ManagedResource",
    "PluginSpec",
    "Profile",
    "TLSConfig",
    "load_config",
    "parse_config",
]
