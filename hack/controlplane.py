"""A real Kubernetes control plane on loopback. It starts no kubelet, so nodes are API objects."""

import contextlib
import http.client
import itertools
import json
import secrets
import shutil
import ssl
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from hack.certificates import Authority
from hack.process import Process, free_port, is_listening
from hack.tools import binary

# These wait for a controller or a kubelet that is not there.
_DISABLED_ADMISSION = "ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection"

# What later releases turn on by default, and 1.34 has as alpha.
LATER_GATES = (
    "ClearingNominatedNodeNameAfterBinding=true",
    "DRAConsumableCapacity=true",
    "DRADeviceBindingConditions=true",
    "DRADeviceTaints=true",
    "DRAExtendedResource=true",
    "DRAPartitionableDevices=true",
    "NominatedNodeNameForExpectation=true",
    "StorageCapacityScoring=true",
)
GATED_FLAGS = (f"--feature-gates={','.join(LATER_GATES)}", "--runtime-config=resource.k8s.io/v1alpha3=true")


def scheduler_config(fields: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """A KubeSchedulerConfiguration for either scheduler: no election, and a first profile named berth."""
    config: dict[str, Any] = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"leaderElect": False},
        **(fields or {}),
    }
    first, *rest = config.get("profiles") or [{}]
    return {**config, "profiles": [{"schedulerName": "berth", **first}, *rest]}


class ControlPlane:
    """etcd and kube-apiserver, running for the length of a `with` block.

    `flags` go to kube-apiserver after ours, so they win. `etcd_data` is a directory from `save_etcd`
    to start from.

    With `for_kubelet`, every default admission plugin is on, and kube-apiserver listens at the `kubernetes`
    Service's own address, so that pods reach it without kube-proxy. That address is fixed, so the caller
    needs a network namespace of its own.
    """

    def __init__(
        self,
        flags: Sequence[str] = (),
        *,
        version: str | None = None,
        etcd_data: Path | None = None,
        for_kubelet: bool = False,
    ) -> None:
        self.flags = list(flags)
        self.version = version
        self.host, self.port = ("127.64.0.1", 443) if for_kubelet else ("127.0.0.1", free_port())
        self.etcd_port = free_port()
        self.url = f"https://{self.host}:{self.port}"
        self.token = secrets.token_hex(16)
        self._etcd_data = etcd_data
        self._disabled_admission = "" if for_kubelet else _DISABLED_ADMISSION
        self._serial = itertools.count()
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        try:
            self.directory = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="berth-")))
            self.authority = Authority(self.directory / "pki")
            self._serving = self.authority.issue("kube-apiserver", hosts=(self.host, "localhost"))
            self._signing = self.authority.issue("service-accounts")
            self._tls = ssl.create_default_context(cafile=self.authority.certificate)
            (self.directory / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
            self.kubeconfig = self.kubeconfig_for_token(self.token)
            self._start_etcd()
            self.start_apiserver()
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Programs that are started inside this block end with it."""
        outer, self._cleanup = self._cleanup, contextlib.ExitStack()
        try:
            with self._cleanup:
                yield
        finally:
            self._cleanup = outer

    def request(
        self, method: str, path: str, body: object = None, *, accept: str = "application/json"
    ) -> tuple[int, bytes]:
        """One request as the administrator, on a connection of its own."""
        headers = {
            "Authorization": f"Bearer {self.token}",
            "Content-Type": "application/json",
            "Accept": accept,
        }
        return self._https(self.port, method, path, body, headers)

    def kubeconfig_for(self, user: Mapping[str, Any], **cluster: Any) -> Path:
        """A kubeconfig file with this `user` entry; keywords replace fields of the cluster entry."""
        cluster = {"server": self.url, "certificate-authority": str(self.authority.certificate), **cluster}
        return self._write(
            "kubeconfig",
            {
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": "local",
                "clusters": [{"name": "local", "cluster": cluster}],
                "users": [{"name": "local", "user": user}],
                "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local"}}],
            },
        )

    def kubeconfig_for_token(self, token: str) -> Path:
        return self.kubeconfig_for({"token": token})

    def kubeconfig_for_certificate(self, user: str, groups: Sequence[str] = ()) -> Path:
        pair = self.authority.issue(user, groups)
        return self.kubeconfig_for({"client-certificate": str(pair.certificate), "client-key": str(pair.key)})

    def kubeconfig_for_service_account(self, name: str, namespace: str = "default") -> Path:
        return self.kubeconfig_for_token(self.service_account_token(name, namespace))

    def service_account_token(self, name: str, namespace: str = "default") -> str:
        """A token for a ServiceAccount that exists."""
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        status, body = self.request("POST", path, {"spec": {"expirationSeconds": 86400}})
        if status != 201:
            raise RuntimeError(f"no token for ServiceAccount {namespace}/{name}: {body.decode()}")
        return str(json.loads(body)["status"]["token"])

    def start_apiserver(self) -> None:
        """Start kube-apiserver, always on the same port and etcd, and wait until it is ready."""
        self.apiserver = self._spawn(
            binary("kube-apiserver", self.version),
            f"--etcd-servers=http://127.0.0.1:{self.etcd_port}",
            f"--bind-address={self.host}",
            f"--advertise-address={self.host}",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.64.0.0/16",
            f"--tls-cert-file={self._serving.certificate}",
            f"--tls-private-key-file={self._serving.key}",
            f"--client-ca-file={self.authority.certificate}",
            f"--token-auth-file={self.directory / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={self._signing.certificate}",
            f"--service-account-signing-key-file={self._signing.key}",
            f"--disable-admission-plugins={self._disabled_admission}",
            "--allow-privileged=true",
            *self.flags,
        )
        # The system namespaces are made in the background, and /readyz does not wait for them.
        paths = ("/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-node-lease")
        self.apiserver.wait_until(lambda: all(self.request("GET", path)[0] == 200 for path in paths))

    def stop_apiserver(self) -> None:
        """Kill kube-apiserver, as a crash would."""
        self.apiserver.kill()

    def restart_apiserver(self) -> None:
        self.stop_apiserver()
        self.start_apiserver()

    def start_controller_manager(self, controllers: Sequence[str] = ("*",), *flags: str) -> Process:
        return self._spawn(
            binary("kube-controller-manager", self.version),
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(controllers)}",
            f"--service-account-private-key-file={self._signing.key}",
            "--leader-elect=false",
            "--secure-port=0",
            *flags,
        )

    def start_kube_scheduler(
        self, fields: Mapping[str, Any] | None = None, *flags: str, ready: bool = True
    ) -> Process:
        """Start kube-scheduler on `scheduler_config(fields)`, with the API server's feature gates.

        If `ready`, wait until it has synced.
        """
        config = scheduler_config(fields)
        connection = {**config.get("clientConnection", {}), "kubeconfig": str(self.kubeconfig)}
        path = self._write("scheduler", {**config, "clientConnection": connection})
        port = free_port()
        scheduler = self._spawn(
            binary("kube-scheduler", self.version),
            f"--config={path}",
            f"--bind-address={self.host}",
            f"--secure-port={port}",
            f"--tls-cert-file={self._serving.certificate}",
            f"--tls-private-key-file={self._serving.key}",
            *(flag for flag in self.flags if flag.startswith("--feature-gates=")),
            *flags,
        )
        if ready:
            scheduler.wait_until(lambda: self._https(port, "GET", "/readyz", None, {})[0] == 200)
        return scheduler

    def save_etcd(self, destination: Path) -> None:
        """Stop the servers, and keep their data for other control planes to start from."""
        self.stop_apiserver()
        self.etcd.stop()
        shutil.move(self.directory / "etcd", destination)

    def _start_etcd(self) -> None:
        if self._etcd_data:
            shutil.copytree(self._etcd_data, self.directory / "etcd")
        clients = f"http://127.0.0.1:{self.etcd_port}"
        peers = f"http://127.0.0.1:{free_port()}"
        self.etcd = self._spawn(
            binary("etcd"),
            f"--data-dir={self.directory / 'etcd'}",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            "--quota-backend-bytes=8000000000",
            "--unsafe-no-fsync",
        )
        self.etcd.wait_until(lambda: is_listening(self.etcd_port))

    def _https(
        self, port: int, method: str, path: str, body: object, headers: Mapping[str, str]
    ) -> tuple[int, bytes]:
        connection = http.client.HTTPSConnection(self.host, port, context=self._tls, timeout=120)
        with contextlib.closing(connection):
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, response.read()

    def _spawn(self, program: Path, *flags: str) -> Process:
        process = Process([program, *flags], self.directory / f"{program.name}-{next(self._serial)}.log")
        self._cleanup.callback(process.kill)
        return process

    def _write(self, stem: str, document: Mapping[str, Any]) -> Path:
        path = self.directory / f"{stem}-{next(self._serial)}.json"
        path.write_text(json.dumps(document, indent=2))
        return path
