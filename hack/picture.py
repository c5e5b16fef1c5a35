"""Makes docs/replay.png: the report of a generated trace, with its sections set in two columns."""

import subprocess
import tempfile
from pathlib import Path

from hack import traces
from hack.berth import BERTH
from hack.browser import browser

PICTURE = Path(__file__).parents[1] / "docs" / "replay.png"
_JOBS, _NODES, _LOAD = 5000, 16, 0.85
_SCREEN = 1600, 900
_TWO_COLUMNS = """
    document.head.append(element("style", `
        body { max-width: none; padding: 20px; columns: 2; }
        section { break-inside: avoid; }
        section:nth-of-type(2) { break-before: column; margin-top: 0; }
        section:nth-of-type(n + 4) { display: none; }
    `))
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as name, browser() as page:
        folder = Path(name)
        files = traces.write(folder, traces.generate_jobs(_JOBS, _NODES, _LOAD), _NODES)
        report = folder / "report.html"
        subprocess.run([BERTH, "replay", *files, "--preset", "gpu", "--report", report], check=True)
        page.open(report)
        page.evaluate(_TWO_COLUMNS)
        page.resize(*_SCREEN)
        PICTURE.write_bytes(page.screenshot())


if __name__ == "__main__":
    main()
