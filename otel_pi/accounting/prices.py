"""Rates, and the estimate that they give for a call."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from otel_pi.accounting.facts import DELEGATED_KINDS, Call
from otel_pi.clock import DAY

Pricing = Literal["reported", "estimated", "unpriced"]


class Rates(Struct, frozen=True, omit_defaults=True):
    """USD per million tokens, for prompts of more than `above` tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float | None = None
    above: int = 0


class RatePeriod(Struct, frozen=True, omit_defaults=True):
    """Tiers in rising order, in force from `since`, and only within `hours` (UTC) if given."""

    tiers: tuple[Rates, ...]
    since: int = 0
    hours: tuple[int, int] | None = None

    def includes(self, at: int) -> bool:
        if self.hours is None:
            return at >= self.since
        start, end = self.hours
        return at >= self.since and (at - start) % DAY < (end - start) % DAY


class RateCard(Struct, frozen=True):
    """A model's price and where it came from. Of the periods that apply, the last wins."""

    source: str
    key: str
    periods: tuple[RatePeriod, ...]

    def period(self, at: int) -> RatePeriod:
        return next((p for p in reversed(self.periods) if p.includes(at)), self.periods[0])

    def rates(self, at: int, prompt: int = 0) -> Rates:
        period = self.period(at)
        return next((t for t in reversed(period.tiers) if prompt > t.above), period.tiers[0])

    def estimate(self, call: Call) -> float:
        # A statement sums many requests, so its size says nothing about their tier.
        rates = self.rates(call.at, 0 if call.kind in DELEGATED_KINDS else call.spend.prompt)
        long_rate = rates.cache_write if rates.cache_write_1h is None else rates.cache_write_1h
        long_writes = min(call.cache_write_1h, call.cache_write)
        return (
            call.input * rates.input
            + call.output * rates.output
            + call.cache_read * rates.cache_read
            + (call.cache_write - long_writes) * rates.cache_write
            + long_writes * long_rate
        ) / 1e6


# From provider and model to their price, if they have one.
CardLookup = Callable[[str, str], RateCard | None]


def price(call: Call, card_for: CardLookup) -> tuple[Pricing, float]:
    if call.cost is not None or not call.spend:
        return "reported", call.cost or 0.0
    card = card_for(call.provider, call.model)
    return ("estimated", card.estimate(call)) if card else ("unpriced", 0.0)
