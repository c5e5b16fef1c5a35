"""The chart, rendered or installed."""

import json
import subprocess
from pathlib import Path

import yaml

from hack.deploy import CHART
from hack.process import Process
from hack.tools import binary

# `helm package` of the chart as it was first released. Its installs must upgrade in place.
FIRST_RELEASE = Path(__file__).with_name("first-release.tgz")

# Every option that needs no other project's CRDs, and then those that do.
BUILT_IN_OPTIONS = {
    "binPacking": True,
    "nodePool": {"pool": "batch"},
    "networkPolicy": {"enabled": True, "metricsFrom": [{"podSelector": {"matchLabels": {"app": "scraper"}}}]},
    "grafanaDashboard": {"enabled": True},
    "webhook": {"enabled": True},
}
ALL_OPTIONS = {
    **BUILT_IN_OPTIONS,
    "serviceMonitor": {"enabled": True},
    "prometheusRule": {"enabled": True},
    "webhook": {"enabled": True, "tls": {"certManager": True}},
}


class HelmError(Exception):
    pass


def helm(*args, values=None):
    command = [binary("helm"), *args, *([] if values is None else ["--values=-"])]
    result = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
    if result.returncode:
        raise HelmError(result.stdout + result.stderr)
    return result.stdout


def render(values=None, release="berth", namespace="berth"):
    """The manifests by kind and name, hooks included."""
    text = helm("template", release, CHART, f"--namespace={namespace}", values=values)
    documents = [each for each in yaml.safe_load_all(text) if each]
    manifests = {(each["kind"], each["metadata"]["name"]): each for each in documents}
    assert len(manifests) == len(documents), "two objects have one name"
    return manifests


class Release:
    """A release in a new namespace of its own name, which enforces the `restricted` Pod Security level."""

    def __init__(self, cluster, name):
        self.cluster = cluster
        self.name = name
        self._flags = [f"--namespace={name}", f"--kubeconfig={cluster.kubeconfig}"]
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        cluster.create(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}
        )

    def install(self, chart=CHART, *flags, **values):
        """Returns the notes. The scheduler is named after the release unless the values say otherwise."""
        return helm(
            "install", self.name, chart, *self._flags, *flags, values={"schedulerName": self.name, **values}
        )

    def start_upgrade(self, directory, **values):
        """Helm waits for the hook, so it runs in the background."""
        path = directory / "values.json"
        path.write_text(json.dumps({"schedulerName": self.name, **values}))
        command = [binary("helm"), "upgrade", self.name, CHART, *self._flags, f"--values={path}"]
        return Process(command, directory / "helm.log")

    def start_uninstall(self, directory):
        return Process([binary("helm"), "uninstall", self.name, *self._flags], directory / "helm.log")

    def upgrade_unchecked(self, *flags, **values):
        values = {"schedulerName": self.name, **values}
        helm("upgrade", self.name, CHART, "--no-hooks", *self._flags, *flags, values=values)

    def helm(self, command, *args):
        return helm(*command.split(), self.name, *args, *self._flags)

    def get(self, kind, suffix="", api_version="v1"):
        reference = {"apiVersion": api_version, "kind": kind, "name": self.name + suffix}
        return self.cluster.get({**reference, "namespace": self.name})

    def list(self, kind, api_version="v1", component=None):
        labels = f"app.kubernetes.io/instance={self.name}"
        if component:
            labels += f",app.kubernetes.io/component={component}"
        return self.cluster.list(kind, api_version, labels=labels)
