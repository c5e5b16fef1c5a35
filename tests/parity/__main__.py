"""Compares many generated decisions with kube-scheduler's; exits 1 if any differs."""

import argparse
import json
import sys
import time
from collections import Counter
from pathlib import Path

from tests.parity import oracle
from tests.parity.compare import disagreements, save

PER_WORLD = 250


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.parity", description=__doc__)
    parser.add_argument("--decisions", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0, help=f"the first; each makes {PER_WORLD} decisions")
    parser.add_argument("--keep", action="store_true", help="also save recordings on which both agree")
    parser.add_argument("--replay", type=Path, nargs="+", metavar="FILE", help="saved recordings; no cluster")
    options = parser.parse_args()

    started, outcomes, differing = time.monotonic(), Counter(), 0
    saved = (json.loads(path.read_text()) for path in options.replay or ())
    for recording in (
        saved if options.replay else oracle.recordings(options.seed, options.decisions, PER_WORLD)
    ):
        outcomes.update(
            "scored" if step["scores"] else "with one feasible node" if step["node"] else "refused"
            for step in recording["steps"]
            if "pod" in step
        )
        found = disagreements(recording)
        differing += len({each.pod for each in found})
        for each in found:
            print(each)
        if (found or options.keep) and not options.replay:
            print(f"saved {save(recording, '.run/parity')}")
        print(f"seed {recording['seed']} done: {differing} of {outcomes.total()} differ so far", flush=True)
    kinds = ", ".join(f"{count} {kind}" for kind, count in outcomes.most_common())
    print(f"{outcomes.total()} decisions ({kinds}) in {time.monotonic() - started:.0f} s: {differing} differ")
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
