"""Loaded with `--plugin-dir`, this has berth read a pod's `subdomain` as its `schedulingGroup.podGroupName`.

The API server of 1.34 drops the real field, so no pod could otherwise join a native PodGroup there.
"""

import msgspec

from scheduler.model import pod_decoding

_decode = pod_decoding._decode_whole


def _decode_with_group(json):
    pod = _decode(json)
    if name := msgspec.json.decode(json).get("spec", {}).get("subdomain"):
        pod.spec.scheduling_group = {"podGroupName": name}
    return pod


pod_decoding._decode_whole = _decode_with_group
