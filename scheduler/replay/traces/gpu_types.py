"""Slurm's names for kinds of GPU, as the values of the nodes' label `nvidia.com/gpu.product`."""

import re
from collections.abc import Collection
from dataclasses import replace

from scheduler.config.errors import show
from scheduler.replay.traces.rows import Trace

_WORD = re.compile("[a-z0-9]+")


def with_gpu_models(trace: Trace, models: Collection[str]) -> Trace:
    """Slurm's GPU types as those of the nodes' models that have their words: `a100` is `NVIDIA-A100-SXM4`.

    A type is a name that one site made up. If no node has it, the job may use any GPU, and a note says so.
    """
    if not trace.has_slurm_gpu_types:
        return trace
    matches, notes = {}, list(trace.notes)
    for gpu_type in sorted({gpu_type for row in trace.rows for gpu_type in row.gpu_models}):
        words = set(_WORD.findall(gpu_type))
        matches[gpu_type] = sorted(model for model in models if words <= set(_WORD.findall(model.lower())))
        if not matches[gpu_type]:
            notes.append(f"no node's GPU model is like {show(gpu_type)}, so jobs that ask for it get any GPU")
    rows = [
        replace(row, gpu_models=_models(row.gpu_models, matches)) if row.gpu_models else row
        for row in trace.rows
    ]
    return Trace(rows, trace.zero, notes)


def _models(gpu_types: tuple[str, ...], matches: dict[str, list[str]]) -> tuple[str, ...]:
    if not all(matches[gpu_type] for gpu_type in gpu_types):
        return ()
    return tuple(dict.fromkeys(model for gpu_type in gpu_types for model in matches[gpu_type]))
