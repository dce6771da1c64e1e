"""The pieces of PromQL that the boards share. `variables.py` defines each `$name`."""

from otel_pi.telemetry.metrics.catalogue.active import CONTEXT_WINDOW, SESSION_INFO
from otel_pi.telemetry.metrics.catalogue.days import DAY_COST, DAY_COST_INFO, EDITION
from otel_pi.telemetry.metrics.catalogue.sidecar import BUILD_INFO
from otel_pi.telemetry.metrics.metric import Metric

FILTERS = ("host", "agent", "project", "model")
SENDER = "host, machine"
SESSION = "host, project, session_id"

IN_RANGE = 'month=~"$months", day=~"$days|"'
TODAY = 'day="$today"'
THIS_MONTH = 'month="$month"'
CURRENT = 'edition!~"$replaced"'

_MATCHER_OF = {name: f'{name}=~"${name}"' for name in FILTERS} | {
    "gen_ai.response.model": 'gen_ai_response_model=~"$model"',
    "session_id": 'session_id=~".*$session.*"',
}


def select(metric: Metric, *matchers: str, suffix: str = "") -> str:
    """A selector that obeys each of the board's filters for which the metric has a label."""
    filters = [_MATCHER_OF[label] for label in ("host", *metric.labels) if label in _MATCHER_OF]
    return f"{metric.prometheus_name}{suffix}{{{', '.join([*matchers, *filters])}}}"


def total(expression: str, by: str = "") -> str:
    body = f"(\n  {expression}\n)" if "\n" in expression else f"({expression})"
    return f"sum by ({by}) {body}" if by else f"sum{body}"


def ratio(part: str, whole: str) -> str:
    """Absent rather than NaN where there is nothing to divide by."""
    return f"{part}\n/ ({whole} > 0)"


def or_zero(expression: str) -> str:
    return f"{expression} or vector(0)"


def last_word(selector: str) -> str:
    """A series' last value. It may have been sent long before the time range, or long after."""
    return f"last_over_time({selector}[6y] offset -3y)"


def restated(metric: Metric, *matchers: str, dates: str = IN_RANGE) -> str:
    """The series that each host's present ledger has for these dates."""
    matchers = (*matchers, dates) if "month" in metric.labels else matchers
    if EDITION in metric.labels:
        return last_word(select(metric, *matchers, CURRENT))
    assert metric is DAY_COST
    # Either half of `IN_RANGE` keeps this side small.
    listed = last_word(f"{DAY_COST_INFO.prometheus_name}{{{dates.split(', ')[-1]}, {CURRENT}}}")
    return f"{last_word(select(metric, *matchers))}\n  and ignoring (edition) {listed}"


def summed(metric: Metric, *matchers: str, by: str = "", dates: str = IN_RANGE) -> str:
    return total(restated(metric, *matchers, dates=dates), by)


def newest(metric: Metric, *matchers: str) -> str:
    """A pushed series lingers for five minutes. This keeps those in its host's latest push."""
    latest = f"max by ({SENDER}) (timestamp({BUILD_INFO.prometheus_name}))"
    is_new = f"timestamp({metric.prometheus_name}) >= on ({SENDER}) group_left () {latest}"
    return f"{select(metric, *matchers)}\n  and {is_new}"


def of_sessions(metric: Metric) -> str:
    """A session's gauges have no model, so that filter goes through `pi_session_info`."""
    of_model = f'{SESSION_INFO.prometheus_name}{{model=~"$model"}}'
    return f"{newest(metric)}\n  and on (session_id) {of_model}"


def share_of_window(tokens: Metric) -> str:
    return f"({of_sessions(tokens)}) / {CONTEXT_WINDOW.prometheus_name}"


def rise_by_step(metric: Metric, by: str = "") -> str:
    return total(f"increase({select(metric)}[$__rate_interval])", by)


def percentile(share: float, metric: Metric, over: str = "") -> str:
    """Without `over`, of all that the reporting hosts have counted."""
    buckets = select(metric, suffix="_bucket")
    counts = total(f"rate({buckets}[{over}])" if over else buckets, "le")
    return f"histogram_quantile({share}, {counts}) >= 0"
