"""The one way in which an attempt ends early."""

from scheduler.framework.status import Status


class StatusError(Exception):
    """A plugin, an extender or the API server has stopped an attempt, by a rejection or by an error."""

    def __init__(self, plugin: str, status: Status) -> None:
        super().__init__(status.message)
        self.plugin = plugin
        self.status = status
