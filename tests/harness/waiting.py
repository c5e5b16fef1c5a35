"""Waiting for a condition, never for a fixed time.

A check is a function. It fails by raising AssertionError or by returning something falsy, None included;
so one that is made of asserts ends with `return True`.
"""

import time

PATIENCE = 60  # Generous for a loaded machine, yet far below the queue's five-minute flush.


def eventually(check, timeout=PATIENCE, interval=0.05):
    """Poll until `check` passes, and return its value."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        expired = time.monotonic() > deadline
        try:
            return _passed(check)
        except AssertionError as failure:
            if expired:
                raise AssertionError(f"still failing after {timeout:g} s: {failure}") from failure
        time.sleep(interval)
        interval = min(interval * 1.3, max(interval, 0.25))


def hold(check, duration=1.5, interval=0.1):
    """Require that `check` passes now, and all through `duration` seconds."""
    __tracebackhide__ = True
    deadline = time.monotonic() + duration
    while time.monotonic() < deadline:
        _passed(check)
        time.sleep(interval)
    return _passed(check)


def _passed(check):
    __tracebackhide__ = True
    value = check()
    assert value, f"the check returned {value!r}"
    return value
