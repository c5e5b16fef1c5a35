"""The programs that tests, the demo and benchmarks run, installed from conda-forge on first use."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

TOOLS = Path(__file__).resolve().parent.parent / ".tools"
KUBERNETES_VERSIONS = ("1.31.4", "1.32.3", "1.33.4", "1.34.3")

# Program -> (package, version). None stands for the Kubernetes version in use.
_PACKAGES: dict[str, tuple[str, str | None]] = {
    "kube-apiserver": ("kubernetes-server", None),
    "kube-controller-manager": ("kubernetes-server", None),
    "kube-scheduler": ("kubernetes-server", None),
    "kubelet": ("kubernetes-server", None),
    "kubectl": ("kubernetes-client", None),
    "etcd": ("etcd", "3.4.16"),
    "helm": ("kubernetes-helm", "4.2.0"),
    "prometheus": ("prometheus", "2.34.0"),
}


def kubernetes_version() -> str:
    """The version that is used where none is asked for."""
    return os.environ.get("BERTH_KUBERNETES_VERSION") or KUBERNETES_VERSIONS[-1]


def binary(name: str, version: str | None = None) -> Path:
    """The path of a program, installed if need be.

    A program in $KUBEBUILDER_ASSETS is preferred unless a version is asked for, here or by
    $BERTH_KUBERNETES_VERSION: nothing says which version that directory holds.
    """
    if name not in _PACKAGES:
        raise ValueError(f"unknown program {name!r}; known are {', '.join(_PACKAGES)}")
    package, pinned = _PACKAGES[name]
    if pinned is None:
        version = version or os.environ.get("BERTH_KUBERNETES_VERSION")
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    if assets and not version and (Path(assets) / name).is_file():
        return Path(assets) / name
    return _install(package, version or pinned or kubernetes_version()) / "bin" / name


def _install(package: str, version: str) -> Path:
    prefix = TOOLS / f"{package}-{version}"
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    TOOLS.mkdir(exist_ok=True)
    with FileLock(TOOLS / f"{prefix.name}.lock"):
        if not complete.exists():
            print(f"installing {package} {version} in {prefix}", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            # In a process of its own: the caller may be running an event loop, and the
            # installer's threads should not outlive the download.
            subprocess.run([sys.executable, __file__, f"{package}=={version}", prefix], check=True)
            complete.touch()
    return prefix


async def _download(spec: str, prefix: str) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    if sys.argv[1:]:
        asyncio.run(_download(*sys.argv[1:]))
        os._exit(0)  # The installer's native threads can crash an interpreter that is shutting down.
    else:
        for program in ("kube-apiserver", "etcd", "kubectl", "helm"):
            binary(program)
