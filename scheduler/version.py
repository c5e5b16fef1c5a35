"""berth's version, whose one source is the installed package."""

from importlib import metadata


def version() -> str:
    return metadata.version("berth-scheduler")
