"""How a fault in a field is named, and how the user's text is quoted in it."""

import difflib
import re
from collections.abc import Iterable, Mapping

FieldPath = tuple[str | int, ...]

_PLAIN_KEY = re.compile(r"[\w/-]{1,80}")


class FieldError(ValueError):
    """A fault at `path`, which counts from the value that was being checked."""

    def __init__(self, path: FieldPath, cause: str) -> None:
        super().__init__(f"{spell(path)}: {cause}" if path else cause)
        self.path = path
        self.cause = cause


def spell(path: FieldPath) -> str:
    """`profiles[0].plugins`."""
    steps = (
        f".{step}" if isinstance(step, str) and _PLAIN_KEY.fullmatch(step) else f"[{show(step)}]"
        for step in path
    )
    return "".join(steps).removeprefix(".")


def show(value: object) -> str:
    """A value as a message quotes it: short, on one line, with no terminal escapes."""
    if isinstance(value, Mapping):
        return "a mapping"
    if isinstance(value, list | tuple):
        return "a list"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def nearest(name: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    """The known name that `name` is most like, whatever the case."""
    folded = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(name[:100].lower(), folded, n=1, cutoff=likeness)
    return folded[matches[0]] if matches else None


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest valid one, or else all of them."""
    names = list(known)
    if match := nearest(name, names):
        return f"; did you mean {match!r}?"
    return f"; expected one of {', '.join(names)}" if names else ""
