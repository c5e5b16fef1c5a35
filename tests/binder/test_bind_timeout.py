"""A binding's timeout never reaches past the Lease."""

from scheduler.binder.bind_timeout import BindTimeout, longest_bind_timeout
from scheduler.config.settings import LeaderElection


def test_the_default_lease_outlasts_a_webhooks_default_timeout():
    assert longest_bind_timeout(LeaderElection()) == 12


def test_late_renewals_shorten_the_timeout_and_cancel_a_long_one():
    left = [13.0]
    timeout = BindTimeout(12, lambda: left[0])
    assert timeout.choose() == 12
    left[0] = 11.9
    assert not timeout.allows(12)
    assert timeout.choose() == 5
