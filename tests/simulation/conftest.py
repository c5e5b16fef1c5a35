import pytest

from tests.simulation.running import answer, dumped, save


@pytest.fixture
def ask(tmp_path):
    """Takes the cluster, which is dumped, and then manifests and flags."""

    def ask(cluster, *rest, status=0):
        manifests = [each for each in rest if isinstance(each, dict)]
        files = [save(tmp_path / "cluster", *map(dumped, cluster))]
        files += [save(tmp_path / "change", *manifests)] if manifests else []
        return answer(*files, *(each for each in rest if not isinstance(each, dict)), status=status)

    return ask
