"""What the ledger keeps of an entry: numbers and names, never text.

Facts are stored as arrays in field order, so a new field goes last and has a default.
"""

from typing import Literal

import msgspec
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from otel_pi.accounting.spend import NOTHING, Spend

ASSISTANT = "assistant"
COMPACTION = "compaction"
BRANCH_SUMMARY = "branch_summary"
TOOL = "tool"
SUBAGENT = "subagent"
DELEGATED_KINDS = (TOOL, SUBAGENT)

_encode = msgspec.msgpack.Encoder().encode


def identity(*content: object) -> int:
    """A 63-bit key, the same for every copy of an entry."""
    return xxh3_64_intdigest(_encode(content)) >> 1


class BaseFact(Struct, array_like=True, omit_defaults=True, gc=False):
    key: int
    # When the entry was made, which is when its money counts as spent.
    at: int
    # How long before that its message began. Copies share `at - lead`, if not always `at`.
    lead: int


class Call(BaseFact, tag=0):
    """Paid model work: one request, or several that were reported together."""

    provider: str = ""
    model: str = ""
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    # None when no cost above zero was recorded, which leaves the call to be priced.
    cost: float | None = None
    stop: str = ""
    tool_calls: int = 0
    duration: int | None = None
    response_id: str = ""
    thinking: str = ""
    reasoning: int | None = None
    cache_write_1h: int = 0
    kind: str = ASSISTANT
    # Some or all of the usage was not recorded, so the figures are a lower bound.
    incomplete: bool = False
    error: str = ""
    http_status: int = 0
    # Set only where it differs from the model that answered.
    request_model: str = ""
    tokens_before: int = 0
    # For delegated work: the tool's name, the key of its result, the subagent and its extension.
    tool: str = ""
    via: int = 0
    subagent: str = ""
    source: str = ""
    # The part of a report that no child file accounts for. It changes as files arrive.
    derived: bool = False

    @property
    def spend(self) -> Spend:
        return Spend(self.input, self.output, self.cache_read, self.cache_write, self.cost or 0.0)

    @property
    def failed(self) -> bool:
        return self.stop in ("error", "aborted")

    @property
    def phantom(self) -> bool:
        """Pi writes an empty, aborted reply for a request that it never sent."""
        return self.stop == "aborted" and not self.incomplete and not self.spend

    def with_spend(self, spend: Spend) -> "Call":
        return msgspec.structs.replace(
            self,
            input=spend.input,
            output=spend.output,
            cache_read=spend.cache_read,
            cache_write=spend.cache_write,
            cache_write_1h=min(self.cache_write_1h, spend.cache_write),
            cost=None if self.cost is None else spend.cost,
        )


class NestedTool(Struct, array_like=True, gc=False):
    name: str
    failed: bool
    duration: int | None


class Tool(BaseFact, tag=1):
    name: str = ""
    call_id: str = ""
    duration: int | None = None
    failed: bool = False
    nested: tuple[NestedTool, ...] = ()


class Prompt(BaseFact, tag=2):
    pass


class Retry(BaseFact, tag=3):
    """Pi took a failed reply out of the context, in order to try again."""


class Report(BaseFact, tag=4):
    """What a parent says about delegated work: a running total, a claim on a file, or both."""

    source: str = ""
    # Runs of one group share child files.
    group: str = ""
    # Reports of one run are cumulative.
    run: str = ""
    spend: Spend = NOTHING
    # The mark by which a child is recognised; see `delegation.tree`.
    claim: str = ""
    # A file, folder or glob outside the roots that has to be followed.
    follow: str = ""
    # Which children repeat the report's figures; see `delegation.reconcile`.
    covers: Literal["members", "descendants", "children", "source"] = "members"
    provider: str = ""
    model: str = ""
    duration: int | None = None
    tool: str = ""
    via: int = 0
    subagent: str = ""
    # Whether the report gave any figure, be it zero.
    measured: bool = False


Fact = Call | Tool | Prompt | Retry | Report
