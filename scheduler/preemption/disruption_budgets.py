"""PodDisruptionBudgets. As in kube-scheduler, preemption avoids breaking one, but may do so."""

from collections import Counter
from collections.abc import Iterable
from functools import partial

from scheduler.cache.bounded import Bounded
from scheduler.cache.selector_index import SelectorIndex
from scheduler.cache.trial import Trial
from scheduler.framework import Handle, Pod
from scheduler.model.selecting import POD_DISRUPTION_BUDGETS, PodDisruptionBudget


class DisruptionBudgets:
    def __init__(self, handle: Handle) -> None:
        self.store = handle.watch(POD_DISRUPTION_BUDGETS)
        self._by_namespace = handle._cache.shared_index(
            self.store, "namespace", lambda each: (each.namespace,)
        )
        self._selectors: Bounded[tuple[str, int], SelectorIndex[str]] = Bounded(4096)
        self.spent: Counter[str] = Counter()
        """By budget, the disruptions that earlier members of the gang being tried have caused."""

    def covering(self, pod: Pod) -> list[PodDisruptionBudget]:
        """The budgets that the pod's eviction would count against. An empty selector covers its namespace."""
        if pod.namespace not in self._by_namespace:
            return []
        found = (self.store.get(key) for key in self._index(pod.namespace).candidates(pod.labels))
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

    def _index(self, namespace: str) -> SelectorIndex[str]:
        key = namespace, self.store.version
        index = self._selectors.get(key)
        if index is None:
            index = self._selectors.put(key, SelectorIndex())
            for budget in self._by_namespace[namespace]:
                index.add(budget.key, budget.selector)
        return index
