"""PodDisruptionBudgets. As in kube-scheduler, preemption avoids breaking one, but may do so."""

from collections import Counter
from collections.abc import Iterable
from functools import partial

from scheduler.cache.events import Event
from scheduler.cache.selector_index import SelectorIndex
from scheduler.cache.trial import Trial
from scheduler.framework import Handle, Pod
from scheduler.model.selecting import POD_DISRUPTION_BUDGETS, PodDisruptionBudget


class DisruptionBudgets:
    def __init__(self, handle: Handle) -> None:
        self.store = handle.watch(POD_DISRUPTION_BUDGETS)
        self._selectors: SelectorIndex[str] = SelectorIndex()
        for budget in self.store:
            self._add(budget)
        handle._cache.subscribe(self._on_event, to=[POD_DISRUPTION_BUDGETS], first=True)
        self.spent: Counter[str] = Counter()
        """By budget, the disruptions that earlier members of the gang being tried have caused."""

    def covering(self, pod: Pod) -> list[PodDisruptionBudget]:
        """The budgets that the pod's eviction would count against. An empty selector covers its namespace."""
        found = (self.store.get(key) for key in self._selectors.candidates(pod.labels, pod.namespace))
        return [
            budget
            for budget in found
            if budget and budget.selector.matches(pod.labels) and pod.name not in budget.disrupted_pods
        ]

    def spend(self, pod: Pod, trial: Trial) -> None:
        """Count the pod's eviction until the trial is rolled back."""
        taken = Counter(budget.key for budget in self.covering(pod))
        self.spent += taken
        trial.on_rollback(partial(self.spent.__isub__, taken))

    def violating(self, pods: Iterable[Pod]) -> set[str]:
        """The UIDs of the pods that would break a budget, were these evicted in order."""
        violating: set[str] = set()
        spent: Counter[str] = Counter()
        for pod in pods if self.store else ():
            for budget in self.covering(pod):
                spent[budget.key] += 1
                if spent[budget.key] + self.spent[budget.key] > budget.disruptions_allowed:
                    violating.add(pod.uid)
        return violating

    def _on_event(self, event: Event) -> None:
        if event.new is None:
            self._selectors.remove(event.old.key)
        else:
            self._add(event.new)

    def _add(self, budget: PodDisruptionBudget) -> None:
        self._selectors.add(budget.key, budget.selector, (budget.namespace,))
