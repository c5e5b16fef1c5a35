import itertools
import random

from scheduler.model.taints import Taint, Toleration, TolerationIndex, untolerated

KEYS, VALUES, EFFECTS = ["a", "b"], ["", "1", "5", "9", "x"], ["NoSchedule", "PreferNoSchedule"]


def test_indexed_tolerations_judge_as_the_plain_list_does():
    dice = random.Random(0)
    taints = [Taint(*fields) for fields in itertools.product(KEYS, VALUES, EFFECTS)]
    operators = ["", "Equal", "Exists", "Gt", "Gt", "Lt", "Lt"]
    every = [
        Toleration(*fields) for fields in itertools.product(["", *KEYS], operators, VALUES, ["", *EFFECTS])
    ]
    for _ in range(200):
        tolerations, soft = tuple(dice.sample(every, 8)), dice.random() < 0.5
        found = TolerationIndex(tolerations).untolerated(taints, soft=soft)
        assert found == untolerated(taints, tolerations, soft=soft)
