"""Compares many generated decisions on volumes with kube-scheduler's; exits 1 if any differs."""

import argparse
import sys

from tests.parity.compare import save
from tests.volumes import differential

PER_WORLD = 100


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.volumes", description=__doc__)
    parser.add_argument("--decisions", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0, help=f"the first; each makes {PER_WORLD} decisions")
    options = parser.parse_args()

    made = differing = 0
    for recording in differential.recordings(options.seed, options.decisions, PER_WORLD):
        made += sum("pod" in step for step in recording["steps"])
        if found := list(differential.disagreements(recording)):
            differing += len({each.pod for each in found})
            print(*found, f"saved {save(recording, '.run/parity/volumes')}", sep="\n")
        print(f"seed {recording['seed']} done: {differing} of {made} differ so far", flush=True)
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
