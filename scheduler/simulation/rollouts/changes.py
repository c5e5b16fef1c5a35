"""What becomes of a workload's pods when its spec has changed."""

from scheduler.model.selecting import REPLICA_SETS
from scheduler.simulation.departures import evict
from scheduler.simulation.objects import Entry, Manifest, Objects, controller_of, dig, selector_of, some
from scheduler.simulation.rollouts import templates
from scheduler.simulation.rollouts.plans import Plan, Strategy, in_order_of_deletion, strategy_of


class Changes:
    def __init__(self, objects: Objects, *, enabled: bool) -> None:
        self._objects = objects
        self._enabled = enabled
        self._not_comparable: list[str] = []
        self._not_applied: list[str] = []
        self._known_by_pods: list[str] = []

    def scale_down(
        self, workload: Entry, pods: list[Entry], surplus: list[Entry] | None = None
    ) -> list[Entry]:
        """Returns the pods that stay. The surplus is chosen as a ReplicaSet would, unless it is given."""
        replicas = workload.spec.get("replicas")
        if replicas is None or (
            workload.before and dig(workload.before, "spec").get("replicas", 1) <= replicas
        ):
            return pods
        if surplus is None:
            surplus = in_order_of_deletion(pods)[: len(pods) - replicas] if len(pods) > replicas else []
        return self.delete(workload, pods, surplus)

    def delete(self, workload: Entry, pods: list[Entry], unwanted: list[Entry]) -> list[Entry]:
        """Returns the pods that stay. Only a manifest that changes a dumped cluster deletes any."""
        is_change = not workload.stored and (workload.before or all(pod.stored for pod in pods))
        if not (self._enabled and is_change and unwanted):
            return pods
        evict(self._objects, unwanted, "scale-down", replaced=False)
        gone = {pod.name for pod in unwanted}
        return [pod for pod in pods if pod.name not in gone]

    def sort_out(
        self, workload: Entry, pods: list[Entry], replicas: int
    ) -> tuple[Strategy | None, list[Entry], list[Entry]]:
        """The strategy of its rollout if there is one, the pods that this replaces, and the others."""
        if workload.before and workload.spec["template"] != dig(workload.before, "spec", "template"):
            self._check_is_whole(workload)
        old = templates.outdated(self._objects, workload, pods) if self._enabled else []
        if not old:
            if pods and self._enabled:
                self._note_doubts(workload, pods[0])
            return None, [], list(pods)
        if (strategy := strategy_of(workload, replicas)) is None:
            why = "is paused" if workload.spec.get("paused") else "is updated OnDelete"
            self._objects.notes.append(f"{workload} {why}, so its pods keep their old template.")
            return None, [], list(pods)
        names = {pod.name for pod in old}
        return strategy, old, [pod for pod in pods if pod.name not in names]

    def roll_out(
        self, workload: Entry, strategy: Strategy, current: list[Entry], old: list[Entry], new: list[Entry]
    ) -> None:
        for pod in new:
            pod.held = True
        self._objects.rollouts.append(Plan(workload, strategy, current, old, new))
        if dig(workload.spec, "strategy", "canary").get("steps"):
            self._objects.notes.append(
                f"Each step of {workload} is taken to be promoted, and to need no pods of its own."
            )

    def drop_evicted(self, stateful_set: Entry, pods: list[Entry]) -> list[Entry]:
        """Returns the pods that stay. Under OnDelete, an evicted pod comes back with the new template."""
        if not self._enabled or dig(stateful_set.spec, "updateStrategy").get("type") != "OnDelete":
            return pods
        evicted = {each.key for each in self._objects.evictions if each.cause != "repack"}
        old = templates.outdated(self._objects, stateful_set, [pod for pod in pods if pod.key in evicted])
        for pod in old:
            self._objects.remove(pod)
        gone = {pod.name for pod in old}
        return [pod for pod in pods if pod.name not in gone]

    def note_if_ignored(self, workload: Entry) -> None:
        """For the kinds that have no rollouts."""
        before = dig(workload.before or {}, "spec", "template")
        if before and templates.differ(_without_labels(before), _without_labels(workload.spec["template"])):
            self._objects.warn(
                f"{workload} exists already, and a change of its template replaces none of its pods. "
                "To place its pods anew, give it another name."
            )

    def finish(self) -> None:
        if self._not_comparable:
            self._objects.notes.append(
                f"No rollout was simulated for {some(self._not_comparable)}: only fields that a snapshot "
                "leaves out, such as commands, may have changed. A new annotation on the template forces one."
            )
        if self._known_by_pods:
            self._objects.notes.append(
                f"No rollout was simulated for {some(self._known_by_pods)}: the input has only the pods to "
                "compare with, and these do not show every change, such as a rule that was removed."
            )
        if self._not_applied:
            self._objects.notes.append(
                f"The pods of {some(self._not_applied)} differ from their template. No rollout was "
                "simulated, as the workload is a dump; to change it, give a manifest with no uid."
            )

    def _check_is_whole(self, workload: Entry) -> None:
        """A patch for `kubectl patch` would make pods that ask for less than the real ones."""
        template, advice = workload.spec["template"], "a template replaces the old one, so give all of it"
        if not template["spec"].get("containers"):
            raise workload.origin.error(f"required; {advice}", ("spec", "template", "spec", "containers"))
        if not selector_of(workload).matches(dig(template, "metadata", "labels")):
            self._objects.warn(f"The template of {workload} lacks the labels of its selector; {advice}.")

    def _note_doubts(self, workload: Entry, pod: Entry) -> None:
        if templates.may_differ_unseen(workload):
            self._not_comparable.append(str(workload))
        is_direct_owner = controller_of(pod)[0] == workload.manifest["kind"]
        if workload.stored and is_direct_owner and templates.departs(pod, workload.spec["template"]):
            self._not_applied.append(str(workload))
        replica_set = self._objects.get(REPLICA_SETS, controller_of(pod)[1], pod.namespace)
        if pod.stored and not (workload.stored or workload.before or replica_set):
            self._known_by_pods.append(str(workload))


def _without_labels(template: Manifest) -> Manifest:
    """The API server adds some to a Job's."""
    return {"spec": template.get("spec")}
