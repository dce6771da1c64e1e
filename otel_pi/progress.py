"""How long work tells of its progress."""

from collections.abc import Callable

# Told how much work is done, and how much there is in all.
Progress = Callable[[int, int], None]


def no_progress(done: int, work: int) -> None:
    """For work that nobody watches."""
