import pytest

from tests.gangs.support import LABEL, group
from tests.teams.support import GPU, World, gpu_node, job, jobs, team


@pytest.mark.parametrize("order", [1, -1], ids=["PodGroup first", "launcher first"])
@pytest.mark.parametrize(("gpus", "left"), [(4, 4), (5, 8)])
def test_a_launcher_reclaims_its_gangs_min_resources_within_the_share(gpus, left, order):
    world = World(gpu_node("a"), team("red"), team("blue"), *jobs("blue", 8))
    launcher = job("launcher", 0, cpu=1, team="red", labels={LABEL: "g"})
    world.apply(*[group("g", 1, minResources={GPU: str(gpus)}), launcher][::order])
    assert world.come_to_rest().running() == {"blue": left}
    assert bool(world.node_of("launcher")) == (left == 4)
    world.end(*list(world.manifests))
    assert not world.cluster.scheduler.teams.accounts.demand.resources
