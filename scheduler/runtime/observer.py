"""Where the engine reports its timings."""


class Observer:
    """Ignores everything. The daemon's subclass exports metrics."""

    def extension_point(self, profile: str, point: str, status: str, seconds: float) -> None:
        pass

    def plugin(self, plugin: str, point: str, status: str, seconds: float) -> None:
        pass

    def plugin_error(self, plugin: str, point: str) -> None:
        pass
