"""Files as people save them, and files that are broken."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from hack.tools import binary
from scheduler.framework import PODS
from scheduler.simulation import reading
from scheduler.simulation.objects import InputError
from tests.harness.objects import node, pod
from tests.simulation.running import manifest, nodes_of, save, simulate, workload

TEXT = Path(__file__).with_name("cluster.yaml").read_text()
OBJECTS = list(yaml.safe_load_all(TEXT))
PLACED = {"7": "small", "web-0": "large", "web-1": "large", "web-2": None}


def typed_list(each):
    item = {key: value for key, value in each.items() if key not in ("apiVersion", "kind")}
    return {"apiVersion": each["apiVersion"], "kind": f"{each['kind']}List", "items": [item]}


HOOK = pod("test-connection", metadata={"annotations": {"helm.sh/hook": "test"}})
SPELLINGS = {
    "plain": TEXT.encode(),
    "BOM and CRLF": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": TEXT.encode("utf-16"),
    "unquoted numbers": TEXT.replace('"', "").encode(),
    "unquoted numbers on one side": TEXT.replace('"1.10"', "1.10", 1).replace('"yes"', "yes", 1).encode(),
    "a merged number": TEXT.replace('driver: "1.10"', "<<: {driver: 1.10}", 1).encode(),
    "helm template": f"Pulled: c:1\n---\n# Source: a.yaml\n---\n{TEXT}---\n{json.dumps(HOOK)}\n".encode(),
    "null fields": TEXT.replace("metadata:\n  name", "metadata:\n  annotations:\n  name").encode(),
    "other kinds": f"{TEXT}---\napiVersion: v1\nkind: Secret\nmetadata: 3\n".encode(),
    "twice": f"{TEXT}---\n{TEXT}".encode(),
    "reversed": yaml.safe_dump_all(OBJECTS[::-1], default_style='"').encode(),
    "a List": json.dumps({"apiVersion": "v1", "kind": "List", "items": OBJECTS}).encode("utf-16"),
    "typed lists in a row": "\n".join(json.dumps(typed_list(each)) for each in OBJECTS).encode(),
    "an array": json.dumps(OBJECTS).encode(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_placements(tmp_path, spelling):
    (tmp_path / "input").write_bytes(SPELLINGS[spelling])
    assert nodes_of(simulate(tmp_path / "input")) == PLACED


def test_a_folder_is_read_to_any_depth_but_for_hidden_and_foreign_files(tmp_path):
    for folder in ("a/b", ".git"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "a/b/cluster.YML").write_text(TEXT)
    (tmp_path / ".git/broken.yaml").write_text("{")
    (tmp_path / "README.md").write_text("{")
    (tmp_path / "values.yaml").write_text("replicas: 3")
    result = simulate(tmp_path)
    assert nodes_of(result) == PLACED
    assert result.notes == [f"Passed over {tmp_path}/values.yaml:1:1: it is not a Kubernetes object."]


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ('cpu: "0.5"', "cpu: lots", ":27:20: spec.containers[0].resources.requests.cpu: expected a quantity"),
        ('cpu: "3"', "cpu: -3", ":45:22: spec.template.spec.containers[0].resources.limits.cpu: expected"),
        ("replicas: 3", "replicas: 1.5", ":34:3: spec.replicas: expected a whole number"),
        (
            "replicas: 3",
            "replicas: 2000000000",
            ":29:1: with the 2,000,000,000 pods of Deployment default/web",
        ),
        ("  name: web\n", "", ":31:1: metadata.name: required"),
        ("kind: Pod", "kind: pod.", ":18:1: kind: unknown kind 'pod.'; did you mean Pod?"),
        ("kind: Deployment", "kind: Deploymnet", ":30:1: kind: unknown kind 'Deploymnet'; did you mean"),
        ("  name: web\n", "  name: web\n  namespace: a/b\n", "the namespace 'a/b' has a slash in it"),
        ("kind: Pod\n", "", ":17:1: kind: required"),
        ("    - name: main", "\t- name: main", ":24:1: invalid YAML"),
        ("name: large", "name: small", ":9:1: Node small is also defined, differently, at"),
        (
            'nodeSelector: {driver: "1.10", spot: "yes"}',
            "tolerations: [{operator: exists}]",
            "mean 'Exists'?",
        ),
        (
            'nodeSelector: {driver: "1.10", spot: "yes"}',
            "nodeSelector: [a]",
            ":22:3: spec.nodeSelector: expected",
        ),
        (
            'nodeSelector: {driver: "1.10", spot: "yes"}',
            "volumes: [{}]",
            ":17:1: Pod default/7: Object missing",
        ),
        ("replicas: 3", f"x: {'[' * 200}{']' * 200}", "nested deeper than the limit of 100 levels"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(tmp_path, old, new, error):
    path = tmp_path / "broken.yaml"
    path.write_text(TEXT.replace(old, new, 1))
    with pytest.raises(InputError, match=f"^{re.escape(str(path))}.*{re.escape(error)}"):
        simulate(path)


@pytest.mark.parametrize(
    ("field", "slip"),
    [("nodeSelector", "nodeselector"), ("nodeSelector", "node_selector"), ("limits", "limit")],
)
def test_a_misspelt_field_is_noted(tmp_path, field, slip):
    (path := tmp_path / "input").write_text(TEXT)
    assert simulate(path).notes == []
    path.write_text(TEXT.replace(f"{field}:", f"{slip}:"))
    (note,) = simulate(path).notes
    assert re.fullmatch(rf"Passed over the field '{slip}' .*/input:\d+:1; did you mean {field}\?", note)


REPEATED = {
    "yaml": """apiVersion: v1
kind: Pod
metadata: {name: p, labels: {a: first, b: kept, a: last}}
spec:
  nodeSelector: {dropped: whole}
  containers: [{name: c, image: x}]
  nodeSelector: {disk: ssd}
""",
    "json": """{"apiVersion": "v1", "kind": "Pod",
"metadata": {"name": "p", "labels": {"a": "first", "b": "kept", "a": "last"}},
"spec": {"nodeSelector": {"dropped": "whole"}, "containers": [{"name": "c", "image": "x"}],
"nodeSelector": {"disk": "ssd"}}}""",
}


@pytest.mark.parametrize("form", REPEATED)
def test_a_repeated_key_is_read_as_kubectl_reads_it(cluster, tmp_path, form):
    (path := tmp_path / f"pod.{form}").write_text(REPEATED[form])
    options = [f"--kubeconfig={cluster.kubeconfig}", f"--cache-dir={tmp_path}/cache"]
    subprocess.run([binary("kubectl"), *options, "apply", "-f", path], check=True)
    found, theirs = reading.read([path], [PODS]), cluster.pod("p")
    ours = found.get(PODS, "p", "default")
    assert ours.metadata["labels"] == theirs["metadata"]["labels"] == {"a": "last", "b": "kept"}
    assert ours.spec["nodeSelector"] == theirs["spec"]["nodeSelector"] == {"disk": "ssd"}
    assert [re.search(r"duplicate key '(\w+)'; its last", note)[1] for note in found.notes] == [
        "a",
        "nodeSelector",
    ]


BROKEN = {
    "syntax": b"apiVersion: a.io/v1\nkind: KIND\nspec: {a: [\n",
    "a tag": b"apiVersion: v1\nkind: KIND\ndata: {a: !vault b}\n",
    "a template": b"apiVersion: v1\nkind: 'KIND'\ndata: {{ .Values.data }}\n",
    "a byte": b"apiVersion: v1\nkind: KIND\ndata: {a: \xe9}\n",
    "no apiVersion": b"kind: KIND\nmetadata: {name: a}\n",
    "a list": b"apiVersion: v1\nkind: KINDList\nitems: [3]\n",
    "JSON": b'{"apiVersion": "v1", "kind": "KIND", "data": {"a": "b"c"}}\n',
}


@pytest.mark.parametrize("fault", BROKEN)
@pytest.mark.parametrize("own_file", [True, False])
def test_a_fault_refuses_the_input_only_in_a_kind_that_is_read(tmp_path, fault, own_file):
    def write(kind):
        broken, text = BROKEN[fault].replace(b"KIND", kind), TEXT.encode()
        (tmp_path / "a.yaml").write_bytes(broken if own_file else text + b"---\n" + broken + b"---\n" + text)
        (tmp_path / "b.yaml").write_bytes(text)

    write(b"Engine")
    result = simulate(tmp_path)
    assert nodes_of(result) == PLACED
    (note,) = result.notes
    line = re.match(rf"Passed over a broken Engine.*: {tmp_path}/a.yaml:(\d+):", note)[1]
    assert 0 < int(line) - (0 if own_file else TEXT.count("\n")) <= 5
    for kind in (b"Pod", b"Deploymnet"):
        write(kind)
        with pytest.raises(InputError, match=r"a\.yaml:"):
            simulate(tmp_path)


def test_a_broken_list_of_no_stated_kind_is_never_passed_over(tmp_path):
    (tmp_path / "cut").write_text('{"apiVersion": "v1", "items": [{"kind": "Engine"}, {"apiV')
    with pytest.raises(InputError, match="cut:1:"):
        simulate(tmp_path / "cut", save(tmp_path / "nodes", node("n")))


def test_no_wrong_type_anywhere_gives_a_traceback(tmp_path):
    def spoiled(value):
        yield from (None, 1.5, "x", [], [None], {}, {"x": []})
        if isinstance(value, dict):
            yield from (value | {key: each} for key in value for each in spoiled(value[key]))
        elif isinstance(value, list) and value:
            yield from ([each] for each in spoiled(value[0]))

    outcomes = set()
    claims = [{"metadata": {"name": "data"}, "spec": {}}]
    for sample in (node("m"), pod("p"), workload("StatefulSet", "s", volumeClaimTemplates=claims)):
        for each in spoiled(sample):
            try:
                outcomes.add(type(simulate(save(tmp_path / "input", node("n"), each))))
            except InputError as error:
                assert str(error).startswith(f"{tmp_path}/input:")
                outcomes.add(InputError)
    assert len(outcomes) == 2


def test_a_failed_export_is_not_taken_for_an_empty_cluster(tmp_path):
    with pytest.raises(InputError, match="the input holds no objects"):
        simulate(save(tmp_path / "empty"))


def test_a_dump_from_a_newer_cluster_spoils_only_the_pod_that_berth_cannot_judge(tmp_path):
    stored = {"uid": "1", "creationTimestamp": "2030-01-01T00:00:00Z"}
    new = pod("new", metadata=stored, tolerations=[{"key": "k", "operator": "Matches"}])
    assert nodes_of(simulate(save(tmp_path / "input", node("n"), new, pod("p")))) == {"new": None, "p": "n"}


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(reading.LIMITS.size + 1)
    with pytest.raises(InputError, match="larger than the limit of 1,073,741,824 bytes"):
        simulate(tmp_path / "huge")


def test_a_dump_that_was_cut_short_says_where(tmp_path):
    text = json.dumps({"kind": "List", "items": [node(f"n{n}") for n in range(500)]}, indent=1)[:-20]
    (tmp_path / "cut").write_text(text)
    with pytest.raises(InputError, match=f"cut:{len(text.splitlines())}:\\d+: invalid JSON"):
        simulate(tmp_path / "cut")


def test_a_version_that_berth_does_not_read_is_noted(tmp_path):
    result = simulate(
        save(tmp_path / "input", node("n"), manifest("policy/v1beta1", "PodDisruptionBudget", "b"))
    )
    assert result.notes == [
        "Passed over 1 policy/v1beta1 PodDisruptionBudget: berth reads policy/v1 PodDisruptionBudget."
    ]


def test_a_manifest_is_applied_on_top_of_a_dump_in_either_order(tmp_path):
    dumped = node("n")
    dumped["metadata"] |= {"uid": "1", "creationTimestamp": "2030-01-01T00:00:00Z"}
    dump = save(tmp_path / "dump", dumped, pod("p", nodeSelector={"disk": "ssd"}))
    change = save(tmp_path / "change", manifest("v1", "Node", "n", {"labels": {"disk": "ssd"}}))
    assert nodes_of(simulate(dump)) == {"p": None}
    assert nodes_of(simulate(dump, change)) == nodes_of(simulate(change, dump)) == {"p": "n"}
