"""The pieces of PromQL that the boards share."""

from otel_pi.telemetry.metrics.catalogue.active import CONTEXT_WINDOW, SESSION_INFO
from otel_pi.telemetry.metrics.catalogue.money import SPEND, SPEND_WINDOW_END, SPEND_WINDOW_START
from otel_pi.telemetry.metrics.catalogue.sidecar import BUILD_INFO
from otel_pi.telemetry.metrics.metric import Metric

FILTERS = ("host", "agent", "project", "model")
SESSION = "host, agent, project, session_id"

_VARIABLE_OF = {name: name for name in FILTERS} | {"gen_ai.response.model": "model"}
_LONGEST = {"day": "26h", "month": "32d"}
# Added to any local midnight from UTC-10 to UTC+13:45, this gives a time on that date in UTC.
_TO_DATE = 49_800


def select(metric: Metric, suffix: str = "", **equal: str) -> str:
    """A selector that obeys each of the board's filters for which the metric has a label."""
    matchers = [f'{label}="{value}"' for label, value in equal.items()] + [
        f'{label.replace(".", "_")}=~"${_VARIABLE_OF[label]}"'
        for label in ("host", *metric.labels)
        if label in _VARIABLE_OF
    ]
    return f"{metric.prometheus_name}{suffix}{{{', '.join(matchers)}}}"


def total(expression: str, by: str = "") -> str:
    return f"sum by ({by}) ({expression})" if by else f"sum({expression})"


def ratio(part: str, whole: str) -> str:
    """Absent rather than NaN where there is nothing to divide by."""
    return f"({part}) / ({whole} > 0)"


def or_zero(expression: str, known: str) -> str:
    """0 where `known` shows that a sidecar has reported, and otherwise no value."""
    return f"{expression} or 0 * count({known})"


def newest(metric: Metric, **equal: str) -> str:
    """A pushed series lingers for five minutes. This keeps those in its host's latest push."""
    series = select(metric, **equal)
    latest = f"max by (host) (timestamp({select(BUILD_INFO)}))"
    return f"({series} and (timestamp({series}) >= on (host) group_left () {latest}))"


def of_sessions(metric: Metric) -> str:
    """A session's gauges have no model, so that filter goes through `pi_session_info`."""
    return f"({newest(metric)} and on ({SESSION}) {select(SESSION_INFO)})"


def share_of_window(tokens: Metric) -> str:
    return ratio(of_sessions(tokens), select(CONTEXT_WINDOW))


def _gain(series: str, within: str, just_before: str, by: str) -> str:
    """What a lifetime counter gained. Unlike `increase()`, this extrapolates nothing."""
    before = f"last_over_time({series}{just_before}) or min_over_time({series}{within})"
    return total(f"last_over_time({series}{within}) - ({before}) >= 0", by)


def growth(metric: Metric, by: str = "", **equal: str) -> str:
    return _gain(select(metric, **equal), "[$__range]", "[20m] offset $__range", by)


def growth_by_step(metric: Metric, by: str = "", **equal: str) -> str:
    """In the step that begins at each point, so that the last one takes in the present."""
    return _gain(select(metric, **equal), "[$__interval] offset -$__interval", "[20m]", by)


def percentile(share: float, metric: Metric, by: str = "", over: str = "$__range") -> str:
    buckets = total(f"rate({select(metric, '_bucket')}[{over}])", f"le, {by}".strip(", "))
    return f"histogram_quantile({share}, {buckets}) >= 0"


def last_seen(series: str, within: str) -> str:
    """The time of each series' last sample. The offset takes in the step that is still open."""
    return f"max_over_time(timestamp({series})[{within}:5m] offset -5m)"


def open_periods(window: str) -> str:
    """The hosts whose last reported day or month has not ended yet, by their own calendar."""
    end = select(SPEND_WINDOW_END, window=window)
    return f"(last_over_time({end}[{_LONGEST[window]}]) > time())"


def in_period(metric: Metric, window: str, by: str = "", **equal: str) -> str:
    """The sum of each host's last push in its current day or month, however long ago that was."""
    series, within = select(metric, window=window, **equal), _LONGEST[window]
    last_push = last_seen(select(SPEND_WINDOW_END, window=window), within)
    in_last_push = f"({last_seen(series, within)} >= on (host) group_left () {last_push})"
    values = f"last_over_time({series}[{within}]) and {in_last_push}"
    return total(f"{values} and on (host) {open_periods(window)}", by)


def _final_spend(window: str, number: str, by: str, steps: str) -> str:
    """Each host's last spend in each period, whose `number` is put in a label named `window`."""
    spend = total(select(SPEND, window=window), f"host, {by}".strip(", "))
    periods = f'count_values by (host) ("{window}", {number})'
    return f"last_over_time(({spend} * on (host) group_left ({window}) {periods}){steps})"


def spend_by_day(by: str) -> str:
    """For a step of one day: what each host spent on the date on which the step begins."""

    def date_of(midnight: str) -> str:
        return f"floor(({midnight} + {_TO_DATE}) / 86400)"

    start = select(SPEND_WINDOW_START, window="day")
    days = _final_spend("day", date_of(start), by, "[3d:5m] offset -2d")
    return total(f'{days} and on (day) count_values("day", {date_of("vector(time())")})', by)


def spend_by_month() -> str:
    """One series for each month that the time range touches, labelled like `2026-08`."""
    start = f"{select(SPEND_WINDOW_START, window='month')} + 86400"
    number = f"year({start}) * 100 + month({start})"
    months = total(_final_spend("month", number, "", "[$__range:5m] offset -5m"), "month")
    return f'label_replace({months}, "month", "$1-$2", "month", "(....)(..)")'
