"""What facts and steps add to the counters and histograms."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence

from otel_pi.accounting.context.intake import read_in
from otel_pi.accounting.facts import ASSISTANT, Fact
from otel_pi.accounting.prices import CardLookup
from otel_pi.accounting.rollup import PROMPTS, roll_up
from otel_pi.accounting.spend import Spend
from otel_pi.accounting.steps import (
    CallStep,
    RunStep,
    Step,
    ToolStep,
    TurnStep,
)
from otel_pi.ledger.series import Exemplar, Labels, Series, SeriesKey
from otel_pi.ledger.sessions import Session
from otel_pi.telemetry import catalogue as metrics
from otel_pi.telemetry.catalogue import Metric
from otel_pi.telemetry.labels import Slots, gen_ai_provider


class Increments:
    def __init__(self) -> None:
        self.series: dict[tuple[Metric, Labels], Series] = {}
        self.has_estimates = False
        self._last_timed: dict[tuple[Metric, Labels], Step] = {}
        self._read_in: Counter[tuple[Labels, tuple[str, str, str]]] = Counter()

    def count(self, metric: Metric, labels: Labels, amount: float = 1) -> None:
        found = self.series.get((metric, labels))
        if found is None:
            self.series[metric, labels] = Series(amount)
        else:
            found.value += amount

    def observe(self, metric: Metric, labels: Labels, value: float) -> None:
        found = self.series.get((metric, labels))
        if found is None:
            found = self.series[metric, labels] = Series(0.0, [0] * (len(metric.bounds) + 1))
        assert found.buckets is not None
        found.value += value
        found.buckets[bisect_left(metric.bounds, value)] += 1

    def time(self, metric: Metric, labels: Labels, step: Step) -> None:
        self.observe(metric, labels, (step.end - step.start) / 1000)
        self._last_timed[metric, labels] = step

    def fitted(self, slots: Slots, most_names: int) -> dict[SeriesKey, Series]:
        for timed, step in self._last_timed.items():
            seconds = (step.end - step.start) / 1000
            self.series[timed].exemplar = Exemplar(seconds, step.end, step.trace.key, step.id)
        merged: dict[SeriesKey, Series] = {}
        for (metric, labels), increment in self.series.items():
            merged.setdefault((metric.name, slots.fit(metric, labels)), Series()).absorb(increment)
        # Of the names that turn up together, the largest get the free slots.
        for (project, origin), tokens in self._read_in.most_common():
            key = metrics.SOURCE_TOKENS.name, slots.fit_source(project, *origin, most_names)
            merged.setdefault(key, Series()).value += tokens
        return merged

    def add_facts(self, session: Session, facts: Sequence[Fact], card_for: CardLookup) -> None:
        """The same sums as the reports', so that the two cannot disagree."""
        project = session.agent, session.project
        rollup = roll_up(facts, card_for)
        for row in rollup.spend:
            _, provider, model_name, kind, pricing, _, tool, *_ = row
            calls, incomplete, plain, output, read, write, reasoning, cost = row[-8:]
            model, spend = (*project, provider, model_name), Spend(plain, output, read, write)
            for token_type, amount in spend.by_type().items():
                self.count(metrics.TOKENS, (*model, kind, token_type), amount)
                if tool:
                    self.count(metrics.NESTED_TOKENS, (*project, tool, token_type), amount)
            if pricing == "reported":
                self.count(metrics.COST, (*model, kind, pricing), cost)
            elif pricing == "unpriced":
                self.count(metrics.UNPRICED_CALLS, model, calls)
            else:
                self.has_estimates = True
            if tool:
                self.count(metrics.NESTED_COST, (*project, tool), cost)
            if reasoning:
                self.count(metrics.REASONING_TOKENS, model, reasoning)
            if incomplete:
                self.count(metrics.INCOMPLETE_CALLS, model, incomplete)
            if kind == ASSISTANT:
                self.count(metrics.TURNS, model, calls)
        for _, tool, calls, errors in rollup.activity:
            if tool == PROMPTS:
                self.count(metrics.PROMPTS, project, calls)
            else:
                self.count(metrics.TOOL_CALLS, (*project, tool), calls)
                self.count(metrics.TOOL_ERRORS, (*project, tool), errors)
        for origin, tokens in read_in(facts):
            self._read_in[project, origin] += tokens

    def add_steps(self, session: Session, steps: Iterable[Step]) -> None:
        project = session.agent, session.project
        for step in steps:
            for anomaly in step.anomalies:
                self.count(metrics.ANOMALIES, (*project, anomaly.rule))
            for metric, labels_of in metrics.STEP_COUNTERS[type(step)]:
                if (labels := labels_of(step)) is not None:
                    self.count(metric, (*project, *labels))
            if type(step) is ToolStep:
                if step.ran:
                    self.time(metrics.TOOL_DURATION, (session.agent, step.tool.name), step)
                for nested in step.tool.nested:
                    self.count(metrics.NESTED_CALLS, (*project, nested.name))
            elif type(step) is CallStep and step.call.kind == ASSISTANT:
                self._add_reply(session.agent, step)
            elif type(step) is TurnStep and not (step.estimated or step.reply.phantom):
                model = (*project, step.reply.provider, step.reply.model)
                self.time(metrics.TURN_DURATION, model, step)
            elif type(step) is RunStep and not step.estimated:
                self.time(metrics.RUN_DURATION, project, step)

    def _add_reply(self, agent: str, step: CallStep) -> None:
        call = step.call
        if call.observed and call.observed.first_token is not None:
            agent_and_model = agent, call.provider, call.model
            self.observe(metrics.FIRST_TOKEN, agent_and_model, call.observed.first_token / 1000)
        request = (
            "chat",
            gen_ai_provider(call.provider),
            call.request_model or call.model,
            call.model,
        )
        if not step.estimated:
            self.time(metrics.CLIENT_DURATION, (*request, call.error), step)
        prompt = call.input + call.cache_read + call.cache_write
        if (prompt or call.output) and not call.incomplete:
            self.observe(metrics.CLIENT_TOKENS, (*request, "input"), prompt)
            self.observe(metrics.CLIENT_TOKENS, (*request, "output"), call.output)
