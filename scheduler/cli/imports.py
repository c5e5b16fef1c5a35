"""A quicker start for the commands that log in a format of their own."""

import importlib
import sys


def import_structlog_without_rich() -> None:
    """structlog imports rich wherever that is installed, for tracebacks in colour.

    It has no setting for it.
    """
    if "rich" in sys.modules:
        return
    sys.modules["rich"] = None  # type: ignore[assignment]  # Python's way to make an import fail.
    try:
        importlib.import_module("structlog")
    finally:
        del sys.modules["rich"]
