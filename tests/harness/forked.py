"""`berth`, forked from a process that has imported it already. Imports are most of a short test's CPU."""

import multiprocessing
import os
import signal
import subprocess

from hack.berth import Berth
from hack.process import Process

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # berth would set it only after NumPy's import.
_FORK_SERVER = multiprocessing.get_context("forkserver")
_FORK_SERVER.set_forkserver_preload(
    [
        __name__,
        "scheduler.cli.app",
        "scheduler.controller.operator",
        "scheduler.daemon.daemon",
        "scheduler.loading",
        "uvloop",
    ]
)


class Forked:
    """For a `Process` whose command is `berth`."""

    def _start(self, command, env, cwd, group):
        args = [str(each) for each in command[1:]]
        return _Child(_FORK_SERVER.Process(target=_main, args=(args, env, cwd, group, self.log_path)))


class ForkedProcess(Forked, Process):
    pass


class ForkedBerth(Forked, Berth):
    pass


def _main(args, env, cwd, group, log_path):
    from scheduler.cli.app import main

    os.setpgid(0, group)
    os.chdir(cwd or ".")
    os.environ.clear()
    os.environ.update(env)
    with log_path.open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    main(args, "berth")


class _Child:
    """The part of `subprocess.Popen` that `Process` uses."""

    def __init__(self, process):
        process.start()
        self._process, self.pid = process, process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("berth", timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)
