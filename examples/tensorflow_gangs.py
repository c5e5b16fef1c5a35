"""Make a gang of each Kubeflow TFJob. berth needs `list` and `watch` on tfjobs.kubeflow.org."""

from collections.abc import Iterator

from scheduler.framework import GangKind, Plugin, Role, Unstructured, resource


def roles(job: Unstructured) -> Iterator[Role]:
    for name, replicas in job.raw["spec"]["tfReplicaSpecs"].items():
        yield Role(name.lower(), replicas.get("replicas", 1), replicas["template"])


class TensorFlowGangs(Plugin):
    def gang_kinds(self) -> Iterator[GangKind]:
        yield GangKind(
            resource("kubeflow.org/v1", "TFJob", "tfjobs"),
            name_label="training.kubeflow.org/job-name",
            role_label="training.kubeflow.org/replica-type",
            selector={"training.kubeflow.org/operator-name": "tfjob-controller"},
            roles=roles,
        )
