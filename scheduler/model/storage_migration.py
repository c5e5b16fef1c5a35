"""In-tree volumes, as the CSI drivers that have taken them over see them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from scheduler.model.selectors import NodeSelector, NodeSelectorTerm, Requirement, Selector

ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"
ZONE_SEPARATOR = "__"


class Attachable(NamedTuple):
    """A volume as it counts towards a driver's limit."""

    driver: str
    handle: str
    if_migrated: str = ""
    """An in-tree plugin. The volume then counts only on nodes that list it as migrated."""


class Migration(NamedTuple):
    plugin: str
    driver: str
    id_field: str
    zone_key: str = ""
    """The driver's own label for zones, if node affinity is translated."""
    by_node: bool = False

    def attachable(self, handle: str) -> Attachable:
        return Attachable(self.driver, handle, self.plugin if self.by_node else "")


# By the source's field name. kube-scheduler translates neither azureFile nor vsphereVolume.
MIGRATIONS = {
    "awsElasticBlockStore": Migration(
        "kubernetes.io/aws-ebs", "ebs.csi.aws.com", "volumeID", "topology.ebs.csi.aws.com/zone"
    ),
    "gcePersistentDisk": Migration(
        "kubernetes.io/gce-pd", "pd.csi.storage.gke.io", "pdName", "topology.gke.io/zone"
    ),
    "cinder": Migration(
        "kubernetes.io/cinder",
        "cinder.csi.openstack.org",
        "volumeID",
        "topology.cinder.csi.openstack.org/zone",
    ),
    "azureDisk": Migration("kubernetes.io/azure-disk", "disk.csi.azure.com", "diskURI"),
    "portworxVolume": Migration(
        "kubernetes.io/portworx-volume", "pxd.portworx.com", "volumeID", by_node=True
    ),
}
MIGRATIONS_BY_PLUGIN = {migration.plugin: migration for migration in MIGRATIONS.values()}


def in_tree_attachable(source: str, spec: Mapping[str, Any], labels: Mapping[str, str]) -> Attachable | None:
    """`labels` are the PersistentVolume's; an inline volume has none."""
    migration = MIGRATIONS.get(source)
    if migration is None:
        return None
    handle = str(spec.get(migration.id_field, ""))
    if source == "awsElasticBlockStore" and handle.startswith("aws://"):
        handle = handle.rstrip("/").rpartition("/")[2]
    elif source == "gcePersistentDisk":
        zone, several, _ = (labels.get(BETA_ZONE) or labels.get(ZONE, "")).partition(ZONE_SEPARATOR)
        place = f"regions/{zone.rpartition('-')[0]}" if several else f"zones/{zone or 'UNSPECIFIED'}"
        handle = f"projects/UNSPECIFIED/{place}/disks/{handle}"
    elif source == "azureDisk" and str(spec.get("kind", "Managed")).lower() != "managed":
        return None
    return migration.attachable(handle)


def migrated_affinity(affinity: NodeSelector, labels: Mapping[str, str], zone_key: str) -> NodeSelector:
    """A volume's node affinity where the driver serves it: zones go by the driver's own label."""
    required = [rule for term in affinity.terms for rule in term.labels.requirements]
    keys = {rule.key for rule in required}
    zone = next((key for known in (keys, labels) for key in (ZONE, BETA_ZONE) if key in known), ZONE)
    renamed = {BETA_REGION: REGION} if zone == BETA_ZONE else {}
    added: tuple[Requirement, ...] = ()
    if any(rule.key == zone and rule.values for rule in required):
        renamed[zone] = zone_key
    elif zone in labels:
        added = (Requirement(zone_key, "In", tuple(labels[zone].split(ZONE_SEPARATOR))),)

    def translated(term: NodeSelectorTerm) -> NodeSelectorTerm:
        rules = (replace(rule, key=renamed.get(rule.key, rule.key)) for rule in term.labels.requirements)
        return NodeSelectorTerm(Selector((*rules, *added)), term.name)

    return NodeSelector(tuple(map(translated, affinity.terms)))
