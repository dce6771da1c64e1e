"""The boards' variables: the filters, and hidden ones that keep each panel's query short."""

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model

from grafana.generator.promql import CURRENT, FILTERS, IN_RANGE, THIS_MONTH, TODAY, last_word
from otel_pi.telemetry.metrics.catalogue.days import (
    DAY_DATE,
    DAY_END,
    DAY_START,
    DAY_TAG_INFO,
    DAY_TOKENS,
    EDITION_TIME,
)
from otel_pi.telemetry.metrics.metric import Metric

Variable = dashboard.QueryVariable | dashboard.TextBoxVariable

PROMETHEUS = style.DataSourceRef("prometheus", "prometheus")
GROUPS = "project model provider agent host work billing"


def _last(metric: Metric, matchers: str = "") -> str:
    return last_word(metric.prometheus_name + (matchers and f"{{{matchers}}}"))


def _constant(label: str, value: str) -> str:
    return f'label_replace(vector(0), "{label}", "{value}", "", "")'


def _from_query(name: str, description: str, query: str, regex: str) -> dashboard.QueryVariable:
    """`label_values` would miss a day whose series were sent after the time range."""
    return (
        dashboard.QueryVariable(name)
        .description(description)
        .datasource(PROMETHEUS)
        .query(f"query_result({query})")
        .definition(f"query_result({query})")
        .regex(regex)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_CASE_INSENSITIVE_ASC)
    )


def _all_values(name: str, label: str, description: str, series: str) -> dashboard.QueryVariable:
    variable = _from_query(name, description, f"count by ({label}) ({series})", '/="(.*)"}/')
    every = model.VariableOption(True, ["All"], ["$__all"])
    return variable.multi(True).include_all(True).current(every)


def _hidden(variable: dashboard.QueryVariable) -> dashboard.QueryVariable:
    # Kept out of the address, or a shared link would keep yesterday's value.
    variable._internal.skip_url_sync = True
    return variable.hide(model.VariableHide.HIDE_VARIABLE)


def _filter(label: str) -> Variable:
    earlier = [f'{name}=~"${name}"' for name in FILTERS[: FILTERS.index(label)]]
    # Even a host without sessions has a month.
    series = (
        _last(DAY_TOKENS, ", ".join(['type="input"', IN_RANGE, CURRENT, *earlier])) + " > 0"
        if earlier
        else _last(DAY_START)
    )
    variable = _all_values(label, label, f"Only these {label}s.", series)
    return variable.label(label.capitalize()).all_value(".*")


def _dates() -> list[Variable]:
    # The browser's calendar may be a day behind a host's, whose present day must not be left out.
    # A range that ends with a whole day, as one picked in the calendar does, means that date.
    present = (
        f'topk(1, last_over_time({DAY_END.prometheus_name}{{host=~"$host", day!=""}}[2d]) > time())'
        " unless on () vector(${__to:date:Hmm}) == 2359"
        f" or on () {_constant('day', '${__to:date:YYYY-MM-DD}')}"
    )
    months, days = _last(DAY_DATE, 'day=""'), _last(DAY_DATE, 'month=~"$months", day!=""')
    return [
        _from_query("today", "The date on which the time range ends.", present, '/day="(.*?)"/'),
        _from_query("month", "Its month.", _constant("day", "$today"), r'/day="(\d+-\d+)/'),
        _all_values(
            "months",
            "month",
            "The months that the time range touches.",
            f"{months} >= ${{__from:date:YYYYMM}}00 <= ${{__to:date:YYYYMM}}00"
            f" or {_constant('month', '$month')}",
        ),
        _all_values(
            "days",
            "day",
            "The days that the time range touches.",
            f"{days} >= ${{__from:date:YYYYMMDD}} <= ${{__to:date:YYYYMMDD}}"
            f" or {_constant('day', '$today')}",
        ),
    ]


def _replaced() -> Variable:
    times = _last(EDITION_TIME)
    older = (
        f"{times} < on ({by}) group_left () max by ({by}) ({times})" for by in ("sender", "ledger")
    )
    description = "Editions that a rebuilt ledger or `forget` has replaced."
    return _all_values(
        "replaced", "edition", description, " or ".join([*older, _constant("edition", "none")])
    )


def of_every_board() -> list[Variable]:
    host, *others = map(_filter, FILTERS)
    return [host, *map(_hidden, [*_dates(), _replaced()]), *others]


def pace() -> Variable:
    end, start = _last(DAY_END, f'{THIS_MONTH}, day=""'), _last(DAY_START, THIS_MONTH)
    is_over = f"{_last(DAY_END, TODAY)} == 0"
    factor = f"max(1 + (({end} > time()) - time()) / clamp_min(time() - {start}, 86400))"
    description = "From the month so far to all of it, or 0 if the time range ends before today."
    query = f"{factor} unless on () {is_over} or on () vector(0)"
    return _hidden(_from_query("pace", description, query, r"/\} (\S+) /"))


def group_by() -> Variable:
    query = f"count by (label) ({_last(DAY_TAG_INFO)} > 0) or {_constant('label', GROUPS)}"
    variable = _from_query("by", "What cost is grouped by.", query, r'/(\w+)(?=[ \w]*"\})/g')
    return variable.label("Group by").current(model.VariableOption(True, "project", "project"))


def _text_box(name: str, description: str, default: str) -> Variable:
    variable = dashboard.TextBoxVariable(name).label(name.capitalize()).description(description)
    return variable.default_value(default).current(model.VariableOption(False, default, default))


def of_sessions() -> list[Variable]:
    return [
        _text_box("session", "Any part of a session's id.", ""),
        _text_box("jaeger", "Where your browser finds Jaeger.", "http://localhost:16686"),
    ]
