"""Split one session's calls by quarter hour into causes, which add up to their cost."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from otel_pi.accounting.causes.layers import (
    COPIED_HISTORY,
    FIRST_MESSAGE,
    PROMPTS,
    REPLIES,
    START,
    SUMMARIES,
    TOOL_RESULTS,
    UNEXPLAINED,
    Layer,
    Layers,
)
from otel_pi.accounting.causes.misses import MissFinder, renews_context
from otel_pi.accounting.causes.split import Split, Splitter
from otel_pi.accounting.causes.what_if import USED, WhatIf
from otel_pi.accounting.facts import (
    ASSISTANT,
    BRANCH_SUMMARY,
    CACHE_WARM,
    COMPACTION,
    Call,
    Fact,
    Prompt,
    ShellCommand,
    StartPart,
    Tool,
)
from otel_pi.accounting.plans import is_plan
from otel_pi.clock import QUARTER
from otel_pi.settings.anomalies import Thresholds

OUTPUT = "output"
CACHE_MISS = "cache_miss"
CACHE_WARMING = "cache_warming"
CAUSES = (
    *(OUTPUT, CACHE_MISS, START, PROMPTS, REPLIES),
    *(TOOL_RESULTS, SUMMARIES, CACHE_WARMING, UNEXPLAINED),
)
# Not a cause: its rows hold each run's cost, under the run's number.
RUN = "run"
# Between a miss's reason and what changed, in its row's name.
REASON_END = ": "
_OF_SIDE_CALL = {COMPACTION: SUMMARIES, BRANCH_SUMMARY: SUMMARIES, CACHE_WARM: CACHE_WARMING}


class CauseRow(Struct, array_like=True, gc=False):
    """The fields before `measure` are those of a `SpendRow` that a selection can name."""

    quarter: int
    provider: str
    model: str
    branch: str
    payer: str
    plan: bool
    # A cause, `RUN`, or a measure of `what_if`.
    measure: str
    name: str
    cost: float = 0.0
    # A part of the cost: what follows from the sizes of layers, or from a price list.
    estimated: float = 0.0
    tokens: int = 0
    count: int = 0


CAUSE_KEY = CauseRow.__struct_fields__[: CauseRow.__struct_fields__.index("cost")]


def causes_of(
    facts: Iterable[Fact],
    splitter: Splitter,
    thresholds: Thresholds,
    run_of: Callable[[Call], int],
    period: range,
) -> list[CauseRow]:
    """The facts are in their file's order. Those outside the period are context, and not cost."""
    analysis = _Analysis(splitter, thresholds, run_of, period)
    for fact in facts:
        analysis.feed(fact)
    return analysis.finish()


class _Analysis:
    def __init__(
        self,
        splitter: Splitter,
        thresholds: Thresholds,
        run_of: Callable[[Call], int],
        period: range,
    ) -> None:
        self._splitter, self._run_of, self._period = splitter, run_of, period
        self._layers, self._misses = Layers(), MissFinder()
        self._what_if = WhatIf(self._note, thresholds)
        # What has entered the context since the last request, each with its size if that is known.
        self._between: list[tuple[Layer, int | None]] = []
        self._last_output = 0
        self._is_first, self._was_summarised = True, False
        self._key: tuple[int, str, str, str, str, bool] | None = None
        self._rows: list[CauseRow] = []
        # To save memory, only the present quarter hour's rows can be found again.
        self._quarter = 0
        self._by_key: dict[object, dict[Layer, CauseRow]] = {}
        self._current: dict[Layer, CauseRow] = {}

    def feed(self, fact: Fact) -> None:
        if type(fact) is Tool:
            # A spool's results have no size.
            size = fact.intake.tokens if fact.intake and fact.intake.source else None
            self._between.append(((TOOL_RESULTS, fact.name), size))
            self._what_if.tool(fact)
        elif type(fact) is Call:
            self._call(fact)
        elif type(fact) is Prompt:
            self._between.append(((PROMPTS, ""), fact.tokens))
            self._misses.was_prompted = True
            self._what_if.prompt(fact.intake.skill if fact.intake else "")
        elif type(fact) is ShellCommand:
            self._between.append(((PROMPTS, "shell"), fact.intake.tokens if fact.intake else None))

    def finish(self) -> list[CauseRow]:
        self._settle()
        return self._rows

    def _note(self, measure: str, name: str, usd: float, tokens: int = 0, count: int = 1) -> None:
        row = self._row(measure, name)
        row.cost += usd
        row.tokens += tokens
        row.count += count

    def _row(self, measure: str, name: str) -> CauseRow:
        if (row := self._current.get((measure, name))) is None:
            key = self._key or (0, "", "", "", "", False)
            row = self._current[measure, name] = CauseRow(*key, measure, name)
            if self._key:
                self._rows.append(row)
        return row

    def _blame(self, cause: str, name: str, usd: float, is_measured: bool, tokens: int = 0) -> None:
        self._note(cause, name, usd, tokens)
        if not is_measured:
            self._row(cause, name).estimated += usd

    def _settle(self) -> None:
        for layer, usd in self._layers.take_costs():
            self._blame(*layer, usd, is_measured=False)
        for name in self._what_if.take_used():
            self._note(USED, name, 0.0)

    def _call(self, call: Call) -> None:
        payer, quarter = call.provider or call.payer, call.at // QUARTER
        plan = is_plan(payer, quarter * QUARTER, call.on_plan)
        is_selected = call.at in self._period
        key = (
            (quarter, call.provider, call.model, call.branch, payer, plan) if is_selected else None
        )
        if key != self._key:
            self._settle()
            if quarter != self._quarter:
                self._quarter, self._by_key = quarter, {}
            self._key, self._current = key, self._by_key.setdefault(key, {})
        split, found = self._splitter.split(call), self._misses.miss_of(call)
        if split.cost and (number := self._run_of(call)):
            self._note(RUN, str(number), split.cost, count=call.kind == ASSISTANT)
        prompt = call.input + call.cache_read + call.cache_write
        if call.kind != ASSISTANT or not (prompt or call.output):
            self._side_call(call, split)
            return
        miss = call.detail.miss if call.detail else found
        output = call.output * split.output
        missed = split.cost_of_miss(call, miss.tokens) if miss else 0.0
        self._blame(OUTPUT, "", output, split.is_measured, call.output)
        if miss:
            name = miss.reason + (miss.changed and REASON_END + miss.changed)
            self._blame(CACHE_MISS, name, missed, split.is_measured, miss.tokens)
        if call.detail and call.detail.start is not None:
            self._new_start(call.detail.start, prompt, call.detail.follows_copies)
        if prompt:
            self._grow_to(prompt, bool(call.detail and call.detail.follows_copies))
            self._layers.charge(max(split.cost - output - missed, 0.0))
            self._what_if.request(call, split, miss, self._layers.start_tokens, self._layers.scale)
            # Pi leaves a failed reply out of the next request.
            self._last_output = 0 if call.failed else call.output

    def _side_call(self, call: Call, split: Split) -> None:
        cause = _OF_SIDE_CALL.get(call.kind, UNEXPLAINED)
        if split.cost:
            name = (call.subagent or call.tool) if cause == UNEXPLAINED else ""
            self._blame(cause, name, split.cost, split.is_measured or split.cost == call.cost)
        if renews_context(call):
            self._misses.restart()
            self._what_if.restart()
            self._layers.keep_only_the_start()
            self._was_summarised = True

    def _new_start(self, parts: list[StartPart], prompt: int, follows_copies: bool) -> None:
        sizes = [size for _, size in self._between]
        text = sum(part.tokens for part in parts) + sum(filter(None, sizes))
        if self._is_first and prompt and text and not follows_copies:
            self._layers.scale = prompt / text
        self._layers.replace_start(parts)
        self._what_if.start(parts)

    def _grow_to(self, prompt: int, follows_copies: bool) -> None:
        layers, between = self._layers, self._between
        growth = prompt - layers.tokens
        if growth < 0:
            layers.shrink_to(prompt)
        elif self._is_first:
            own = FIRST_MESSAGE if layers.tokens else ""
            layers.add((START, COPIED_HISTORY if follows_copies else own), growth)
        elif self._was_summarised:
            layers.add((SUMMARIES, ""), growth)
        else:
            reply = min(growth, self._last_output) if between else growth
            layers.add((REPLIES, ""), reply)
            sizes = [size or 0 for _, size in between]
            if not sum(sizes) or any(size is None for _, size in between):
                sizes = [1] * len(between)
            share = (growth - reply) / (sum(sizes) or 1)
            for (layer, _), size in zip(between, sizes, strict=True):
                layers.add(layer, size * share)
        self._between, self._is_first, self._was_summarised = [], False, False
