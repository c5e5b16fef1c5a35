import pytest

from scheduler.cache.cache import Cache
from scheduler.framework import Plugin
from scheduler.runtime.framework import SetupError
from tests.core.offline import enabling, offline
from tests.harness import objects


class ByTeam(Plugin):
    def setup(self):
        self.index = self.handle.add_indexer(self.handle.pods, "team", lambda pod: [pod.labels["team"]])

    def filter(self, state, pod, node):
        return None


class AlsoByTeam(ByTeam):
    pass


def test_stores_start_with_no_indexers():
    with pytest.raises(KeyError, match="the pods store has no indexer 'namespace'"):
        Cache().pods.index("namespace")


def test_a_taken_name_is_a_start_up_error_that_names_both_owners():
    with pytest.raises(SetupError, match=r"plugin AlsoByTeam .* indexer 'team' .* plugin ByTeam "):
        offline(plugins=[ByTeam, AlsoByTeam])


def test_one_plugin_in_two_profiles_shares_its_index():
    profiles = [enabling(ByTeam), {**enabling(ByTeam), "schedulerName": "second"}]
    first, second = offline(plugins=[ByTeam], config={"profiles": profiles}).frameworks.values()
    assert first.plugins["ByTeam"].index is second.plugins["ByTeam"].index


def test_an_indexer_that_raises_leaves_out_only_that_object():
    scheduler = offline(
        objects.pod("teamless"), objects.pod("member", labels={"team": "a"}), plugins=[ByTeam]
    )
    index = scheduler.cache.pods.index("team")
    assert [pod.name for pod in index["a"]] == ["member"]
    scheduler.apply(objects.pod("member"))
    assert list(index) == []
    assert len(scheduler.cache.pods) == 2
