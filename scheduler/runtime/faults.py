"""What can go wrong in users' code, as ordinary exceptions that say where."""

import dis
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from scheduler.runtime.alarm import Overrun, call_within

R = TypeVar("R")

STARTUP_SECONDS = 30.0
"""For importing one file, or setting up one plugin."""


class PluginFault(Exception):
    """Replaces what would otherwise hang or end the process. Its message needs no prefix."""


class DeadlineExceeded(PluginFault):
    def __init__(self) -> None:
        super().__init__("it was interrupted at its deadline")


def contain(
    seconds: float,
    function: Callable[..., R],
    *args: object,
    passing: type[BaseException] | tuple[type[BaseException], ...] = Exception,
) -> R:
    """Call users' code. Whatever it raises that is not among `passing` becomes a `PluginFault`."""
    try:
        return call_within(seconds, function, *args)
    except passing:
        raise
    except Overrun as overrun:
        raise DeadlineExceeded from overrun
    except BaseException as error:
        if _is_ctrl_c(error):
            raise
        raise PluginFault(describe(error)) from error


def _is_ctrl_c(error: BaseException) -> bool:
    """As opposed to a `raise KeyboardInterrupt` statement."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if not isinstance(error, KeyboardInterrupt) or last is None:
        return False
    return last.tb_frame.f_code.co_code[last.tb_lasti] != dis.opmap["RAISE_VARARGS"]


def origin(error: BaseException) -> BaseException:
    """The exception whose traceback goes through the plugin."""
    return error.__cause__ if isinstance(error, PluginFault) and error.__cause__ else error


def describe(error: BaseException) -> str:
    if isinstance(error, PluginFault):
        return str(error)
    try:
        text = error.msg if isinstance(error, SyntaxError) else str(error)
    except Exception:
        text = ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def locate(error: BaseException, source: Path | None) -> str | None:
    """`file:line` of the last line on the way to the error that is in this file or folder, else of users'."""
    error = origin(error)
    frames = traceback.walk_tb(error.__traceback__)
    lines = [
        (frame.f_code.co_filename, line)
        for frame, line in frames
        if not str(frame.f_globals.get("__name__")).startswith(("scheduler.", "importlib"))
    ]
    if isinstance(error, SyntaxError) and error.filename:
        lines.append((error.filename, error.lineno or 1))
    lines = [(file, line) for file, line in lines if not file.startswith("<")]
    near = [(file, line) for file, line in lines if source and Path(file).is_relative_to(source)]
    return next((f"{file}:{line}" for file, line in near[-1:] or lines[:1]), None)
