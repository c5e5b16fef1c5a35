"""The scheduler's RBAC rules, against what the default profile says that it needs."""

import asyncio

from scheduler.config import parse_config
from scheduler.daemon.daemon import assembled
from scheduler.kube.access import Permission
from scheduler.kube.credentials import Credentials
from scheduler.loading import registry_with
from tests.chart.helm import render
from tests.chart.test_render import config_of

# Volcano's older CRD has no status subresource. With a newer one berth does without this.
OPTIONAL = {Permission("patch", "scheduling.volcano.sh", "podgroups")}
# Without these, a Volcano PodGroup that has no pods yet needs an annotation.
KUBEFLOW_JOBS = ("jaxjobs", "mpijobs", "mxjobs", "paddlejobs", "pytorchjobs", "tfjobs", "xgboostjobs")
OPTIONAL |= {Permission("get", "kubeflow.org", kind) for kind in KUBEFLOW_JOBS}
OPTIONAL |= {Permission("get", "batch.volcano.sh", "jobs")}


def granted(role):
    return {
        Permission(verb, group, *resource.partition("/")[::2], role["metadata"].get("namespace", ""), name)
        for rule in role["rules"]
        for verb in rule["verbs"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for name in rule.get("resourceNames", [""])
    }


async def permissions(config, kubeconfig):
    registry = registry_with()
    credentials = Credentials.load(kubeconfig, None)
    async with assembled(parse_config(config, registry.catalog()), registry, credentials) as daemon:
        return daemon.permissions


def test_the_scheduler_is_granted_exactly_what_it_needs(cluster):
    manifests = render()
    needed = set(asyncio.run(permissions(config_of(manifests)[1], cluster.kubeconfig)).required)

    for name in "berth", "berth-check":
        assert granted(manifests["ClusterRole", name]) | granted(manifests["Role", name]) == needed | OPTIONAL


def test_a_role_from_the_first_release_still_makes_berth_ready(cluster):
    found = asyncio.run(permissions({}, cluster.kubeconfig))
    missing = {Permission(verb, "resource.k8s.io", "resourceclaims") for verb in ("create", "delete")}
    assert missing <= found.optional.keys()
