"""From a folder or an entry point to a registry."""

import importlib
import queue
import re
import sys

import pytest

from scheduler.loading import LoadError, load_registry
from scheduler.runtime import faults
from scheduler.runtime.framework import SetupError
from tests.authoring.support import enabling, write
from tests.core.offline import OfflineCluster

IMPORTS = "from scheduler.framework import Plugin\n"


def plugin(name, before=""):
    return f"{IMPORTS}{before}\nclass {name}(Plugin):\n    def score(self, state, pod, node): return 1\n"


def load(directory, files):
    return load_registry(write(directory, files)).added


def test_a_file_named_like_another_module_is_loaded_and_hides_nothing(tmp_path):
    files = {
        "queue.py": plugin("InQueue", "import queue\nassert queue.Queue"),
        "numpy.py": plugin("InNumpy", "from . import queue\nassert queue.InQueue"),
        "colorsys.py": plugin("InColorsys", "import colorsys\nassert colorsys.rgb_to_hls"),
        "my-plugin.py": plugin("Dashed"),
    }
    assert set(load(tmp_path, files)) == {"InQueue", "InNumpy", "InColorsys", "Dashed"}
    assert sys.modules["queue"] is queue
    assert not list(tmp_path.rglob("*.pyc"))


def test_siblings_are_one_module_however_they_are_imported(tmp_path):
    files = {
        "a.py": plugin("A", "import ring, kit.deep\nfrom . import ring as same\nassert ring is same"),
        "b.py": plugin("B", "from a import A\nfrom .kit.deep import Deep\nfrom _hidden import Shared"),
        "ring.py": "import ring2\nVALUE = 1",
        "ring2.py": "import ring\nassert ring.__file__",
        "_hidden.py": plugin("Shared"),
        "kit/__init__.py": "",
        "kit/deep.py": plugin("Deep", "from .. import ring\nassert ring.VALUE"),
        "kit/never_imported.py": plugin("Found"),
    }
    assert set(load(tmp_path, files)) == {"A", "B", "Shared", "Deep", "Found"}


def test_a_second_folder_has_siblings_of_its_own(tmp_path):
    for number in (1, 2):
        files = {
            "helper.py": f"N = {number}",
            "p.py": plugin("P", f"import helper\nassert helper.N == {number}"),
        }
        assert set(load(tmp_path / str(number), files)) == {"P"}


def test_tests_and_plain_folders_are_not_loaded(tmp_path):
    names = (
        "test_a.py",
        "a_test.py",
        "conftest.py",
        ".a.py",
        "tests/__init__.py",
        "venv/lib.py",
        "notes.txt",
    )
    assert set(load(tmp_path, {"a.py": plugin("A"), **dict.fromkeys(names, "1 / 0")})) == {"A"}


def test_a_mounted_config_map_is_loaded_once(tmp_path):
    write(tmp_path / "..2026_01_01", {"a.py": plugin("A", "import b"), "b.py": plugin("B")})
    (tmp_path / "..data").symlink_to("..2026_01_01")
    for name in ("a.py", "b.py"):
        (tmp_path / name).symlink_to(f"..data/{name}")
    assert set(load_registry(tmp_path).added) == {"A", "B"}


CLASS = f"{IMPORTS}class P(Plugin):\n    def score(self, state, pod, node): return 1\n    "


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x = 1\ndef (", "p.py:2: SyntaxError"),
        ("x = 1\nimport absent_library", "p.py:2: ModuleNotFoundError: No module named 'absent_library'"),
        ("import json\njson.loads('\\n\\n\\n{')", "p.py:2: JSONDecodeError"),
        ("import sys\nsys.exit(0)", "p.py:2: SystemExit: 0"),
        ("x = 1\nraise KeyboardInterrupt", "p.py:2: KeyboardInterrupt"),
        ("import time\ntime.sleep(600)", "p.py:2: it was interrupted at its deadline"),
        ("import _broken", "_broken.py:3: ZeroDivisionError"),
        (CLASS + "args: 'Absent'", "p.py:2: cannot resolve the annotation of P.args: NameError"),
        (
            CLASS + "def fitler(self, state, pod, node): ...",
            "p.py:4: berth never calls P.fitler; did you mean filter?",
        ),
        (CLASS + "def preFilter(self, state, pod): ...", "did you mean pre_filter?"),
        (
            CLASS + "async def filter(self, state, pod, node): ...",
            "p.py:4: P.filter must be declared with `def`",
        ),
        (
            CLASS + "def pre_bind(self, state, pod, node): ...",
            "p.py:4: P.pre_bind must be declared with `async def`",
        ),
        (CLASS + "def filter(self, pod, node): ...", "p.py:4: P.filter must take (self, state, pod, node)"),
        (CLASS + "def __init__(self, args): ...", "p.py:4: P.__init__ must take no arguments"),
        (CLASS + "call_timeout = 0", "p.py:2: P.call_timeout must be a number of seconds"),
        (
            CLASS + "def __init__(self): raise SystemExit(3)",
            "p.py:4: plugin P of profile berth: SystemExit: 3",
        ),
        (CLASS + "def setup(self): {}['a']", "p.py:4: plugin P of profile berth: KeyError: 'a'"),
        (
            CLASS + "def setup(self):\n        while True: pass",
            "p.py:5: plugin P of profile berth: it was interrupted",
        ),
        (CLASS + "def hints(self): yield 1 / 0", "p.py:4: plugin P of profile berth: ZeroDivisionError"),
        (plugin("NodeAffinity"), "p.py:3: two plugins are named NodeAffinity"),
    ],
)
def test_a_broken_plugin_is_named_with_its_line(tmp_path, monkeypatch, source, expected):
    if "interrupted" in expected:
        monkeypatch.setattr(faults, "STARTUP_SECONDS", 0.5)
    write(tmp_path, {"p.py": source, "_broken.py": "x = 1\n\n1 / 0"})
    with pytest.raises((LoadError, SetupError), match=re.escape(expected)):
        OfflineCluster(enabling("P"), load_registry(tmp_path))


def test_a_helper_may_resemble_an_extension_point(tmp_path):
    source = f"""{IMPORTS}
class P(Plugin):
    def score(self, state, pod, node): return sum(self.score_node(each) for each in [node])
    def score_node(self, node): return 1
"""
    assert set(load(tmp_path, {"p.py": source})) == {"P"}


def test_two_plugins_of_one_name_are_both_located(tmp_path):
    with pytest.raises(LoadError, match=r"b\.py:3: two plugins are named P: this and .*a\.py:3"):
        load(tmp_path, {"a.py": plugin("P"), "b.py": plugin("P")})


def test_a_missing_folder_is_an_error(tmp_path):
    with pytest.raises(LoadError, match="absent: cannot read the plugin folder"):
        load_registry(tmp_path / "absent")


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(target, source):
        files = {
            "acme_policy.py": source,
            "acme-1.dist-info/METADATA": "Name: acme\nVersion: 1",
            "acme-1.dist-info/entry_points.txt": f"[berth.plugins]\nacme = {target}",
        }
        monkeypatch.syspath_prepend(write(tmp_path, files))
        importlib.invalidate_caches()

    yield install
    sys.modules.pop("acme_policy", None)


@pytest.mark.parametrize("target", ["acme_policy", "acme_policy:Acme"])
def test_an_entry_point_names_a_class_or_a_module(install, target):
    install(target, plugin("Acme"))
    assert not load_registry(None, entry_points=False).added
    assert "acme_policy" not in sys.modules
    assert set(load_registry(None).added) == {"Acme"}


@pytest.mark.parametrize(
    ("source", "expected"),
    [("x = 1\n1 / 0", r"acme_policy\.py:2: ZeroDivision"), ("Acme = 1", "expected a subclass")],
)
def test_a_broken_entry_point_is_named(install, source, expected):
    install("acme_policy:Acme", source)
    with pytest.raises(LoadError, match=f"entry point acme = acme_policy:Acme: .*{expected}"):
        load_registry(None)
