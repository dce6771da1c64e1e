from grafana.generator import promql as q
from grafana.generator.panels import (
    COUNT,
    SECONDS,
    SHARE,
    Board,
    Column,
    Panel,
    bars,
    board,
    lines,
    stat,
    table,
)
from otel_pi.telemetry.metrics.catalogue.runs import (
    CLIENT_DURATION,
    COMPACTION_FAILURES,
    COMPACTIONS,
    FIRST_TOKEN,
    MODEL_ERRORS,
    RETRIES,
    TOOL_DURATION,
    TURN_DURATION,
)
from otel_pi.telemetry.metrics.catalogue.sidecar import BUILD_INFO
from otel_pi.telemetry.metrics.catalogue.usage import TOOL_CALLS, TOOL_ERRORS, TURNS
from otel_pi.telemetry.metrics.metric import Metric

_NO_PROJECT = "The project filter does not apply."
_REQUESTS = "The agent and project filters do not apply."


def _failing(errors: Metric, calls: Metric, by: str = "") -> str:
    made = q.growth(calls, by)
    return q.ratio(f"{q.growth(errors, by)} or 0 * {made}", made)


def _percentiles(title: str, description: str, metric: Metric) -> Panel:
    queries = {
        f"p{percent}": q.percentile(percent / 100, metric, over="$__rate_interval")
        for percent in (50, 95, 99)
    }
    return lines(
        title, f"{description} A dot links to its trace.", SECONDS, queries, "5m", exemplars=True
    )


def _by_model(share: float) -> str:
    latency = q.percentile(share, CLIENT_DURATION, "gen_ai_response_model")
    return q.total(
        f'label_replace({latency}, "model", "$1", "gen_ai_response_model", "(.*)")', "model"
    )


def build() -> Board:
    reporting = q.select(BUILD_INFO)
    return board(
        "Models and tools",
        "What is slow, and what fails?",
        "24h",
        [
            stat(
                "Median request",
                f"Half of the model requests took less than this. {_REQUESTS}",
                SECONDS,
                q.percentile(0.5, CLIENT_DURATION),
            ),
            stat(
                "Slow request (p95)",
                f"One model request in twenty took longer than this. {_REQUESTS}",
                SECONDS,
                q.percentile(0.95, CLIENT_DURATION),
            ),
            stat(
                "Model errors",
                "The share of model requests that failed.",
                SHARE,
                _failing(MODEL_ERRORS, TURNS),
                warn_at=0.2,
            ),
            stat(
                "Tool errors",
                "The share of tool calls whose result was an error.",
                SHARE,
                _failing(TOOL_ERRORS, TOOL_CALLS),
                warn_at=0.2,
            ),
            stat(
                "Retries",
                "Model requests that repeated a failed one.",
                COUNT,
                q.or_zero(q.growth(RETRIES), reporting),
            ),
            stat(
                "Compactions",
                "How often a context was compacted.",
                COUNT,
                q.or_zero(q.growth(COMPACTIONS), reporting),
            ),
        ],
        [
            _percentiles(
                "Request latency",
                f"From a model request to the end of its reply. {_REQUESTS}",
                CLIENT_DURATION,
            ),
            _percentiles(
                "Time to first token", f"Needs the Pi extension. {_NO_PROJECT}", FIRST_TOKEN
            ),
            _percentiles(
                "Turn duration",
                "From a model request to the last result of its tools.",
                TURN_DURATION,
            ),
        ],
        [
            table(
                "Models",
                "Requests in the time range. The agent and project filters do not apply to the "
                "two latencies.",
                "model",
                Column("Requests", COUNT, q.growth(TURNS, "model") + " > 0"),
                Column("Failed", SHARE, _failing(MODEL_ERRORS, TURNS, "model")),
                Column("Retries", COUNT, q.growth(RETRIES, "model") + " > 0"),
                Column("Median", SECONDS, _by_model(0.5)),
                Column("p95", SECONDS, _by_model(0.95)),
            ),
        ],
        [
            bars(
                "Model errors by class",
                "Model requests that failed.",
                COUNT,
                {"{{error_type}}": q.growth_by_step(MODEL_ERRORS, "error_type") + " > 0"},
            ),
            bars(
                "Compactions by reason",
                "Compactions, and those that failed or were aborted, which need the Pi extension.",
                COUNT,
                {
                    "{{reason}}": q.growth_by_step(COMPACTIONS, "reason") + " > 0",
                    "{{reason}}, failed": q.growth_by_step(COMPACTION_FAILURES, "reason") + " > 0",
                },
            ),
        ],
        [
            table(
                "Slowest tools",
                "Run times, which are upper bounds before Pi 1.1. The project and model filters "
                "do not apply.",
                "tool",
                Column("p95", SECONDS, q.percentile(0.95, TOOL_DURATION, "tool")),
                Column("Median", SECONDS, q.percentile(0.5, TOOL_DURATION, "tool")),
            ),
            table(
                "Most failing tools",
                "Tool calls whose result was an error. The model filter does not apply.",
                "tool",
                Column("Errors", COUNT, q.growth(TOOL_ERRORS, "tool") + " > 0"),
                Column("Calls", COUNT, q.growth(TOOL_CALLS, "tool") + " > 0"),
                Column("Failed", SHARE, _failing(TOOL_ERRORS, TOOL_CALLS, "tool")),
            ),
        ],
    )
