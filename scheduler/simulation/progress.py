"""How long work tells the user how far it has come."""

from typing import Protocol


class Progress(Protocol):
    def __call__(self, done: int, total: int, doing: str = "") -> None:
        """`doing` describes a phase other than the main one."""


def unshown(done: int, total: int, doing: str = "") -> None:
    pass
