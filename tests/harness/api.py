"""Objects of any kind as plain dicts, through the official client, which shares no code with berth.

A reference is a manifest, `{"pod": NAME}`, `{"node": NAME}` or `{"apiVersion", "kind", "name"}`; the last
three take a `namespace`.
"""

import json
from urllib.parse import quote, urlencode

from kubernetes import config

from tests.harness.objects import manifest
from tests.harness.waiting import eventually


class ApiError(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, kubeconfig):
        self.kubeconfig = kubeconfig
        self.client = config.new_client_from_config(str(kubeconfig), persist_config=False)
        self._token = self.client.configuration.get_api_key_with_prefix("BearerToken")
        self._resources = {}

    def request(self, method, path, body=None, *, content_type="application/json", **query):
        query = urlencode({key: value for key, value in query.items() if value is not None})
        url = f"{self.client.configuration.host}{path}?{query}"
        headers = {"Accept": "application/json", "Content-Type": content_type}
        if self._token:
            headers["Authorization"] = self._token
        response = self.client.call_api(method, url, headers, body)
        data = response.read()
        if response.status >= 400:
            raise ApiError(response.status, f"{method} {path}: {response.status} {data.decode()}")
        return json.loads(data)

    def create(self, *forms):
        """Create manifests or short forms in order, each followed by its `status`; return the last."""
        for form in forms:
            wanted = manifest(form)
            created = self.request("POST", self._locate(wanted)[0], wanted, fieldValidation="Strict")
            if wanted.get("status") and wanted["kind"] != "Node":  # A node is born with its status.
                created = self.patch(created, {"status": wanted["status"]}, subresource="status")
            if wanted["kind"] == "CustomResourceDefinition":
                self._wait_until_served(wanted["spec"])
                self._backdate(created)
            if wanted["kind"] == "PriorityClass":
                self._wait_until_admission_knows(created)
        return created

    def get(self, reference):
        """The object, or None if there is none."""
        try:
            return self.request("GET", self.path(reference))
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def list(self, kind, api_version="v1", *, namespace=None, labels=None, fields=None):
        """Every object of a kind, in all namespaces unless one is given."""
        path = self._collection(api_version, kind, namespace)
        items = self.request("GET", path, labelSelector=labels, fieldSelector=fields)["items"]
        return [{"apiVersion": api_version, "kind": kind, **item} for item in items]

    def patch(self, reference, changes, *, subresource=None):
        """Apply a JSON merge patch."""
        path = self.path(reference) + (f"/{subresource}" if subresource else "")
        return self.request(
            "PATCH", path, changes, content_type="application/merge-patch+json", fieldValidation="Strict"
        )

    def delete(self, reference):
        """Remove an object with no grace period."""
        return self.request("DELETE", self.path(reference), gracePeriodSeconds=0)

    def terminate(self, reference):
        """Delete gracefully: with no kubelet, a bound pod stays Terminating."""
        return self.request("DELETE", self.path(reference))

    def pod(self, name, namespace="default"):
        return self.get({"pod": name, "namespace": namespace})

    def node_of(self, name, namespace="default"):
        """The node that a pod is bound to, or None."""
        return self.pod(name, namespace)["spec"].get("nodeName")

    def events(self, name, namespace="default"):
        """The events.k8s.io Events that regard the object of this name."""
        return self.list("Event", "events.k8s.io/v1", namespace=namespace, fields=f"regarding.name={name}")

    def path(self, reference):
        collection, name = self._locate(reference)
        return f"{collection}/{quote(name, safe='')}"

    def _locate(self, reference):
        if "kind" not in reference:
            short = "pod" if "pod" in reference else "node"
            namespace = reference.get("namespace", "default")
            return self._collection("v1", short.title(), namespace), reference[short]
        names = reference.get("metadata", reference)
        namespace = names.get("namespace", "default")
        return self._collection(reference["apiVersion"], reference["kind"], namespace), names.get("name")

    def _collection(self, api_version, kind, namespace):
        root = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
        if (api_version, kind) not in self._resources:
            for resource in self.request("GET", root)["resources"]:
                if "/" not in resource["name"]:
                    self._resources[api_version, resource["kind"]] = resource
        resource = self._resources.get((api_version, kind))
        if resource is None:
            raise ApiError(404, f"the server has no {kind} in {api_version}")
        scope = f"/namespaces/{namespace}" if namespace and resource["namespaced"] else ""
        return f"{root}{scope}/{resource['name']}"

    def _wait_until_served(self, definition):
        def served(version):
            api_version, kind = f"{definition['group']}/{version}", definition["names"]["kind"]
            self._resources.pop((api_version, kind), None)
            try:
                self.list(kind, api_version)
            except ApiError as error:
                raise AssertionError(str(error)) from error
            return True

        eventually(lambda: all(served(each["name"]) for each in definition["versions"] if each["served"]))

    def _wait_until_admission_knows(self, priority_class):
        """It reads a cache, which may lack the class, or still have an earlier test's of that name."""
        trial = manifest({"pod": "dry-run", "priorityClassName": priority_class["metadata"]["name"]})

        def knows():
            try:
                spec = self.request("POST", self._locate(trial)[0], trial, dryRun="All")["spec"]
            except ApiError as error:
                return "no PriorityClass" not in str(error)
            return (spec["priority"], spec["preemptionPolicy"]) == (
                priority_class["value"],
                priority_class["preemptionPolicy"],
            )

        eventually(knows)

    def _backdate(self, definition):
        """For its first five seconds, the API server holds back each creation of a new kind for two."""
        conditions = self.get(definition)["status"]["conditions"]
        aged = [{**each, "lastTransitionTime": "2020-01-01T00:00:00Z"} for each in conditions]
        self.patch(definition, {"status": {"conditions": aged}}, subresource="status")


def scheduled_condition(pod):
    """A pod's PodScheduled condition, or an empty dict."""
    conditions = pod.get("status", {}).get("conditions", [])
    return next((each for each in conditions if each["type"] == "PodScheduled"), {})
