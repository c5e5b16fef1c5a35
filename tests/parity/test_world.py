"""The generator, with no cluster."""

from tests.parity.world import World


def history(seed):
    world = World(seed)
    return world.config, world.objects, [(world.pod(), world.change()) for _ in range(100)]


def test_a_seed_fixes_the_whole_history():
    assert history(1) == history(1)
    assert history(1) != history(2)


def test_every_kind_of_change_happens():
    changes = [change for seed in range(3) for _, change in history(seed)[2]]
    assert {(each.manifest["kind"], each.verb, each.subresource) for each in changes} == {
        *((kind, verb, None) for kind in ("Pod", "Node") for verb in ("create", "patch", "delete")),
        ("Pod", "terminate", None),
        ("Pod", "patch", "status"),
        ("Node", "patch", "status"),
    }
