"""From 1.36, allocating a claim needs cluster-wide `patch` on resourceclaims/binding.

An admission policy makes the same check on an older API server.
"""

import pytest

from tests.chart.helm import Release
from tests.chart.kubelet import Container
from tests.harness.api import Api, ApiError
from tests.harness.waiting import eventually

REFUSAL = "needs resourceclaims/binding"
CHECK = """
(object.status.?allocation == oldObject.status.?allocation &&
 object.status.?reservedFor == oldObject.status.?reservedFor) ||
authorizer.group("resource.k8s.io").resource("resourceclaims").subresource("binding").check("patch").allowed()
"""


def named(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def claim(name):
    devices = {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}
    return named("resource.k8s.io/v1", "ResourceClaim", name, spec={"devices": devices})


def enforce_the_check(cluster):
    """Returns once an account that has only resourceclaims/status is refused."""
    admission, rbac = "admissionregistration.k8s.io/v1", "rbac.authorization.k8s.io/v1"
    status = {"apiGroups": ["resource.k8s.io"], "resources": ["resourceclaims/status"]}
    policy = {
        "matchConstraints": {"resourceRules": [{**status, "apiVersions": ["*"], "operations": ["UPDATE"]}]},
        "validations": [{"expression": CHECK, "message": REFUSAL}],
    }
    binding = {"policyName": "claims", "validationActions": ["Deny"]}
    grant = {
        "roleRef": {"kind": "ClusterRole", "name": "older"},
        "subjects": [{"kind": "User", "name": "older"}],
    }
    cluster.create(
        named(admission, "ValidatingAdmissionPolicy", "claims", spec=policy),
        named(admission, "ValidatingAdmissionPolicyBinding", "claims", spec=binding),
        named(rbac, "ClusterRole", "older", rules=[{**status, "verbs": ["patch"]}]),
        named(rbac, "ClusterRoleBinding", "older", **grant),
    )
    older = Api(cluster.control_plane.kubeconfig_for_certificate("older"))
    path = cluster.path(cluster.create(claim("probe"))) + "/status"

    def is_refused():
        allocate = {"status": {"allocation": {}}}
        try:
            older.request("PATCH", path, allocate, content_type="application/merge-patch+json", dryRun="All")
        except ApiError as error:
            return REFUSAL in str(error)
        return False

    eventually(is_refused)


@pytest.mark.fresh_cluster
def test_a_pod_with_a_device_binds_under_the_charts_rules(cluster, supervise, tmp_path):
    enforce_the_check(cluster)
    release = Release(cluster, "berth")
    release.install()
    spec = release.get("Deployment", api_version="apps/v1")["spec"]["template"]["spec"]
    supervise(Container(cluster, "berth", spec, tmp_path)).wait_ready()
    pool = {"name": "node", "generation": 1, "resourceSliceCount": 1}
    devices = {"driver": "gpu.example.com", "nodeName": "node", "pool": pool, "devices": [{"name": "gpu-0"}]}

    cluster.create(
        {"node": "node"},
        named("resource.k8s.io/v1", "DeviceClass", "gpu", spec={}),
        named("resource.k8s.io/v1", "ResourceSlice", "node", spec=devices),
        claim("gpu"),
        {"pod": "train", "resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]},
    )

    assert eventually(lambda: cluster.node_of("train")) == "node"
