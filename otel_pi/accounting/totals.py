"""What calls add up to, and the one rule for when that is a lower bound."""

from collections.abc import Iterable
from operator import add
from typing import Self

from msgspec import Struct, convert, structs

from otel_pi.accounting.spend import Spend


class CallSums(Struct, array_like=True, kw_only=True, gc=False):
    """The figures that follow from the calls alone."""

    calls: int = 0
    turns: int = 0
    # Turns whose request was never sent, as when the guard blocks it.
    unsent_turns: int = 0
    compactions: int = 0
    # Pi writes no usage for these, though the provider may bill them.
    failed_compactions: int = 0
    unpriced_calls: int = 0
    incomplete_calls: int = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0
    cost: float = 0.0
    # A part of `cost`.
    estimated: float = 0.0
    # The cost as the files have it, before the user's terms and without estimates.
    recorded: float = 0.0

    @property
    def spend(self) -> Spend:
        return Spend(self.input, self.output, self.cache_read, self.cache_write, self.cost)


class Totals(CallSums, kw_only=True):
    # Two more parts of `cost`, which may overlap.
    subscription: float = 0.0
    delegated: float = 0.0
    # Above zero if a line or a file that may hold more of this spend could not be read.
    gaps: int = 0

    @classmethod
    def of(cls, sums: CallSums) -> Self:
        return cls(**{name: getattr(sums, name) for name in CallSums.__struct_fields__})

    @classmethod
    def from_row(cls, values: Iterable[float]) -> Self:
        """From a value for each field, in their order."""
        return convert(tuple(values), cls)

    @classmethod
    def sum_of(cls, parts: Iterable["Totals"]) -> Self:
        return cls.from_row(map(sum, zip(*map(structs.astuple, parts), strict=True)))

    @property
    def requests(self) -> int:
        return self.turns - self.unsent_turns

    @property
    def lower_bound(self) -> bool:
        return bool(
            self.unpriced_calls or self.incomplete_calls or self.failed_compactions or self.gaps
        )

    def __add__(self, other: "Totals") -> "Totals":
        return Totals.from_row(map(add, structs.astuple(self), structs.astuple(other)))
