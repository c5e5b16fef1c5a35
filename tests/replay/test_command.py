"""`berth replay` as a process."""

import json
import subprocess

from hack.berth import BERTH
from hack.controlplane import scheduler_config
from tests.replay.support import gpu_node, runs, write_input

TRACE = "name,submit,duration,gpu,cpu\n a,0,100,1,1\n b,1,100,1,1\n whole,2,10,8,1"
COUNTING = """
from scheduler.framework import Plugin, Status

reserved = []

class Counting(Plugin):
    def reserve(self, state, pod, node):
        print("noise")
        reserved.append(pod.name)
        return Status.unschedulable("shared state") if len(reserved) > 3 else None
"""


def berth(*args):
    return subprocess.run([BERTH, "replay", *args], capture_output=True, text=True, check=False)


def test_configs_and_presets_are_compared_each_in_a_process_of_its_own(tmp_path):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins" / "counting.py").write_text(COUNTING)
    profile = {"plugins": {"reserve": {"enabled": [{"name": "Counting"}]}}}
    config = tmp_path / "config.json"
    config.write_text(json.dumps(scheduler_config({"profiles": [profile]})))
    files = write_input(tmp_path, TRACE, [gpu_node("a"), gpu_node("b")])
    flags = ["--config", config, "--plugin-dir", tmp_path / "plugins", "-o", "json"]
    done = berth(*files, *flags, "--compare", "gpu", "--compare", f"{config},none")
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert [each["name"] for each in result["compared"]] == [f"{config}, preset gpu", str(config)]
    assert [runs(each)["whole"] for each in (result, *result["compared"])] == [
        [(100, 110)],
        [(2, 12)],
        [(100, 110)],
    ]
    assert list(result) == ["summary", "notes", "jobs", "compared"]
    first = result["jobs"][0]
    assert (first["submit"], first["estimate"], first["runs"][0]["pods"][0]["node"] in "ab") == (
        0,
        None,
        True,
    )


def test_a_bad_row_is_named_by_line_and_column(tmp_path):
    done = berth(*write_input(tmp_path, TRACE.replace("b,1,100", "b,1,long"), [gpu_node("a")]))
    assert (done.returncode, done.stdout) == (2, "")
    assert "trace.csv:3:3:" in done.stderr
