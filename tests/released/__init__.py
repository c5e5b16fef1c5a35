"""What users of the first release, commit 95b9cbd, may rely on.

`examples/` is a copy of that release's, and `recorded/` is what its code wrote. Never edit either to make a
test pass: a failure here means that somebody's plugin, config, script or dashboard would break.
"""

import json
from pathlib import Path

HERE = Path(__file__).parent
RECORDED = HERE / "recorded"


def recorded(name):
    return json.loads((RECORDED / f"{name}.json").read_text())
