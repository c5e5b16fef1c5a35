"""A control plane as one test sees it, and the sharing of one control plane among many tests."""

import contextlib
import functools
import json

from hack.controlplane import ControlPlane
from hack.etcd import Etcd
from tests.harness.api import Api
from tests.harness.waiting import eventually

# The API server's own bookkeeping, which it goes on writing.
_KEPT = (
    "/registry/leases/kube-system/apiserver-",
    "/registry/configmaps/kube-system/extension-apiserver-authentication",
    "/registry/configmaps/kube-system/kube-apiserver-",
    "/registry/ranges/",
    "/registry/servicecidrs/",
    "/registry/services/specs/default/kubernetes",
    "/registry/ipaddresses/127.64.0.1",
    "/registry/apiregistration.k8s.io/",
)
# Admission and flow control go on acting for a while after these are deleted, and nothing says how long.
_LINGERING = (
    "/registry/mutating",
    "/registry/validating",
    "/registry/flowschemas/",
    "/registry/prioritylevelconfigurations/",
)
_DEFINITIONS = "/registry/apiextensions.k8s.io/customresourcedefinitions/"


class Cluster(Api):
    """The administrator's `Api`; `control_plane` has the servers and other users' kubeconfigs."""

    def __init__(self, control_plane):
        super().__init__(control_plane.kubeconfig)
        self.control_plane = control_plane


class SharedControlPlane:
    """Lends one control plane to test after test, as it was when it booted.

    It is wiped in etcd, underneath the API server, where no kind is missed and no finalizer is in the way.
    If that cannot be trusted, it is replaced.
    """

    def __init__(self, *args, **kwargs):
        self._boot = functools.partial(ControlPlane, *args, **kwargs)
        self._running = contextlib.ExitStack()
        self._plane = None

    def close(self):
        self._plane = None
        self._running.close()

    @contextlib.contextmanager
    def lend(self):
        if self._plane is None:
            self._plane = self._running.enter_context(self._boot())
            self._etcd = self._running.enter_context(contextlib.closing(Etcd(self._plane.etcd_port)))
            self._pristine = self._read()
        apiserver = self._plane.apiserver
        reusable = False
        try:
            with self._plane.scope():
                yield self._plane
            reusable = apiserver.returncode is None and self._wipe()
        finally:
            if not reusable:
                self.close()

    def _wipe(self):
        stored = self._read()
        added = sorted(stored.keys() - self._pristine.keys())
        if any(key.startswith(_LINGERING) for key in added):
            return False
        changed = {
            key: value
            for key, value in self._pristine.items()
            if stored.get(key) != value and not key.startswith(_LINGERING)
        }
        self._etcd.write(put=changed, delete=added)

        for resource in ("pods", "nodes"):
            eventually(lambda resource=resource: not self._cached(resource))
        for spec in (json.loads(stored[key])["spec"] for key in added if key.startswith(_DEFINITIONS)):
            for path in (f"/apis/{spec['group']}/{version['name']}" for version in spec["versions"]):
                eventually(lambda path=path: self._plane.request("GET", path)[0] == 404)
        return True

    def _cached(self, resource):
        return json.loads(self._plane.request("GET", f"/api/v1/{resource}?resourceVersion=0")[1])["items"]

    def _read(self):
        stored = self._etcd.read("/registry/")
        return {key: value for key, value in stored.items() if not key.startswith(_KEPT)}
