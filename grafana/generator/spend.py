from grafana.generator import promql as q
from grafana.generator import variables
from grafana.generator.panels import (
    COUNT,
    DOLLARS,
    SHARE,
    Board,
    Column,
    Panel,
    board,
    by_day,
    stat,
    table,
)
from otel_pi.telemetry.metrics.catalogue.days import (
    DAY_CAUSE_COST,
    DAY_COST,
    DAY_TOKENS,
    DAY_UNCOUNTED,
)
from otel_pi.telemetry.metrics.catalogue.money import BUDGET_LIMIT, BUDGET_SPEND, SPEND
from otel_pi.telemetry.metrics.metric import Metric

_MISS = 'cause="cache_miss"'
_CACHE_READ, _PROMPT = 'type="cache_read"', 'type!="output"'
_DELEGATED = 'work="delegated"'


def _cost(title: str, description: str, *matchers: str, dates: str = q.IN_RANGE) -> Panel:
    return stat(title, description, DOLLARS, q.or_zero(q.summed(DAY_COST, *matchers, dates=dates)))


def _days_by_group() -> str:
    """Under one name whatever the choice, since a transformation has to name its column."""
    return f'label_replace({q.summed(DAY_COST, by="day, $by")} > 0, "group", "$1", "$by", "(.*)")'


def _budgets() -> Panel:
    def of_hosts(metric: Metric, *matchers: str) -> str:
        return f"max by (host, scope) ({q.newest(metric, *matchers)})"

    return table(
        "Budgets",
        "Spend that counts toward each budget now, and its limits. The session row is the "
        "costliest active session. Only the host filter applies.",
        "host, scope",
        Column("Spent", DOLLARS, of_hosts(BUDGET_SPEND)),
        *(
            Column(level.capitalize(), DOLLARS, of_hosts(BUDGET_LIMIT, f'level="{level}"'))
            for level in ("warn", "downgrade", "block")
        ),
        empty="No host is on",
    )


def build() -> Board:
    firing = 'ALERTS{alertstate="firing", alertname=~"Pi.*", host=~"$host|"}'
    return board(
        "Spend",
        "What has it cost, and why?",
        [
            _cost(
                "Total", "Cost on the days that the time range touches, by each host's calendar."
            ),
            _cost("Today", "Cost on the day on which the time range ends.", dates=q.TODAY),
            _cost("This month", "Cost in all of that day's month.", dates=q.THIS_MONTH),
            stat(
                "Forecast",
                "Where this month is heading, if it goes on as it has gone so far.",
                DOLLARS,
                f"{q.summed(DAY_COST, dates=q.THIS_MONTH)} * $pace > 0",
                "Needs spend this month",
            ),
        ],
        [
            _cost(
                "Delegated", "The part of the total that subagents and tools ran up.", _DELEGATED
            ),
            _cost(
                "On subscriptions",
                "The part of the total that is the list price of calls which a plan covers.",
                'billing="subscription"',
            ),
            stat(
                "Cache misses",
                "The part of the total that went to writing again what had been cached.",
                DOLLARS,
                q.or_zero(q.summed(DAY_CAUSE_COST, _MISS)),
            ),
            stat(
                "Cache hit rate",
                "The share of prompt tokens that were read from the cache.",
                SHARE,
                q.ratio(
                    f"({q.or_zero(q.summed(DAY_TOKENS, _CACHE_READ))})",
                    q.summed(DAY_TOKENS, _PROMPT),
                ),
                "No usage",
            ),
            stat(
                "Not counted",
                "Calls with no price or no usage, and sessions that could not be read whole. While "
                "there are any, the total is a lower bound: see `otel-pi doctor`.",
                COUNT,
                q.or_zero(q.summed(DAY_UNCOUNTED)),
                warn_at=1,
            ),
            stat(
                "Last hour",
                "Cost in the trailing 60 minutes, on the hosts whose sidecar is running.",
                DOLLARS,
                q.or_zero(q.total(q.newest(SPEND, 'window="hour"'))),
            ),
        ],
        [by_day("By day", "Each day's cost, by $by.", DOLLARS, _days_by_group(), "group")],
        [
            table(
                "By $by",
                "Cost in the time range. Choose another label or a tag under Group by.",
                "",
                Column("Cost", DOLLARS, q.summed(DAY_COST, by="$by") + " > 0"),
            ),
            table(
                "By model",
                "Cost in the time range.",
                "provider, model",
                Column("Cost", DOLLARS, q.summed(DAY_COST, by="provider, model") + " > 0"),
            ),
            table(
                "By month",
                "The part of each month that is in the time range.",
                "month",
                Column("Cost", DOLLARS, q.summed(DAY_COST, by="month") + " > 0"),
                sort_by="Month",
            ),
        ],
        [
            table(
                "By cause",
                "Where the total went. `otel-pi why` has the details, and what to change.",
                "cause",
                Column("Cost", DOLLARS, q.summed(DAY_CAUSE_COST, by="cause") + " > 0"),
            ),
            table(
                "Cache misses by reason",
                "What misses cost beyond reading the same tokens.",
                "reason",
                Column("Cost", DOLLARS, q.summed(DAY_CAUSE_COST, _MISS, by="reason") + " > 0"),
                empty="No cache misses in this range",
            ),
            by_day(
                "Tokens",
                "Tokens by type. Input leaves out what was read from or written to the cache.",
                COUNT,
                q.summed(DAY_TOKENS, by="day, type") + " > 0",
                "type",
            ),
        ],
        [
            _budgets(),
            table(
                "Firing alerts",
                "What Prometheus is alerting on now. Only the host filter applies.",
                "alertname, severity, host",
                Column("Firing", COUNT, f"count by (alertname, severity, host) ({firing})"),
                empty="No alert is firing",
            ),
        ],
        variables=[variables.group_by(), variables.pace()],
    )
