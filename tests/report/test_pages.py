"""What can be told of `--report` without a browser."""

import base64
import hashlib
import json
import re
import subprocess
import sys
import textwrap
import zlib
from unittest import mock

import pytest

from scheduler.replay.summary import summarize
from scheduler.report.replay_page import replay_page
from tests.harness.objects import node, pod
from tests.replay.support import gpu_node, write_input
from tests.report.histories import MARKUP, history, job, named, run
from tests.simulation.running import command, full_node, save

ESCAPED = "&lt;/script&gt;&lt;img src=x onerror=&#34;alert(1)&#34;&gt;{{7*7}}[bold]&amp;amp;&lt;b&gt;x"


def page_of(*histories, labels=("old", "new")):
    return replay_page(labels[: len(histories)], list(map(summarize, histories)), histories).decode()


def body_of(page):
    return page[page.index("<body") : page.index('<script id="data"')]


def words_of(page):
    return " ".join(re.sub("<[^>]*>", " ", body_of(page)).split())


def data_of(page):
    return json.loads(zlib.decompress(base64.b64decode(re.search('<script id="data"[^>]*>([^<]*)', page)[1])))


@pytest.fixture
def replay_input(tmp_path):
    trace = "name,submit,duration,gpu,team\n a,0,1h,8,red\n b,0,1h,8,blue"
    with mock.patch("gc.freeze"):
        yield write_input(tmp_path, trace, [gpu_node("n")])


def test_a_replay_writes_its_page_beside_its_json_and_always_the_same(replay_input, tmp_path):
    for name in ("one.html", "two.html"):
        done = command("replay", *replay_input, "-o", "json", "--report", tmp_path / name)
    page = (tmp_path / "one.html").read_text()
    assert page == (tmp_path / "two.html").read_text()
    assert json.loads(done.stdout)["summary"]["wait"]["mean"] == 1800
    assert "2 jobs on 1 node" in words_of(page) and "mean wait 30 min" in words_of(page)
    assert data_of(page)["configs"][0]["runs"]["start"] == [0, 3600]


def test_the_page_may_run_its_own_scripts_and_fetch_nothing():
    page = page_of(named("n"))
    policy = re.search('Content-Security-Policy" content="([^"]*)', page)[1]
    scripts = re.findall("<script>(.*?)</script>", page, re.DOTALL)
    hashes = [base64.b64encode(hashlib.sha256(each.encode()).digest()).decode() for each in scripts]
    assert policy.startswith("default-src 'none';")
    assert policy.partition("script-src")[2].split() == [f"'sha256-{each}'" for each in hashes]


@pytest.mark.parametrize("configs", [1, 2])
def test_names_stay_text(configs):
    name = MARKUP + "\ud800"
    page = page_of(*[named(name)] * configs, labels=(name, name))
    assert "<img" not in body_of(page) and ESCAPED in body_of(page)
    assert data_of(page)["nodes"] == [name]


def test_a_comparison_marks_the_best_and_says_what_never_started_under_which_config():
    old = history(job("a", 0, run(600, 900)), job("share", 0, gpus=1, reason="full"))
    new = history(job("a", 0, run(300, 600), estimate=0), job("share", 0, run(300, 600, 0.5)))
    page = page_of(old, new)
    assert '<td class="best">5 min <small>-50%</small>' in page
    assert "Never started, with old 1 full default/share" in words_of(page)
    assert "median error - 5 min" in words_of(page)
    assert data_of(page)["waits"]["mean"] == [[None, 600], [300, 300]]


def test_the_map_of_a_simulation_has_each_nodes_pods_and_victims(tmp_path):
    zoned = node("zoned", cpu=1, labels={"topology.kubernetes.io/zone": MARKUP})
    more = save(tmp_path / "more.yaml", zoned, pod("huge", requests={"cpu": 64}))
    done = command("simulate", full_node(tmp_path), more, "--report", tmp_path / "map.html")
    page = (tmp_path / "map.html").read_text()
    assert done.stdout.startswith("Placed 1 of 2 pods")
    assert [(each["name"], each["pods"]) for each in data_of(page)[0]] == [
        ("n", [["default/low", "evicted for default/urgent", []], ["default/urgent", "placed", [2000, 0]]]),
        ("zoned", []),
    ]
    assert "n 1 pod, 1 placed, 1 evicted" in words_of(page) and "default/huge" in words_of(page)
    assert "--before:0.0%;--after:100%" in page and ESCAPED in page


def test_the_page_of_two_simulations_lists_the_pods_that_differ(tmp_path):
    busy = pod("busy", requests={"cpu": 8, "nvidia.com/gpu": 4}, nodeName="used")
    new = pod("new", requests={"cpu": 1, "nvidia.com/gpu": 1})
    manifests = save(tmp_path / "cluster.yaml", gpu_node("used"), gpu_node("empty"), busy, new)
    command("simulate", manifests, "--compare", "gpu", "--report", tmp_path / "map.html")
    assert "pod default preset gpu default/new empty used" in words_of((tmp_path / "map.html").read_text())


@pytest.mark.parametrize("name", ["simulate", "replay"])
@pytest.mark.parametrize(
    ("target", "status", "cause"),
    [("no/report.html", 1, "No such file"), (".", 1, "Is a directory"), ("nodes.yaml", 2, "not an .html")],
)
def test_a_bad_place_for_the_page_is_refused_before_any_work(tmp_path, name, target, status, cause):
    nodes = save(tmp_path / "nodes.yaml", node("n"))
    before = nodes.read_text()
    done = command(name, "--report", tmp_path / target, tmp_path / "absent.yaml", status=status)
    assert cause in done.stderr
    assert (list(tmp_path.iterdir()), nodes.read_text()) == ([nodes], before)


def test_the_daemon_imports_nothing_that_only_reports_need():
    program = """
        import importlib, pkgutil, sys, scheduler.cli.app, scheduler.daemon, scheduler.loading
        for each in pkgutil.iter_modules(scheduler.daemon.__path__, "scheduler.daemon."):
            importlib.import_module(each.name)
        scheduler.loading.load_registry(None)
        print(*sys.modules)
    """
    modules = subprocess.check_output([sys.executable, "-c", textwrap.dedent(program)], text=True).split()
    assert "scheduler.core" in modules
    assert not {"jinja2", "plotly", "scheduler.report", "scheduler.replay"} & set(modules)
