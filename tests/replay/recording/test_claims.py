"""No recorded choice of a device or a volume holds in the replay."""

from tests.devices import manifests as devices
from tests.harness.objects import node, pod
from tests.replay.recording.support import Script, noted, owned_by, stamp
from tests.replay.support import places, runs
from tests.volumes import manifests as volumes

GPU = "example.com/gpu"


def two_nodes(tmp_path, *more):
    """The recorded scheduler chose `tight`, and berth would choose `roomy`."""
    return Script(tmp_path, node("tight"), node("roomy", cpu=64), *more)


def with_gpus(tmp_path, *more, **spec):
    slices = (
        devices.resource_slice(name) | {"metadata": {"name": f"of-{name}"}} for name in ("tight", "roomy")
    )
    return two_nodes(tmp_path, devices.device_class(**spec), *slices, *more)


def allocate(script, time, claim, *holders):
    uids = [script.uid(each) for each in holders]
    status = devices.allocated({}, "tight", "d0", node="tight", reserved_for=uids)["status"]
    script.change(time, claim, status=status)


def own_claim(script, name, owner, **metadata):
    claim = devices.claim(name)
    claim["metadata"] |= owned_by("Pod", owner, script.uid(owner)) | metadata
    return claim


def test_a_claim_from_a_template_comes_and_goes_with_its_pod(tmp_path):
    script = with_gpus(tmp_path)
    wishes = [{"name": "gpu", "resourceClaimTemplateName": "one"}]
    for name in "abc":
        script.create(10, pod(name, requests={"cpu": 1}, resourceClaims=wishes))
        script.create(11, own_claim(script, f"{name}-gpu", name))
        script.change(
            11, name, status={"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": f"{name}-gpu"}]}
        )
        allocate(script, 12, f"{name}-gpu", name)
        script.bind(12, name, "tight")
        script.finish(32, name)
        script.delete(33, f"{name}-gpu")
    history = script.replayed()
    assert runs(history) == {"a": [(10, 30)], "b": [(10, 30)], "c": [(30, 50)]}
    assert places(history, "a") == ["roomy"]


def test_the_claim_for_an_extended_resource_is_made_anew(tmp_path):
    script = with_gpus(tmp_path, extendedResourceName=GPU)
    script.create(10, pod("p", requests={"cpu": 1, GPU: 1}))
    mark = {"resource.kubernetes.io/extended-resource-claim": "true"}
    script.create(11, own_claim(script, "made", "p", annotations=mark))
    allocate(script, 11, "made", "p")
    script.change(11, "p", status={"extendedResourceClaimStatus": {"resourceClaimName": "made"}})
    script.bind(11, "p", "tight")
    script.finish(21, "p")
    script.run(pod("q", requests={GPU: 1}), "roomy", 12, 12, 22)
    history = script.replayed()
    assert runs(history) == {"p": [(10, 20)], "q": [(12, 22)]}
    assert places(history, "p") == ["roomy"]


def test_a_named_claim_is_allocated_anew_and_outlives_its_deletion(tmp_path):
    script = with_gpus(tmp_path, devices.claim("shared"), pod("full", requests={"cpu": 64}, nodeName="roomy"))
    script.create(10, devices.user("p", "shared", requests={"cpu": 8}))
    allocate(script, 11, "shared", "p")
    script.bind(11, "p", "tight")
    script.finish(21, "p")
    script.change(22, "shared", metadata={"deletionTimestamp": stamp(22)})
    script.delete(23, "shared")
    script.delete(100, "full")
    history = script.replayed()
    assert (runs(history), places(history, "p")) == ({"p": [(100, 110)]}, ["roomy"])


def test_a_claim_that_a_pod_of_the_first_state_holds_stays_allocated(tmp_path):
    script = with_gpus(tmp_path, devices.claim("shared"), devices.user("holder", "shared", nodeName="tight"))
    allocate(script, 0, "shared", "holder")
    script.run(devices.user("p", "shared", requests={"cpu": 1}), "tight", 10, 10, 50)
    allocate(script, 10, "shared", "holder", "p")
    script.delete(20, "holder")
    allocate(script, 20, "shared", "p")
    script.create(30, devices.claim("own"))
    script.run(
        devices.user("q", "own", nodeSelector={"kubernetes.io/hostname": "tight"}), "tight", 30, 50, 60
    )
    history = script.replayed()
    assert (runs(history), places(history, "p")) == ({"p": [(10, 50)], "q": [(50, 60)]}, ["tight"])


def provision(script, time, claim):
    reference = volumes.reference(claim, uid=script.uid(claim))
    metadata = {"annotations": {"pv.kubernetes.io/provisioned-by": volumes.DRIVER}}
    script.create(time, volumes.volume(f"of-{claim}", on="tight", claimRef=reference, metadata=metadata))
    annotations = volumes.COMPLETED | {volumes.SELECTED_NODE: "tight"}
    script.change(time, claim, metadata={"annotations": annotations}, spec={"volumeName": f"of-{claim}"})


def test_a_volume_that_waited_for_its_pod_does_not_tie_it_to_the_recorded_node(tmp_path):
    script = two_nodes(tmp_path, volumes.storage_class(provisioner=volumes.DRIVER), volumes.claim("data"))
    script.run(volumes.pod("p", "data", requests={"cpu": 1}), "tight", 10, 11, 21)
    provision(script, 5, "data")
    history = script.replayed()
    assert (runs(history), places(history, "p")) == ({"p": [(10, 20)]}, ["roomy"])
    assert noted(history, "bound where the replay puts it")


def test_a_volume_that_was_bound_at_once_does(tmp_path):
    script = two_nodes(tmp_path, volumes.storage_class(provisioner=volumes.DRIVER, mode="Immediate"))
    script.create(1, volumes.claim("data"), pod("full", requests={"cpu": 4}, nodeName="tight"))
    provision(script, 5, "data")
    script.run(volumes.pod("p", "data", requests={"cpu": 1}), "tight", 10, 11, 21)
    script.delete(30, "data", "of-data")
    script.delete(100, "full")
    history = script.replayed()
    assert (runs(history), places(history, "p")) == ({"p": [(100, 110)]}, ["tight"])


def test_namesakes_have_an_ephemeral_volume_each(tmp_path):
    script = two_nodes(tmp_path, volumes.storage_class(provisioner=volumes.DRIVER))
    for start in (10, 30):
        template = {"ephemeral": {"volumeClaimTemplate": {"spec": {}}}}
        script.run(volumes.pod("p", template, requests={"cpu": 1}), "tight", start, start + 2, start + 12)
        script.create(start, volumes.claim("p-v0", metadata=owned_by("Pod", "p", script.uid("p"))))
        provision(script, start + 1, "p-v0")
        script.delete(start + 13, "p", "p-v0", "of-p-v0")
    history = script.replayed()
    assert runs(history) == {"p": [(10, 20)], "p~2": [(30, 40)]}
    assert places(history, "p~2") == ["roomy"]


def test_a_recorded_attachment_takes_no_slot(tmp_path):
    pairs = [each for name in ("x", "y") for each in volumes.bound_pair(name)]
    script = Script(tmp_path, node("n"), volumes.csi_node("n", {volumes.DRIVER: 1}), *pairs)
    script.run(volumes.pod("p", "x"), "n", 10, 100, 110)
    script.create(100, volumes.attachment("of-x", "n", "x"))
    script.run(volumes.pod("q", "y"), "n", 105, 120, 130)
    script.delete(120, "of-x")
    assert runs(script.replayed()) == {"p": [(10, 20)], "q": [(105, 115)]}
