"""Tokens that a request paid for in full, though the request before had sent them already.

The count is Pi's own "Cache Re-billed". After a prompt of 50,000 tokens, one of 52,000 that reads
10,000 from the cache has missed 40,000.
"""

from msgspec import Struct

from otel_pi.accounting.facts import ASSISTANT, BRANCH_SUMMARY, CACHE_WARM, COMPACTION, Call
from otel_pi.accounting.prices import Rates

# A cache is kept in blocks, so a little is always left over.
NOISE_TOKENS = 1024


class MissCounter(Struct):
    """Takes a session's calls in the order of its file."""

    last: Call | None = None
    # Some providers never report a cache, and then nothing can be said.
    has_cache: bool = False

    def missed_by(self, call: Call) -> int:
        if call.kind in (COMPACTION, BRANCH_SUMMARY):
            self.last, self.has_cache = None, False
        prompt = call.input + call.cache_read + call.cache_write
        if call.kind not in (ASSISTANT, CACHE_WARM) or not prompt:
            return 0
        before, self.last = self.last, call
        self.has_cache |= call.input < prompt or call.kind == CACHE_WARM
        if before is None or call.kind == CACHE_WARM or not self.has_cache:
            return 0
        missed = (
            min(prompt, before.input + before.cache_read + before.cache_write) - call.cache_read
        )
        return missed if missed > NOISE_TOKENS else 0


def cost_of_miss(call: Call, missed: int, rates: Rates) -> float:
    """What these tokens cost beyond reading them from the cache."""
    paid = call.input * rates.input + call.cache_write * rates.cache_write
    return missed * max(paid / (call.input + call.cache_write) - rates.cache_read, 0.0) / 1e6
