"""Bad flags are named, before anything is contacted."""

import shutil

import pytest
import typer
from typer.testing import CliRunner

from hack.certificates import Authority
from scheduler.cli.controller import controller


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--lease=berth", "NAMESPACE/NAME"),
        ("--lease=a/b/c", "NAMESPACE/NAME"),
        ("--scheduler-name=Not Valid", "DNS name"),
        ("--listen=9443", "HOST:PORT"),
        ("--listen=127.0.0.1:70000", "HOST:PORT"),
        ("--metrics-listen=10269", "HOST:PORT"),
        ("--cert-dir=absent", "No such file"),
        ("--cert-dir=mismatched", "not a matching PEM pair"),
        ("--kubeconfig=other", "other"),
    ],
)
def test_bad_usage_exits_2(flag, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    authority = Authority(tmp_path / "mismatched")
    pair = authority.issue("webhook")
    shutil.copy(pair.certificate, "tls.crt")
    shutil.copy(pair.key, "tls.key")
    shutil.copy(authority.certificate, "mismatched/tls.crt")
    shutil.copy(pair.key, "mismatched/tls.key")
    app = typer.Typer(rich_markup_mode=None)
    app.command()(controller)

    result = CliRunner().invoke(app, ["--lease=a/b", "--cert-dir=.", "--kubeconfig=absent", flag])

    assert result.exit_code == 2
    assert flag.partition("=")[0] in result.output
    assert message in result.output


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--lease=a/b", "needs both"), ("--cert-dir=.", "needs both"), ("--no-gang-jobs", "nothing to do")],
)
def test_flags_that_make_no_sense_alone(flag, message):
    app = typer.Typer(rich_markup_mode=None)
    app.command()(controller)

    result = CliRunner().invoke(app, ["--kubeconfig=absent", flag])

    assert result.exit_code == 2
    assert message in result.output
