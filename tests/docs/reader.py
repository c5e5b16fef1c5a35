"""Follows a guide block by block.

A `yaml` block is a file, which its first line names. An `sh` block is run. A `text` block must be in the
output of the block before it, apart from spacing and times.
"""

import re
import shlex

from hack.deploy import ROOT
from tests.simulation.running import command

_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d")
_OFFLINE = re.compile(r"berth (simulate|replay (?!\S+\.jsonl)|teams -f )")


def follow(guide, folder, run):
    """`run` gives a block's output, or None if it leaves the block out. Returns the outputs by block."""
    outputs, output = {}, None
    for language, text in _BLOCK.findall((ROOT / "docs/guides" / guide).read_text()):
        if language == "yaml":
            (folder / re.match(r"# (\S+)\n", text)[1]).write_text(text)
        elif language == "sh":
            output = outputs[text] = run(text)
        else:
            assert language == "text"
            assert output is None or _plain(text) in _plain(output), output
    return outputs


def output_of(outputs, words):
    (output,) = (output for block, output in outputs.items() if words in block)
    return _plain(output)


def run_offline(block):
    """Runs, in this process, a block that needs no cluster and no recording."""
    commands = block.replace("\\\n", "").splitlines()
    if not all(map(_OFFLINE.match, commands)):
        return None
    return "".join(command(*shlex.split(line)[1:]).output for line in commands)


def _plain(text):
    return _TIME.sub("TIME", " ".join(text.split()))
