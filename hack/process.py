"""Child processes that log to a file and never outlive this one."""

import functools
import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

_ports = random.SystemRandom()
_ports_given: set[int] = set()


def free_port() -> int:
    """A free loopback port, below the range from which the kernel serves outgoing connections."""
    # A port looks free until its server has started, so pytest's workers each draw from their own.
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    while True:
        port = _ports.randrange(12000 + worker, 32000, workers)
        if port in _ports_given:
            continue
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        _ports_given.add(port)
        return port


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@functools.cache
def _watchdog() -> "subprocess.Popen[bytes]":
    """The leader of our children's process group; it kills that group when our end of its pipe closes.

    The kernel closes the pipe however we die, SIGKILL included.
    """
    script = "trap '' HUP; read _; kill -s KILL 0"
    return subprocess.Popen(["/bin/sh", "-c", script], stdin=subprocess.PIPE, process_group=0)


class Process:
    """A running program, with stdout and stderr appended to `log_path`."""

    def __init__(
        self,
        command: Sequence[str | Path],
        log_path: Path,
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> None:
        self.name = Path(command[0]).name
        self.log_path = log_path
        log_path.touch()
        self._popen = self._start(command, {**os.environ, **(env or {})}, cwd, _watchdog().pid)
        self.pid = self._popen.pid

    def _start(
        self, command: Sequence[str | Path], env: Mapping[str, str], cwd: Path | None, group: int
    ) -> "subprocess.Popen[bytes]":
        with self.log_path.open("ab") as log:
            return subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=env,
                cwd=cwd,
                process_group=group,
            )

    @property
    def returncode(self) -> int | None:
        return self._popen.poll()

    def output(self) -> str:
        return self.log_path.read_text(errors="replace")

    def tail(self, lines: int = 30) -> str:
        return "\n".join(self.output().splitlines()[-lines:])

    def signal(self, number: int) -> None:
        self._popen.send_signal(number)

    def wait(self, timeout: float = 60) -> int:
        return self._popen.wait(timeout)

    def stop(self, timeout: float = 60) -> int:
        """Send SIGTERM and return the exit status."""
        self.signal(signal.SIGTERM)
        return self.wait(timeout)

    def kill(self) -> None:
        self._popen.kill()
        self._popen.wait()

    def check_running(self) -> None:
        if self.returncode is not None:
            raise RuntimeError(f"{self.name} exited with status {self.returncode}:\n{self.tail()}")

    def wait_until(self, ready: Callable[[], object], timeout: float = 180) -> None:
        """Poll `ready`, for which OSError means "not yet"; give up at once if the program exits."""
        deadline = time.monotonic() + timeout
        while True:
            self.check_running()
            try:
                if ready():
                    return
            except OSError:
                pass
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self.name} was not ready after {timeout:g} s:\n{self.tail()}")
            time.sleep(0.1)
