"""Each format, all the way through a replay."""

import json
import subprocess

from hack import traces
from hack.berth import BERTH
from tests.replay.support import gpu_node, job, places, replayed, runs, write_input
from tests.replay.traces.support import SAMPLES

A100, V100 = "NVIDIA-A100-SXM4-80GB", "Tesla-V100-SXM2-32GB"


def nodes(*models):
    labels = dict.fromkeys(["topology.kubernetes.io/zone", "example.com/block", "example.com/rack"], "one")
    return [
        gpu_node(f"n{number}", labels=labels | {"nvidia.com/gpu.product": model})
        for number, model in enumerate(models)
    ]


def test_version_1(tmp_path):
    history = replayed(tmp_path, (SAMPLES / "version-1.csv").read_text(), nodes(V100, *[A100] * 4))
    assert places(history, "pretrain") == ["n1", "n2", "n3", "n4"]
    assert runs(history) == {
        "pretrain": [(0, 129_600)],
        "notebook": [(90.5, None)],
        "tune": [(129_600, 135_000)],
        "prepare": [(1500, 2700)],
    }


def test_sacct_from_standard_input_gets_the_gpu_type_that_it_asked_for(tmp_path):
    (cluster,) = write_input(tmp_path, None, nodes(V100, V100, A100))
    command = [BERTH, "replay", "-", cluster, "-o", "json"]
    done = subprocess.run(
        command, input=(SAMPLES / "sacct.txt").read_bytes(), capture_output=True, check=True
    )
    result = json.loads(done.stdout)
    assert places(result, "101") == ["n2", "n2"]
    assert (runs(result)["104#2"], job(result, "102_1")["team"]) == ([(900, 2700)], "speech")
    assert "standard input:3: this is a step of a job, and was passed over" in result["notes"]


def test_swf(tmp_path):
    node = gpu_node("n")
    node["status"]["allocatable"]["cpu"] = "16"
    history = replayed(tmp_path, (SAMPLES / "log.swf").read_text(), [node])
    assert runs(history) == {"1": [(0, 3600)], "2": [(3600, 3690.5)], "4": [(3600, 3600)]}


def test_a_generated_trace_has_its_load_and_every_job_finishes(tmp_path):
    jobs = traces.generate_jobs(200, nodes=4, load=0.8)
    assert jobs == traces.generate_jobs(200, nodes=4, load=0.8) != traces.generate_jobs(200, 4, 0.8, seed=2)
    asked = sum(each.pods * each.gpu * each.duration for each in jobs)
    assert 0.8 <= asked / (32 * jobs[-1].submit) < 0.85
    trace, _ = traces.write(tmp_path, jobs, nodes=4)
    history = runs(replayed(tmp_path, trace.read_text(), traces.generate_nodes(4), preset="gpu"))
    assert [end - start for *_, (start, end) in history.values()] == [each.duration for each in jobs]
