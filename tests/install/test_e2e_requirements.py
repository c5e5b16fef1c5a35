"""`make e2e` says what a machine lacks before it changes anything."""

import pytest

from hack import debian, e2e, namespaces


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


def test_programs_are_unpacked_again_after_the_checkout_has_moved(monkeypatch, tmp_path):
    monkeypatch.setattr(debian, "unpacked", lambda name: tmp_path / name)
    launcher = tmp_path / "buildah"
    assert not debian._is_current(launcher)
    debian._write_launcher(launcher)
    assert debian._is_current(launcher)

    monkeypatch.setattr(debian, "_HOME", tmp_path / "moved")

    assert not debian._is_current(launcher)
