"""For QueueingHints: which node labels a change touches, and which of them a pod reads."""

from scheduler.framework import Node, Pod
from scheduler.model.selectors import NodeSelector


def changed_labels(old: Node, new: Node | None) -> list[str]:
    """Their keys. A deleted node loses them all."""
    return sorted({key for key, _ in old.labels.items() ^ (new.labels if new else {}).items()})


def labels_read_by(selector: NodeSelector | None) -> list[str]:
    return [rule.key for term in (selector.terms if selector else ()) for rule in term.labels.requirements]


def labels_selected_on(pod: Pod) -> list[str]:
    """By its `nodeSelector` and its required node affinity."""
    return [rule.key for rule in pod.node_selector.requirements] + labels_read_by(pod.node_affinity.required)
