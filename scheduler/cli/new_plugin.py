"""`berth new-plugin`: a working plugin, its test and its config, to start from."""

import keyword
import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from scheduler.cli.options import FAILURE, fail, printable

_PLUGIN = '''\
"""Keeps a pod on the rack that its label names, and prefers nodes with few pods."""

from scheduler.framework import CycleState, Node, Plugin, Pod, Status


class {name}(Plugin):
    def filter(self, state: CycleState, pod: Pod, node: Node) -> Status | None:
        rack = pod.labels.get("rack")
        if rack is not None and node.labels.get("rack") != rack:
            return Status.unresolvable("node(s) were on another rack")
        return None

    def score(self, state: CycleState, pod: Pod, node: Node) -> int:
        return max(0, 100 - 10 * len(self.handle.pods_on(node)))
'''

_TEST = """\
from {module} import {name}

from scheduler.testing import Cluster, node, pod


def test_a_pod_goes_to_its_rack():
    cluster = Cluster({name}, node("a", labels={{"rack": "1"}}), node("b", labels={{"rack": "2"}}))
    outcome = cluster.schedule(pod("web", labels={{"rack": "2"}}))
    assert outcome.node == "b", outcome
    assert outcome.rejections == {{"a": ["node(s) were on another rack"]}}


def test_the_node_with_fewer_pods_scores_higher():
    cluster = Cluster({name}, node("a"), node("b"), pod("db", node="a"))
    assert cluster.schedule(pod("web")).scores["{name}"] == {{"a": 90, "b": 100}}
"""

_CONFIG = """\
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins:
      multiPoint:
        enabled:
          - name: "{name}"
"""


def new_plugin(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Such as SameRack or same-rack.")],
    directory: Annotated[Path, typer.Option("--dir", metavar="DIR", help="Where to write.")] = Path(),
) -> None:
    """Write a working plugin, its test, and a config that enables it."""
    name, module = _names(name)
    files = {
        directory / f"{module}.py": _PLUGIN,
        directory / f"test_{module}.py": _TEST,
        directory / f"{module}.yaml": _CONFIG,
    }
    for path in files:
        if path.exists() or path.is_symlink():
            fail(f"{path} exists already")
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for path, template in files.items():
            path.write_text(template.format(name=name, module=module), encoding="utf-8")
            typer.echo(printable(f"wrote {path}"))
    except OSError as error:
        fail(f"cannot write {error.filename}: {error.strerror}", FAILURE)
    _, test, config, folder = (shlex.quote(str(path)) for path in (*files, directory))
    typer.echo(printable(f"\nTest it:  pytest --import-mode=prepend {test}"))
    typer.echo(printable(f"Try it:   berth simulate --plugin-dir {folder} --config {config} MANIFESTS"))


def _names(given: str) -> tuple[str, str]:
    """Of the class and of its module."""
    from importlib.util import find_spec

    from scheduler import framework, testing
    from scheduler.loading import registry_with

    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,99}", given):
        fail(f"{given!r} cannot name a plugin: use letters, digits, - and _, and start with a letter")
    name = "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", given))
    if keyword.iskeyword(name) or name in {*registry_with().built_in, *framework.__all__, *testing.__all__}:
        fail(f"the name {name} is taken by berth or by Python")
    module = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
    if module.startswith("test_") or module.endswith("_test") or module in ("conftest", "tests"):
        module = f"plugin_{module}_policy"  # berth loads no file that is named like a test.
    elif keyword.iskeyword(module) or find_spec(module):
        module = f"{module}_plugin"  # The test must be able to import it.
    return name, module
