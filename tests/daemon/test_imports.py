import subprocess
import sys


def test_structlog_comes_without_rich_which_can_still_be_imported():
    program = """
import sys
from scheduler.cli.imports import import_structlog_without_rich
import_structlog_without_rich()
assert "structlog" in sys.modules and "rich" not in sys.modules
import rich
"""
    subprocess.run([sys.executable, "-c", program], check=True)
