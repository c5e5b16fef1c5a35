"""The image's uid, like one that OpenShift assigns, has no entry in /etc/passwd."""

import pwd

from hack.berth import BERTH
from hack.process import Process


def test_it_runs_under_a_uid_that_has_no_name(cluster, supervise, tmp_path):
    uid = min(set(range(60000, 65000)) - {user.pw_uid for user in pwd.getpwall()})
    # Only root could really become that user.
    (tmp_path / "sitecustomize.py").write_text(f"import os\nos.getuid = os.geteuid = lambda: {uid}\n")
    command = [BERTH, "controller", f"--kubeconfig={cluster.kubeconfig}"]
    bare = ["env", "-i", f"PYTHONPATH={tmp_path}"]
    controller = supervise(Process([*bare, *command], tmp_path / "log"))

    controller.wait_until(lambda: "Initial authentication has finished" in controller.output())

    assert controller.stop() == 0
