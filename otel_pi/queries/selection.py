"""Which spend a question is about."""

from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from otel_pi import limits
from otel_pi.clock import QUARTER


class Period(NamedTuple):
    """From `since` up to, but not including, `until`."""

    since: int = 0
    until: int = limits.LATEST_MS

    def whole_quarters(self) -> tuple[int, int]:
        """The number of the first quarter hour that it covers whole, and that after the last."""
        return -(-self.since // QUARTER), self.until // QUARTER

    def cut_quarters(self) -> set["Period"]:
        """Its parts of the quarter hours that it does not cover whole."""
        first, last = (quarter * QUARTER for quarter in self.whole_quarters())
        edges = {
            Period(self.since, min(first, self.until)),
            Period(max(last, self.since), self.until),
        }
        return {edge for edge in edges if edge.since < edge.until}

    def starting_by(self, moment: int) -> "Period":
        """Without what lies before the moment."""
        return self._replace(since=min(max(self.since, moment), self.until))


ALL_TIME = Period()


class Selection(NamedTuple):
    """A period and filters. Spend is selected if it passes all of them."""

    period: Period = ALL_TIME
    # By dimension, the values of which it must have one. Each may be a glob.
    where: Mapping[str, Sequence[str]] = MappingProxyType({})
    # The number of a root, for its whole tree; or the numbers of particular sessions.
    root: int | None = None
    sessions: Collection[int] | None = None

    @property
    def is_of_any_session(self) -> bool:
        return self.root is None and self.sessions is None

    def narrowed(self, dimension: str, *values: str) -> "Selection":
        return self._replace(where={**self.where, dimension: values})


EVERYTHING = Selection()
