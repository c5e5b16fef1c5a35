import os

from hack.berth import BERTH
from hack.process import Process


def test_sigterm_during_start_up_is_an_orderly_exit(tmp_path):
    os.mkfifo(kubeconfig := tmp_path / "kubeconfig")
    controller = Process([BERTH, "controller", f"--kubeconfig={kubeconfig}"], tmp_path / "log")
    writers = []
    try:
        # That fails until the controller reads the pipe, where it then stays.
        controller.wait_until(lambda: not writers.append(os.open(kubeconfig, os.O_WRONLY | os.O_NONBLOCK)))

        assert controller.stop() == 0
    finally:
        controller.kill()
        for each in writers:
            os.close(each)
