"""Renders deploy/berth.yaml from the chart's default values."""

import subprocess
from pathlib import Path

from hack.tools import binary

ROOT = Path(__file__).resolve().parent.parent
CHART = ROOT / "charts" / "berth"
MANIFESTS = ROOT / "deploy" / "berth.yaml"


def render() -> str:
    # Without Helm to order them, hooks would be applied as ordinary objects.
    command = [str(binary("helm")), "template", "berth", str(CHART), "--namespace=berth", "--no-hooks"]
    rendered = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return "# Rendered from charts/berth by `make deploy`. Do not edit.\n" + rendered.replace("\n\n", "\n")


if __name__ == "__main__":
    MANIFESTS.write_text(render())
