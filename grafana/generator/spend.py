from grafana.generator import promql as q
from grafana.generator.panels import (
    COUNT,
    DOLLARS,
    SHARE,
    Board,
    Column,
    Panel,
    bars,
    board,
    stat,
    table,
)
from otel_pi.telemetry.metrics.catalogue.money import (
    BUDGET_LIMIT,
    BUDGET_SPEND,
    SPEND,
    SPEND_UNPRICED,
)
from otel_pi.telemetry.metrics.catalogue.sidecar import BUILD_INFO
from otel_pi.telemetry.metrics.catalogue.usage import TOKENS
from otel_pi.telemetry.metrics.metric import Metric


def _so_far(window: str, metric: Metric = SPEND, **equal: str) -> str:
    return q.or_zero(q.in_period(metric, window, **equal), q.open_periods(window))


def _by(title: str, labels: str) -> Panel:
    return table(
        title,
        "Cost in each host's current month and day. Delegated is the part of the month's cost "
        "that subagents and tools ran up.",
        labels,
        Column("This month", DOLLARS, q.in_period(SPEND, "month", labels) + " > 0"),
        Column("Today", DOLLARS, q.in_period(SPEND, "day", labels) + " > 0"),
        Column(
            "Delegated",
            DOLLARS,
            q.in_period(SPEND, "month", labels, work="delegated") + " > 0",
        ),
    )


def _cache_hit_rate() -> str:
    tokens = q.growth(TOKENS, "type")
    prompt = q.total(f"{tokens} unless {q.growth(TOKENS, 'type', type='output')}")
    return q.ratio(q.growth(TOKENS, type="cache_read"), prompt)


def _budgets() -> Panel:
    limits = [
        Column(
            level.capitalize(),
            DOLLARS,
            q.total(q.newest(BUDGET_LIMIT, level=level), "host, scope"),
        )
        for level in ("warn", "downgrade", "block")
    ]
    return table(
        "Budgets",
        "Spend that counts toward each budget, and its limits. The session row is the costliest "
        "active session. Only the host filter applies.",
        "host, scope",
        Column("Spent", DOLLARS, q.total(q.newest(BUDGET_SPEND), "host, scope")),
        *limits,
        empty="Not set",
    )


def build() -> Board:
    hour = q.total(q.newest(SPEND, window="hour"))
    firing = 'ALERTS{alertstate="firing", alertname=~"Pi.*", host=~"$host|"}'
    return board(
        "Spend",
        "What has it cost?",
        "90d",
        [
            stat(
                "Today",
                "Cost since each host's own midnight, as `otel-pi report` has it.",
                DOLLARS,
                _so_far("day"),
            ),
            stat(
                "This month",
                "Cost in each host's calendar month. A host that has gone off keeps what it last "
                "reported.",
                DOLLARS,
                _so_far("month"),
            ),
            stat(
                "Last hour",
                "Cost in the trailing 60 minutes, on the hosts that are reporting.",
                DOLLARS,
                q.or_zero(hour, q.select(BUILD_INFO)),
            ),
        ],
        [
            stat(
                "Delegated this month",
                "The part of this month's cost that subagents and tools ran up.",
                DOLLARS,
                _so_far("month", work="delegated"),
            ),
            stat(
                "On subscriptions this month",
                "The part of this month's cost that is the list price of calls which a "
                "subscription covers.",
                DOLLARS,
                _so_far("month", billing="subscription"),
            ),
            stat(
                "Unpriced calls this month",
                "Calls with no known price. While there are any, cost is a lower bound: see "
                "`otel-pi prices`.",
                COUNT,
                _so_far("month", SPEND_UNPRICED),
                warn_at=1,
            ),
            stat(
                "Cache hit rate",
                "The share of prompt tokens that were read from the cache, over the time range.",
                SHARE,
                _cache_hit_rate(),
            ),
        ],
        [
            bars(
                "By day",
                "Each day's cost by project, by each host's own calendar.",
                DOLLARS,
                {"{{project}}": q.spend_by_day("project") + " > 0"},
                step="1d",
            ).max_data_points(1500),
        ],
        [
            _by("By project", "project"),
            _by("By model", "provider, model"),
        ],
        [
            table(
                "By month",
                "The whole cost of each month that the time range touches.",
                "month",
                Column("Cost", DOLLARS, q.spend_by_month()),
                sort_by="Month",
            ),
            _budgets(),
            table(
                "Firing alerts",
                "What Prometheus is alerting on now. Only the host filter applies.",
                "alertname, severity, host",
                Column("Firing", COUNT, f"count by (alertname, severity, host) ({firing})"),
                empty="None",
            ),
        ],
        [
            bars(
                "Tokens",
                "Tokens by type. Input leaves out what was read from or written to the cache.",
                COUNT,
                {"{{type}}": q.growth_by_step(TOKENS, "type")},
                step="1h",
            ).max_data_points(120),
        ],
        refresh="5m",
    )
