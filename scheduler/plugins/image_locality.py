"""ImageLocality: prefers nodes that have the pod's images, less so if few nodes do."""

from collections import Counter

import numpy as np

from scheduler.framework import MAX_SCORE, CycleState, Nodes, Plugin, Pod
from scheduler.framework.experimental import (
    Ints,
    kubernetes_version,
    node_table,
)
from scheduler.plugins.arithmetic import quotient

_MEBIBYTE = 2**20
_MIN_THRESHOLD = 23 * _MEBIBYTE
_MAX_THRESHOLD_PER_IMAGE = 1000 * _MEBIBYTE


class ImageLocality(Plugin):
    def setup(self) -> None:
        self._table = node_table(self.handle)

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Ints | int:
        if not self._table.image_holders:
            return 0
        version = kubernetes_version(self.handle)
        # 1.36 began to score the images of volumes, and only 1.37 lets them raise the threshold.
        images = pod.images + pod.volume_images if version >= (1, 36) else pod.images
        max_threshold = _MAX_THRESHOLD_PER_IMAGE * len(images if version >= (1, 37) else pod.images)
        total = None
        for image, uses in Counter(map(_tagged, images)).items():
            if holders := self._table.image_holders.get(image):
                share = holders / self._table.node_count
                weighted = np.minimum(_sizes(image, nodes) * share, max_threshold).astype(np.int64) * uses
                total = weighted if total is None else total + weighted
        if total is None:
            return 0
        return quotient(
            MAX_SCORE * (total.clip(_MIN_THRESHOLD, max_threshold) - _MIN_THRESHOLD),
            max_threshold - _MIN_THRESHOLD,
        )


def _sizes(image: str, nodes: Nodes) -> Ints:
    return nodes.cached(
        ("image", image), lambda some: np.array([node.images.get(image, 0) for node in some], np.int64)
    )


def _tagged(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"
