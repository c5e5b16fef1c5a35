"""Takes out of an object what may be secret and has no bearing on where pods go."""

import re
from typing import Any

from scheduler.simulation.objects import Manifest
from scheduler.simulation.operators.kinds import OPERATOR_KINDS

_CONTAINER_LISTS = ("containers", "initContainers", "ephemeralContainers")
_CONTAINER_FIELDS = (
    "name",
    "image",
    "resources",
    "ports",
    "restartPolicy",
    "restartPolicyRules",
    "resizePolicy",
    "env",
)
_STATUS_LISTS = ("containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses")
_STATUS_FIELDS = ("name", "resources", "allocatedResources", "ready", "restartCount")

_OF_OPERATORS = frozenset((kind.api_version, kind.kind) for kind in OPERATOR_KINDS)

# Free-form fields of the built-in kinds and of those, at any depth.
_FREE_FORM = frozenset(
    {
        "attachmentMetadata",
        "attachError",
        "config",  # a device driver's opaque parameters
        "data",
        "binaryData",
        "stringData",
        "detachError",
        "gcsFaultToleranceOptions",
        "gitRepo",
        "message",
        "mountOptions",
        "options",
        "parameters",
        "rayStartParams",
        "rdzvConf",
        "volumeAttributes",
    }
)
# Their keys are the user's, and may be spelled like any of those fields.
_USER_KEYED = frozenset(
    {
        "labels",
        "matchLabels",
        "nodeSelector",
        "selector",
        "attributes",
        "capacity",
        "consumedCapacity",
        "counters",
        "disruptedPods",
    }
)

_FOR_SCHEDULING = re.compile(
    r"((berth|kai)\.scheduler|(scheduling\.)?volcano\.sh"
    r"|(alpha\.)?jobset\.sigs\.k8s\.io|leaderworkerset\.sigs\.k8s\.io|kueue\.x-k8s\.io"
    r"|(pv|resource|scheduler|scheduling|storage|storageclass|volume)(\.\w+)?\.(kubernetes|k8s|x-k8s)\.io)/.+"
)
_MAY_HOLD_USER_TEXT = re.compile(r"kubectl\.kubernetes\.io/.+|kubernetes\.io/(change-cause|description)")
_SECRET_KEY = re.compile(r"secret|pass|pwd|token|cred|auth|key|private|cert|signature|dsn", re.IGNORECASE)
_SECRET_FIELD = re.compile(
    r"\w*(password|token|secret|credentials?|(api|access|secret|private)_?key)", re.IGNORECASE
)
_PLAIN_WORD = re.compile(r"(?!.*[A-Za-z0-9]{20})[\w.,+-]{0,63}", re.ASCII)


def scrubbed(manifest: Manifest, *, built_in: bool) -> Manifest:
    """Of an unknown kind, only metadata, containers and fields that are named like secrets change."""
    is_known = built_in or (manifest.get("apiVersion"), manifest.get("kind")) in _OF_OPERATORS
    result: Manifest = _scrub(manifest, is_known)
    return result


def _scrub(value: Any, built_in: bool) -> Any:
    if isinstance(value, list):
        return [_scrub(item, built_in) for item in value]
    if not isinstance(value, dict):
        return value
    result = {}
    for key, inner in value.items():
        if key == "managedFields" or (built_in and key in _FREE_FORM):
            continue
        if not built_in and isinstance(inner, str) and _SECRET_FIELD.fullmatch(key):
            continue
        if key in _USER_KEYED:
            result[key] = inner
        elif key == "annotations" and isinstance(inner, dict):
            result[key] = {name: text for name, text in inner.items() if _is_harmless(name, str(text))}
        elif key in _CONTAINER_LISTS and _is_list_of_objects(inner):
            result[key] = [_scrub(_container(each), built_in) for each in inner]
        elif key in _STATUS_LISTS and _is_list_of_objects(inner):
            result[key] = [_only(each, _STATUS_FIELDS) for each in inner]
        elif key == "env" and _is_list_of_objects(inner):
            result[key] = [_only(each, ("name",)) for each in inner]
        else:
            result[key] = _scrub(inner, built_in)
    return result


def _container(container: Manifest) -> Manifest:
    """Of its mounts, only the options stay, because a node must declare that it supports them."""
    kept, mounts = _only(container, _CONTAINER_FIELDS), container.get("volumeMounts", [])
    if _is_list_of_objects(mounts) and (with_options := [m for m in mounts if m.get("bindMountOptions")]):
        kept["volumeMounts"] = [_only(mount, ("name", "bindMountOptions")) for mount in with_options]
    return kept


def _is_harmless(key: str, value: str) -> bool:
    """Others' annotations stay, for plugins to read, if they are a plain word under an innocent name."""
    if _MAY_HOLD_USER_TEXT.fullmatch(key):
        return False
    if _FOR_SCHEDULING.fullmatch(key):
        return True
    return not _SECRET_KEY.search(key) and bool(_PLAIN_WORD.fullmatch(value))


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _only(mapping: Manifest, keys: tuple[str, ...]) -> Manifest:
    return {key: mapping[key] for key in keys if key in mapping}
