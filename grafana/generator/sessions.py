from grafana.generator import promql as q
from grafana.generator.panels import (
    AGO,
    COUNT,
    DOLLARS,
    SHARE,
    Board,
    Column,
    bars,
    board,
    lines,
    stat,
    table,
    with_trace_links,
)
from otel_pi.telemetry.metrics.catalogue.active import (
    LAST_ANOMALY,
    SESSION_ACTIVITY,
    SESSION_COST,
    SESSION_DIRECT_COST,
    SESSION_INFO,
)
from otel_pi.telemetry.metrics.catalogue.context import CONTEXT_TOKENS
from otel_pi.telemetry.metrics.catalogue.runs import ANOMALIES
from otel_pi.telemetry.metrics.catalogue.sidecar import BUILD_INFO
from otel_pi.telemetry.metrics.metric import Metric

_LEGEND = "{{project}} {{session_id}}"


def _in_range(metric: Metric) -> str:
    seen = f"last_over_time({q.select(SESSION_INFO)}[$__range])"
    return f"(last_over_time({q.select(metric)}[$__range]) and on ({q.SESSION}) {seen})"


def build() -> Board:
    reporting = q.select(BUILD_INFO)
    activity, cost = q.of_sessions(SESSION_ACTIVITY), q.of_sessions(SESSION_COST)
    delegated = f"{cost} - {q.select(SESSION_DIRECT_COST)}"
    fullness = q.share_of_window(CONTEXT_TOKENS)
    described = f"{activity} * on ({q.SESSION}) group_left (model, work) {q.newest(SESSION_INFO)}"
    tripped = f"max by (host, project, session_id, rule) ({_in_range(LAST_ANOMALY)})"
    built = board(
        "Sessions",
        "What is running, and what does it cost?",
        "6h",
        [
            stat(
                "Running",
                "Sessions, those of subagents included, that did anything in the last five "
                "minutes.",
                COUNT,
                q.or_zero(f"count({activity} > time() - 300)", reporting),
            ),
            stat(
                "Cost of active sessions",
                "The whole cost of the sessions listed below, delegated work included.",
                DOLLARS,
                q.or_zero(q.total(cost), reporting),
            ),
            stat(
                "Of which delegated",
                "The part of that cost which subagents and tools ran up.",
                DOLLARS,
                q.or_zero(q.total(delegated), reporting),
            ),
            stat(
                "Fullest context",
                "The largest share of its model's window that an active session fills.",
                SHARE,
                f"max({fullness})",
                warn_at=0.85,
            ),
        ],
        [
            table(
                "Active sessions",
                "Click a session for its traces. A subagent's cost is in its root's row. Context "
                "is empty where the window is unknown.",
                "session_id, project, model, work, agent, host",
                Column(
                    "Last active", AGO, q.total(described, f"{q.SESSION}, model, work") + " * 1000"
                ),
                Column("Cost", DOLLARS, q.total(cost, q.SESSION)),
                Column("Delegated", DOLLARS, q.total(delegated, q.SESSION)),
                Column("Context", SHARE, q.total(fullness, q.SESSION)),
            ),
        ],
        [
            lines(
                "Cost",
                "Each root session's cost so far, delegated work included.",
                DOLLARS,
                {_LEGEND: q.total(cost, q.SESSION)},
            ),
            lines(
                "Context used",
                "The share of the window in use. It drops at a compaction.",
                SHARE,
                {_LEGEND: q.total(fullness, q.SESSION)},
            ),
        ],
        [
            bars(
                "Anomalies",
                "Runs that tripped each rule. Long sessions trip the size rules all the time. The "
                "model filter does not apply.",
                COUNT,
                {"{{rule}}": q.growth_by_step(ANOMALIES, "rule") + " > 0"},
            ),
            table(
                "Latest anomalies",
                "When each session last tripped each rule. `otel-pi session ID` gives the run and "
                "the value.",
                "session_id, project, rule, host",
                Column(
                    "When",
                    AGO,
                    f"{tripped} * 1000",
                ),
                empty="None",
            ),
        ],
        [
            table(
                "Costliest sessions",
                "The 25 costliest root sessions that were active in the time range, with their "
                "whole cost.",
                "session_id, project, agent, host",
                Column(
                    "Cost",
                    DOLLARS,
                    f"topk(25, {q.total(_in_range(SESSION_COST), q.SESSION)})",
                ),
            ),
        ],
    )
    return with_trace_links(built)
