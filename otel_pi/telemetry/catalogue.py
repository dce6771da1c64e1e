"""Every metric, declared once. The exposition, the docs and the dashboards' tests read this."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from otel_pi.accounting.facts import COMPACTION, Call
from otel_pi.accounting.steps import CallStep, FailedCompactionStep, RunStep, Step, TurnStep
from otel_pi.ledger.series import Labels

Kind = Literal["counter", "gauge", "histogram"]
S = TypeVar("S", bound=Step)


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    kind: Kind
    unit: str
    help: str
    # Besides these, every series has `host`.
    labels: tuple[str, ...] = ()
    bounds: tuple[float, ...] = ()

    @property
    def prometheus_name(self) -> str:
        """The same by scrape and by OTLP, as long as the unit is `s` or in braces."""
        name = self.name.replace(".", "_") + ("_seconds" if self.unit == "s" else "")
        return name + ("_total" if self.kind == "counter" else "")


METRICS: list[Metric] = []
STEP_COUNTERS: dict[type, list[tuple[Metric, Callable[[Any], Labels | None]]]] = defaultdict(list)


def _declare(
    kind: Kind, name: str, unit: str, labels: str, text: str, bounds: tuple[float, ...] = ()
) -> Metric:
    METRICS.append(Metric(name, kind, unit, text, tuple(labels.split()), bounds))
    return METRICS[-1]


def counter(name: str, unit: str, labels: str, text: str) -> Metric:
    return _declare("counter", name, unit, labels, text)


def step_counter(
    name: str,
    unit: str,
    labels: str,
    text: str,
    kind: type[S],
    labels_of: Callable[[S], Labels | None],
) -> Metric:
    """Counts the steps of one kind for which `labels_of` gives values, by agent and project too."""
    metric = counter(name, unit, f"{_PROJECT} {labels}", text)
    STEP_COUNTERS[kind].append((metric, labels_of))
    return metric


def gauge(name: str, unit: str, labels: str, text: str) -> Metric:
    return _declare("gauge", name, unit, labels, text)


def histogram(name: str, unit: str, labels: str, text: str, *bounds: float) -> Metric:
    return _declare("histogram", name, unit, labels, text, tuple(map(float, bounds)))


def _model(call: Call) -> Labels:
    return call.provider, call.model


_PROJECT = "agent project"
_MODEL = f"{_PROJECT} provider model"
_SESSION = f"{_PROJECT} session_id"
_GEN_AI = "gen_ai.operation.name gen_ai.provider.name gen_ai.request.model gen_ai.response.model"
_DOUBLING_SECONDS = [0.01 * 2**n for n in range(17)]

# Totals

TOKENS = counter(
    "pi.tokens", "{token}", f"{_MODEL} kind type", "Tokens used. `input` leaves out cached tokens."
)
REASONING_TOKENS = counter(
    "pi.reasoning_tokens", "{token}", _MODEL, "The part of the output tokens that was reasoning."
)
COST = counter(
    "pi.cost.usd",
    "{USD}",
    f"{_MODEL} kind pricing",
    "Cost in US dollars, as `reported` by Pi or `estimated` by otel-pi.",
)
UNPRICED_CALLS = counter(
    "pi.unpriced_calls",
    "{call}",
    _MODEL,
    "Calls that used tokens and had no price when first counted.",
)
INCOMPLETE_CALLS = counter(
    "pi.incomplete_calls", "{call}", _MODEL, "Calls whose usage was not recorded, or only in part."
)
SESSIONS = counter("pi.sessions", "{session}", _PROJECT, "Sessions, those of subagents included.")
PROMPTS = counter("pi.prompts", "{prompt}", _PROJECT, "User messages.")
RUNS = step_counter(
    "pi.runs",
    "{run}",
    "outcome",
    "Agent runs that have ended or gone idle.",
    RunStep,
    lambda step: (step.outcome,),
)
TURNS = counter("pi.turns", "{turn}", _MODEL, "Assistant messages, failed ones included.")
MODEL_ERRORS = step_counter(
    "pi.model_errors",
    "{error}",
    "provider model error_type",
    "Model requests that failed, by class.",
    CallStep,
    lambda step: (*_model(step.call), step.call.error) if step.call.stop == "error" else None,
)
ABORTS = step_counter(
    "pi.aborts",
    "{turn}",
    "provider model",
    "Turns that were aborted.",
    TurnStep,
    lambda step: _model(step.reply) if step.reply.stop == "aborted" else None,
)
RETRIES = step_counter(
    "pi.retries",
    "{request}",
    "provider model",
    "Model requests that repeated a failed one.",
    CallStep,
    lambda step: _model(step.call) if step.is_retry else None,
)
TOOL_CALLS = counter("pi.tool_calls", "{call}", f"{_PROJECT} tool", "Tool calls that got a result.")
TOOL_ERRORS = counter(
    "pi.tool_errors", "{call}", f"{_PROJECT} tool", "Tool calls whose result was an error."
)
NESTED_CALLS = counter(
    "pi.tool_nested_calls",
    "{call}",
    f"{_PROJECT} tool",
    "Tool calls made from inside another tool.",
)
NESTED_TOKENS = counter(
    "pi.tool_nested_tokens",
    "{token}",
    f"{_PROJECT} tool type",
    "The part of all tokens that tools reported.",
)
NESTED_COST = counter(
    "pi.tool_nested_cost.usd",
    "{USD}",
    f"{_PROJECT} tool",
    "The part of all cost that tools reported.",
)
COMPACTIONS = step_counter(
    "pi.compactions",
    "{compaction}",
    "provider model reason",
    "Compactions of the context.",
    CallStep,
    lambda step: (*_model(step.call), step.reason) if step.call.kind == COMPACTION else None,
)

COMPACTION_FAILURES = step_counter(
    "pi.compaction_failures",
    "{compaction}",
    "reason",
    "Compactions that failed or were aborted. Needs the Pi extension.",
    FailedCompactionStep,
    lambda step: (step.reason,),
)
SOURCE_TOKENS = counter(
    "pi.source_tokens",
    "{token}",
    f"{_PROJECT} kind name source",
    "Estimated tokens read in at run time. Sum by `kind`, never across it.",
)
ANOMALIES = counter("pi.anomalies", "{anomaly}", f"{_PROJECT} rule", "Runs that tripped a rule.")

# Money by period

SPEND = gauge(
    "pi.spend.usd",
    "{USD}",
    f"{_MODEL} work billing window",
    "Cost in the trailing `hour`, and in the local calendar `day` and `month`.",
)
SPEND_UNPRICED = gauge(
    "pi.spend.unpriced_calls",
    "{call}",
    f"{_MODEL} window",
    "Calls in the window that still have no price.",
)
SPEND_INCOMPLETE = gauge(
    "pi.spend.incomplete_calls",
    "{call}",
    f"{_MODEL} window",
    "Calls in the window whose usage is unknown.",
)
SPEND_WINDOW_START = gauge(
    "pi.spend.window_start_time", "s", "window", "When the host's current `day` and `month` began."
)
SPEND_WINDOW_END = gauge(
    "pi.spend.window_end_time", "s", "window", "When the host's current `day` and `month` end."
)

BUDGET_LIMIT = gauge(
    "pi.budget.limit.usd",
    "{USD}",
    "scope level",
    "Each limit in force, once a budget is set or the guard is installed.",
)
BUDGET_SPEND = gauge(
    "pi.budget.spend.usd",
    "{USD}",
    "scope",
    "Spend that counts toward the budget; for `session`, the costliest active one's.",
)

# Durations and sizes

TURN_DURATION = histogram(
    "pi.turn.duration",
    "s",
    _MODEL,
    "From a model request to the last result of its tools.",
    1,
    2.5,
    5,
    10,
    20,
    30,
    60,
    120,
    300,
    600,
)
RUN_DURATION = histogram(
    "pi.run.duration",
    "s",
    _PROJECT,
    "From a prompt to the final answer.",
    5,
    15,
    30,
    60,
    120,
    300,
    600,
    1200,
    1800,
    3600,
    7200,
)
TOOL_DURATION = histogram(
    "pi.tool.duration",
    "s",
    "agent tool",
    "A tool's run time; an upper bound before Pi 1.1.",
    *_DOUBLING_SECONDS,
)
CLIENT_DURATION = histogram(
    "gen_ai.client.operation.duration",
    "s",
    f"{_GEN_AI} error.type",
    "From a model request to the end of its reply.",
    *_DOUBLING_SECONDS,
)
CLIENT_TOKENS = histogram(
    "gen_ai.client.token.usage",
    "{token}",
    f"{_GEN_AI} gen_ai.token.type",
    "Tokens in one request. `input` includes cached tokens.",
    *(4**n for n in range(14)),
)

FIRST_TOKEN = histogram(
    "pi.first_token.duration",
    "s",
    "agent provider model",
    "From a model request to its first token. Needs the Pi extension.",
    *_DOUBLING_SECONDS,
)

# Recently active sessions

SESSION_INFO = gauge(
    "pi.session.info",
    "",
    f"{_SESSION} provider model work",
    "1 for each recently active session, with its latest model.",
)
SESSION_START = gauge("pi.session.start_time", "s", _SESSION, "When the session began.")
SESSION_ACTIVITY = gauge(
    "pi.session.last_activity_time", "s", _SESSION, "When the session last did anything."
)
SESSION_COST = gauge(
    "pi.session.cost.usd", "{USD}", _SESSION, "A root session's cost, delegated work included."
)
SESSION_DIRECT_COST = gauge(
    "pi.session.direct_cost.usd", "{USD}", _SESSION, "A root session's cost without delegated work."
)
CONTEXT_WINDOW = gauge(
    "pi.context.window_tokens",
    "{token}",
    _SESSION,
    "The context window of the session's model, where known.",
)

CONTEXT_TOKENS = gauge(
    "pi.context.tokens",
    "{token}",
    _SESSION,
    "Tokens in the context, as Pi's own gauge has them; absent just after a compaction.",
)
CONTEXT_STATIC = gauge(
    "pi.context.static_tokens",
    "{token}",
    _SESSION,
    "Estimated tokens of system prompt and tools in every request.",
)
CONTEXT_FOOTPRINT = gauge(
    "pi.context.footprint_tokens",
    "{token}",
    f"{_SESSION} kind name source",
    "The static tokens, by what causes them.",
)
LAST_ANOMALY = gauge(
    "pi.session.last_anomaly_time",
    "s",
    f"{_SESSION} rule",
    "When the session last tripped a rule, by the entry's own time.",
)
PI_VERSION = gauge(
    "pi.session.pi_version_info",
    "",
    f"{_SESSION} version",
    "1, with Pi's version. Needs the Pi extension.",
)

# The sidecar itself

BUILD_INFO = gauge("pi.sidecar.build_info", "", "version", "1, with the version of otel-pi.")
FILES = gauge("pi.sidecar.files", "{file}", "", "Files being followed.")
UNREADABLE = gauge(
    "pi.sidecar.unreadable_paths", "{path}", "", "Files and folders that cannot be read."
)
LAG = gauge(
    "pi.sidecar.lag",
    "s",
    "",
    "How long reading has been overdue or failing; 0 when it is up to date.",
)
CLOCK_JUMPS = gauge(
    "pi.sidecar.clock_jumps", "{jump}", "", "Sleeps and changes of the clock since `serve` started."
)
SKIPPED_LINES = counter(
    "pi.sidecar.skipped_lines",
    "{line}",
    "reason",
    "Lines that were skipped, or of which a field was.",
)
EXPORT_BACKLOG = gauge(
    "pi.sidecar.export_backlog", "{entry}", "", "Entries whose spans have yet to be delivered."
)
EXPORTED_SPANS = counter(
    "pi.sidecar.exported_spans", "{span}", "", "Spans that a receiver accepted."
)
DISCARDED_SPANS = counter(
    "pi.sidecar.discarded_spans", "{span}", "", "Spans that a receiver rejected for good."
)
EXPORT_FAILURES = counter(
    "pi.sidecar.export_failures", "{request}", "signal", "OTLP requests that failed."
)
