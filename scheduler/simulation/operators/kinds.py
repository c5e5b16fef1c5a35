"""The operators' kinds that a simulation reads."""

from scheduler.framework import resource
from scheduler.gangs.operators.table import BUILT_IN

TRAIN_JOBS = resource("trainer.kubeflow.org/v1alpha1", "TrainJob", "trainjobs")
RUNTIMES = resource(TRAIN_JOBS.api_version, "TrainingRuntime", "trainingruntimes")
CLUSTER_RUNTIMES = resource(TRAIN_JOBS.api_version, "ClusterTrainingRuntime", "clustertrainingruntimes")
RAY_JOBS = resource("ray.io/v1", "RayJob", "rayjobs")
RAY_SERVICES = resource("ray.io/v1", "RayService", "rayservices")

NOT_SAVED = (TRAIN_JOBS, RUNTIMES, CLUSTER_RUNTIMES, RAY_JOBS, RAY_SERVICES)
"""A snapshot has the JobSets and RayClusters that these have made, and not their free-form fields."""
OPERATOR_KINDS = (*(each for entry in BUILT_IN for each in entry.resources), *NOT_SAVED)
