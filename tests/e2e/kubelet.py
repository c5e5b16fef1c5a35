"""One real node: containerd and a kubelet. Their fixed paths are private only inside hack.namespaces."""

import json
import resource
import subprocess
from pathlib import Path

from hack.images import PAUSE_IMAGE
from hack.process import Process
from hack.tools import binary

# The kubelet also takes its address from this name.
NODE = "127.0.0.1"
SOCKET = Path("/run/containerd/containerd.sock")


def start_containerd(directory, archives):
    networks = directory / "cni"
    networks.mkdir()
    # The node turns Ready once there is a network. No pod uses it, so no CNI program is run.
    loopback = {"cniVersion": "0.3.1", "name": "none", "plugins": [{"type": "loopback"}]}
    (networks / "loopback.conflist").write_text(json.dumps(loopback))
    config = directory / "containerd.toml"
    config.write_text(f"""
        version = 2
        [plugins."io.containerd.internal.v1.opt"]
        path = "{directory / "opt"}"
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{PAUSE_IMAGE}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        [plugins."io.containerd.grpc.v1.cri".cni]
        conf_dir = "{networks}"
    """)
    containerd = Process(["containerd", f"--config={config}"], directory / "containerd.log")
    containerd.wait_until(SOCKET.exists)
    for archive in archives:
        subprocess.run(["ctr", "--namespace=k8s.io", "images", "import", archive], check=True)
    return containerd


def start_kubelet(directory, kubeconfig):
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "address": NODE,
        "containerRuntimeEndpoint": f"unix://{SOCKET}",
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        # Without a cgroup for each pod, the kubelet's resize code can panic when a starting pod is deleted.
        "featureGates": {"InPlacePodVerticalScaling": False},
        # These keep the kubelet from changing the machine, or from depending on how it is set up.
        "oomScoreAdj": 0,
        "maxOpenFiles": resource.getrlimit(resource.RLIMIT_NOFILE)[1],
        "protectKernelDefaults": True,
        "makeIPTablesUtilChains": False,
        "volumePluginDir": str(directory / "volume-plugins"),
        "resolvConf": "",
        "failSwapOn": False,
        "failCgroupV1": False,
        # A full disk must not cost the images, which cannot be pulled again.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "100Mi"},
        # Nothing outside our network namespace can reach the kubelet.
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
    }
    path = directory / "kubelet.json"
    path.write_text(json.dumps(config))
    flags = [f"--config={path}", f"--kubeconfig={kubeconfig}", f"--hostname-override={NODE}"]
    return Process([binary("kubelet"), *flags], directory / "kubelet.log")
