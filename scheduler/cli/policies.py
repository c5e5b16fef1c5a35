"""The configs and presets that `--compare` sets side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, get_args

from scheduler.cli.options import PresetName

if TYPE_CHECKING:
    from scheduler.config import Config
    from scheduler.runtime.registry import Registry

_NO_PRESET = "none"
COMPARE_HELP = (
    f"Run this too, and compare: a config file, a preset, {_NO_PRESET} for no preset, or FILE,PRESET."
)


class Policy(NamedTuple):
    file: Path | None
    preset: str | None

    def __str__(self) -> str:
        parts = (str(self.file or ""), self.preset and f"preset {self.preset}")
        return ", ".join(filter(None, parts)) or "default"

    def load(self, registry: "Registry") -> "Config":
        from scheduler.config import load_config

        return load_config(self.file, registry.catalog(), preset=self.preset, offline=True)

    def changed_by(self, text: str) -> "Policy":
        """A value of `--compare` replaces only what it names. A file that exists goes before a preset."""
        file, _, preset = text.rpartition(",")
        if Path(text).exists() or preset not in (*get_args(PresetName), _NO_PRESET):
            return Policy(Path(text), self.preset)
        return Policy(Path(file) if file else self.file, None if preset == _NO_PRESET else preset)


def policies(config: Path | None, preset: str | None, compare: Sequence[str]) -> list[Policy]:
    first = Policy(config, preset)
    return [first, *map(first.changed_by, compare)]
