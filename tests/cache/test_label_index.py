"""The indexes of labels and of selectors give what trying every one gives, and try few."""

import random

import numpy as np
import pytest

from scheduler.cache.label_index import LabelIndex
from scheduler.cache.namespace_set import NamespaceMask, Numbering, intersection
from scheduler.cache.selector_index import SelectorIndex
from scheduler.model.selectors import Requirement, Selector

VALUES = {"app": ["a", "b"], "tier": ["x", "y", "z"], "id": [str(number) for number in range(60)]}
NAMESPACES = [f"ns-{number}" for number in range(24)]


def some_labels(dice):
    return {key: dice.choice(values) for key, values in VALUES.items() if dice.random() < 0.8}


def some_selector(dice):
    def requirement():
        key, operator = dice.choice(list(VALUES)), dice.choice(["In", "NotIn", "Exists", "DoesNotExist"])
        count = dice.choice([1, dice.randint(0, len(VALUES[key]))])
        return Requirement(
            key, operator, tuple(dice.sample(VALUES[key], count)) if "In" in operator else None
        )

    return Selector(tuple(requirement() for _ in range(dice.randint(0, 3))))


def some_names(dice):
    return frozenset(dice.sample(NAMESPACES, dice.choice([0, 1, 5, 20])))


def some_namespaces(dice, numbering):
    mask = bytes([*(dice.random() < 0.5 for _ in range(20)), 0])
    return dice.choice([some_names(dice), NamespaceMask(numbering, mask, some_names(dice))])


@pytest.mark.parametrize("size", [10, 600])
def test_label_sets_are_selected_as_by_trying_each(size):
    dice, index, entries = random.Random(size), LabelIndex(), {}
    for step in range(200):
        if step % 50 == 0:
            numbering = Numbering({name: n for n, name in enumerate(dice.sample(NAMESPACES, 20))})
        while len(entries) < size:
            labels, namespace = some_labels(dice), dice.choice(NAMESPACES)
            entries[index.add(labels, namespace)] = labels, namespace
        for number in dice.sample(list(entries), dice.randint(0, 10)):
            index.remove(number)
            del entries[number]
        selector = some_selector(dice)
        limits = [some_namespaces(dice, numbering) for _ in range(2 * (step % 2))]
        found = index.select(selector, intersection(*limits) if limits else None)
        assert sorted(found if isinstance(found, list) else np.flatnonzero(found)) == sorted(
            number
            for number, (labels, namespace) in entries.items()
            if selector.matches(labels) and all(namespace in each for each in limits)
        )


def test_every_selector_that_matches_is_a_candidate_once():
    dice, index, items = random.Random(0), SelectorIndex(), {}
    for _ in range(300):
        item = dice.randrange(40)
        items[item] = some_selector(dice), some_names(dice), dice.choice([None, some_selector(dice)])
        index.add(item, *items[item])
        labels, namespace, namespace_labels = some_labels(dice), dice.choice(NAMESPACES), some_labels(dice)
        found = index.candidates(labels, namespace, namespace_labels)
        assert len(found) == len(set(found))
        assert set(found) >= {
            item
            for item, (selector, names, by_labels) in items.items()
            if selector.matches(labels)
            and (namespace in names or (by_labels is not None and by_labels.matches(namespace_labels)))
        }
    for item in items:
        index.remove(item)
    assert not index
