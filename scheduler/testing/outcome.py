"""What became of one pod, and why."""

from dataclasses import dataclass, field


@dataclass(frozen=True, repr=False)
class Outcome:
    """Of the pod's latest attempt. It prints as the whole story, so `assert ..., outcome` explains itself."""

    node: str | None = None
    message: str = ""
    """Of the PodScheduled condition, if the pod is not placed."""
    reason: str = ""
    attempts: int = 0
    gated: bool = False
    """PreEnqueue keeps the pod out of the queue."""
    victims: tuple[str, ...] = ()
    """The names of the pods that it preempts. They stay until the test deletes them."""
    rejections: dict[str, list[str]] = field(default_factory=dict)
    """The filters' messages, by node."""
    scores: dict[str, dict[str, float]] = field(default_factory=dict)
    """Before weighting, by plugin and then by node. Nothing is scored unless several nodes are feasible."""

    def __repr__(self) -> str:
        lines = [self._headline()]
        lines += [f"  {node} rejected: {', '.join(messages)}" for node, messages in self.rejections.items()]
        for plugin, scores in self.scores.items():
            lines.append(f"  {plugin} scored {', '.join(f'{node}: {each}' for node, each in scores.items())}")
        return "\n".join(lines)

    def _headline(self) -> str:
        if self.node:
            return f"placed on {self.node}"
        return f"pending: {self.message}" + (f" Victims: {', '.join(self.victims)}" if self.victims else "")
