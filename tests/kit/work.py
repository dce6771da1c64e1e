"""Count work, where a benchmark would time it."""

import sys


def work_of(ledger, action):
    """The Python functions that are called, plus the steps that SQLite takes."""
    count = 0

    def step(*_):
        nonlocal count
        count += 1

    ledger._connection.set_progress_handler(step, 1)
    sys.setprofile(step)
    try:
        action()
    finally:
        sys.setprofile(None)
        ledger._connection.set_progress_handler(None, 1)
    return count


def assert_level(small, large):
    """`large` was counted with several times the history."""
    assert large < 1.1 * small
