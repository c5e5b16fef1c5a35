"""The base class of plugins. Its methods are the extension points, in the order in which a pod meets them."""

from collections.abc import Iterable, Set
from typing import Any, ClassVar

from numpy.typing import NDArray

from scheduler.cache.nodes import Mask, Nodes
from scheduler.framework.diagnosis import Diagnosis
from scheduler.framework.filters import Reads
from scheduler.framework.gang_kinds import GangKind
from scheduler.framework.handle import Handle
from scheduler.framework.hints import Hint
from scheduler.framework.post_filter_results import Preemption, ProposedWrites
from scheduler.framework.state import CycleState
from scheduler.framework.status import Status
from scheduler.model.node import Node
from scheduler.model.pod import Pod

MAX_SCORE = 100


class Plugin:
    """Override the points that the policy needs, and enable the class by its name in the config.

    Each profile has an instance of its own. To take arguments from the config, annotate `args` with
    a dataclass. Every method runs on the one event loop and must not block: do I/O in `run`.
    """

    args: Any = None
    handle: Handle
    call_timeout: ClassVar[float] = 2.0
    """Seconds for which one call may hold the event loop. A per-node point's nodes count as one call."""
    await_timeout: ClassVar[float] = 30.0
    """Seconds that `pre_bind`, `bind` or `post_bind` may take for one pod."""
    fractional_scores: ClassVar[bool] = False
    """Keep the fractions of this plugin's scores. A score below 1 then serves to break ties."""
    filter_reads: ClassVar[Reads] = Reads.ANYTHING
    """Experimental."""

    def setup(self) -> None:
        """Called once, with `args` and `handle` set, while the stores are still empty."""

    async def run(self) -> None:
        """A background task for as long as the daemon lives. It is started again if it fails."""

    def hints(self) -> Iterable[Hint] | None:
        """When to retry the pods that this plugin rejects.

        None means on any change to a node, to a placed pod, to the pod itself or to a watched resource.
        """
        return None

    def gang_kinds(self) -> Iterable[GangKind]:
        """Further kinds of workload whose pods are placed as gangs. Called once, after `setup`."""
        return ()

    def pre_enqueue(self, pod: Pod) -> Status | None:
        """A rejection keeps the pod out of the queue until a hint fires."""
        return None

    def predict_run_time(self, pod: Pod) -> float | None:
        """The seconds that the pod will probably run, or None to leave it to its time limit.

        It is asked once for each pod. The answer affects the order and expected starts, and never an
        eviction.
        """
        return None

    def record_run_time(self, pod: Pod, seconds: float) -> None:
        """For a plugin that predicts: a pod of its profile has ended, and not by an eviction."""

    def queue_sort_key(self, pod: Pod) -> tuple[float | str, ...]:
        """Pods with lower keys go first."""
        raise NotImplementedError

    def pre_filter(self, state: CycleState, pod: Pod) -> Status | Set[str] | None:
        """Prepare for Filter, skip it, reject the pod, or return the names of the only nodes worth trying."""
        return None

    def filter(self, state: CycleState, pod: Pod, node: Node) -> Status | None:
        """Reject one node. It may be asked more than once, during trials."""
        return None

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterable[tuple[Mask, Status]]:
        """Filter in array form: yield, for each reason, the mask of the nodes that it rejects."""
        return ()

    def post_filter(
        self, state: CycleState, pod: Pod, diagnosis: Diagnosis
    ) -> Preemption | ProposedWrites | Status | None:
        """No node fits: propose a preemption, or add a Status's message to the refusal."""
        return None

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        """Prepare for Score on the feasible nodes, or skip it."""
        return None

    def score(self, state: CycleState, pod: Pod, node: Node) -> float:
        """From 0 to 100, once normalized. Higher is better. See `fractional_scores`."""
        return 0

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> NDArray[Any] | int | None:
        """Score in array form: a score for each node, one for all of them, or None to skip."""
        return None

    def normalize_scores(self, state: CycleState, pod: Pod, scores: NDArray[Any]) -> NDArray[Any]:
        """Bring this plugin's scores into the range from 0 to 100."""
        return scores

    def reserve(self, state: CycleState, pod: Pod, node: Node) -> Status | None:
        """The pod now counts on this node, ahead of its binding."""
        return None

    def unreserve(self, state: CycleState, pod: Pod, node: Node) -> None:
        """The pod will not be bound after all. Called even if this plugin's `reserve` was not."""

    def permit(self, state: CycleState, pod: Pod, node: Node) -> Status | None:
        """Let the binding go ahead, reject it, or return `Status.wait`."""
        return None

    async def pre_bind(self, state: CycleState, pod: Pod, node: Node) -> Status | None:
        """Work that must succeed before the binding. Other pods go on meanwhile."""
        return None

    async def bind(self, state: CycleState, pod: Pod, node: Node) -> Status | None:
        """Bind the pod, or return `Status.skip()` to leave it to the next Bind plugin."""
        return Status.skip()

    async def post_bind(self, state: CycleState, pod: Pod, node: Node) -> None:
        """The pod is bound."""

    def _rules_out(self, pod: Pod, node: Node) -> bool:
        """True only if this filter rejects the node, and a hint fires once it no longer does.

        Experimental.
        """
        return False

    def _depends_on(self, pod: Pod, other: Pod) -> bool:
        """Whether this filter's verdict on `pod` can change when `other` comes or goes. Experimental."""
        return True
