"""The score that keeps free GPUs usable. docs/gpus.md explains it."""

from scheduler.plugins.gpu_room.usable_gpu_room import UsableGPURoom

__all__ = ["UsableGPURoom"]
