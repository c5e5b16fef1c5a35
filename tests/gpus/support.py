"""Nodes with GPUs, and pods that want them, under the preset."""

from scheduler.config import parse_config
from scheduler.loading import registry_with
from tests.devices.manifests import DRIVER, allocated, device_class, resource_slice, share, shared, user
from tests.devices.offline import Offline
from tests.harness import objects

GPU = "nvidia.com/gpu"
SCORE = "UsableGPURoom"
WITHOUT_SCORE = {"plugins": {"score": {"disabled": [{"name": SCORE}]}}}


def under_preset(*manifests, profile=None, preset="gpu"):
    config = parse_config({"profiles": [profile or {}]}, registry_with().catalog(), preset=preset)
    return Offline(config).add(device_class("gpu", f"device.driver == '{DRIVER}'"), *manifests)


def plugin_node(name, gpus=8, cpu=64, **fields):
    return objects.node(name, cpu=cpu, memory="512Gi", extra={GPU: gpus}, **fields)


def card_node(name, cards=2, size=100, cpu=64, **fields):
    """Its cards are d0, d1 and so on, and each has `size` of the capacity `memory`."""
    devices = [shared(f"d{number}", memory=str(size)) for number in range(cards)]
    return objects.node(name, cpu=cpu, memory="512Gi", **fields), resource_slice(name, devices)


def sharer(name, amount, **fields):
    return share(name, memory=str(amount)), user(name, **fields)


def resident(name, amount, node, card, **fields):
    """A pod that has its share already."""
    claim, pod = sharer(name, amount, nodeName=node, metadata={"uid": name}, **fields)
    result = {"shareID": name, "consumedCapacity": {"memory": str(amount)}}
    return allocated(claim, node, card, node=node, reserved_for=[name], **result), pod


def elsewhere(name, amount, count=1, **fields):
    """Waiting pods of another scheduler, which are only there to be in the mix."""
    return [m for n in range(count) for m in sharer(f"{name}{n}", amount, schedulerName="other", **fields)]
