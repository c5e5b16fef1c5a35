import json

import pytest

from scheduler.kube.discovery import decode_version
from scheduler.model.kubernetes_version import KubernetesVersion


@pytest.mark.parametrize(
    "text", ["1.36", "v1.36", "1.36+", "v1.36.2-gke.1", "v1.36.2+k3s1", "v1.36.0-alpha.1.52+a_b", " 1.36\n"]
)
def test_patches_and_vendors_suffixes_are_passed_over(text):
    assert KubernetesVersion.parse(text) == (1, 36)


@pytest.mark.parametrize("text", ["", "36", "1", "1.x", "1.36x", "latest", "2.0", "v0.0.0-master", "1.٣٦"])
def test_what_is_no_version_is_refused(text):
    with pytest.raises(ValueError, match="expected a Kubernetes version"):
        KubernetesVersion.parse(text)


@pytest.mark.parametrize(
    "info",
    [
        {"major": "1", "minor": "36+", "gitVersion": "v1.36.2-eks-4096722"},
        {"major": "", "minor": "", "gitVersion": "v1.36.2+vendor"},
        {"major": "1", "minor": "37", "emulationMajor": "1", "emulationMinor": "36", "gitVersion": "v1.37.1"},
    ],
)
def test_a_servers_answer(info):
    assert decode_version(json.dumps(info).encode()) == (1, 36)


def test_only_a_release_that_berth_does_not_know_has_a_caveat():
    assert [KubernetesVersion(1, minor).caveat for minor in (31, 37)] == [None, None]
    assert "treats 1.4 as 1.31" in KubernetesVersion(1, 4).caveat
    assert "treats 1.38 as 1.37" in KubernetesVersion(1, 38).caveat
