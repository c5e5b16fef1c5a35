"""`make e2e` says what a machine lacks before it changes anything."""

import pytest

from hack import e2e, namespaces


def test_it_needs_root(monkeypatch):
    monkeypatch.setattr("os.geteuid", lambda: 1000)

    assert e2e.unmet_requirement().startswith("root")


@pytest.mark.parametrize(
    ("program", "message"), [(None, "a Debian machine: apt-get is not"), ("/bin/found", "cgroup v1")]
)
def test_it_needs_debian_and_cgroup_v1(monkeypatch, tmp_path, program, message):
    monkeypatch.setattr("os.geteuid", lambda: 0)
    monkeypatch.setattr("shutil.which", lambda _: program)
    monkeypatch.setattr(namespaces, "CGROUPS", tmp_path)

    assert e2e.unmet_requirement().startswith(message)
