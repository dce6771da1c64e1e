"""The three kinds of panel that the boards use, and the frame around them."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple
from urllib.parse import quote

from grafana_foundation_sdk.builders import common, dashboard, prometheus
from grafana_foundation_sdk.builders import stat as stat_panel
from grafana_foundation_sdk.builders import table as table_panel
from grafana_foundation_sdk.builders import timeseries as series_panel
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from grafana.generator.promql import FILTERS
from otel_pi.telemetry.metrics.catalogue.money import SPEND_WINDOW_END
from otel_pi.telemetry.metrics.catalogue.usage import TOKENS

Board = dashboard.Dashboard
Panel = stat_panel.Panel | table_panel.Panel | series_panel.Panel

PROMETHEUS = style.DataSourceRef("prometheus", "prometheus")
WIDTH = 24
TAG = "otel-pi"

# Grafana's own currency unit would shorten $2694.03 to $2.69K.
DOLLARS = "prefix:$"
SHARE, SECONDS, COUNT, AGO = "percentunit", "s", "short", "dateTimeFromNow"
_DECIMALS = {DOLLARS: 2, SHARE: 1}

_SESSION_TAG = quote('{"gen_ai.conversation.id":"ID"}').replace(
    "ID", "${__value.raw:percentencode}"
)
_TRACES = {
    "title": "Open this session's traces",
    "url": f"${{jaeger:raw}}/search?service=otel-pi&tags={_SESSION_TAG}"
    "&start=${__from}000&end=${__to}000&limit=100",
    "targetBlank": True,
}


class Column(NamedTuple):
    title: str
    unit: str
    query: str


def _query(index: int, expression: str) -> prometheus.Dataquery:
    return (
        prometheus.Dataquery()
        .datasource(PROMETHEUS)
        .ref_id(ascii_uppercase[index])
        .expr(expression)
    )


def _describe(panel: Any, title: str, description: str, unit: str, height: int) -> Any:
    panel.title(title).description(description).datasource(PROMETHEUS).unit(unit).height(height)
    return panel.decimals(_DECIMALS[unit]) if unit in _DECIMALS else panel


def _colours(base: str, warn_at: float | None = None) -> dashboard.ThresholdsConfig:
    steps = [model.Threshold(None, base)]
    if warn_at is not None:
        steps.append(model.Threshold(warn_at, "orange"))
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)


def stat(
    title: str, description: str, unit: str, query: str, warn_at: float | None = None
) -> Panel:
    return (
        _describe(stat_panel.Panel(), title, description, unit, height=4)
        .with_target(_query(0, query).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(style.BigValueGraphMode.NONE)
        .thresholds(_colours("text", warn_at))
    )


def lines(
    title: str,
    description: str,
    unit: str,
    queries: Mapping[str, str],
    step: str = "1m",
    exemplars: bool = False,
) -> Panel:
    """`queries` maps each legend to its query."""
    targets = [
        _query(index, query).range().legend_format(legend).exemplar(exemplars)
        for index, (legend, query) in enumerate(queries.items())
    ]
    legend = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(style.LegendDisplayMode.LIST)
        .placement(style.LegendPlacement.BOTTOM)
    )
    tooltip = (
        common.VizTooltipOptions()
        .mode(style.TooltipDisplayMode.MULTI)
        .sort(style.SortOrder.DESCENDING)
        .hide_zeros(True)
    )
    return (
        _describe(series_panel.Panel(), title, description, unit, height=9)
        .targets(targets)
        .interval(step)
        .min(0)
        .legend(legend)
        .tooltip(tooltip)
    )


def bars(
    title: str, description: str, unit: str, queries: Mapping[str, str], step: str = "15m"
) -> Panel:
    """Stacked, each bar covering the step that begins at its time."""
    return (
        lines(title, description, unit, queries, step)
        .draw_style(style.GraphDrawStyle.BARS)
        .bar_alignment(style.BarAlignment.AFTER)
        .fill_opacity(80)
        .show_points(style.VisibilityMode.NEVER)
        .stacking(common.StackingConfig().mode(style.StackingMode.NORMAL).group("A"))
    )


def table(
    title: str, description: str, labels: str, *columns: Column, sort_by: str = "", empty: str = ""
) -> Panel:
    """A row for each combination of `labels`, sorted by the first column of values by default."""
    names = {label: label.replace("_id", "").capitalize() for label in labels.split(", ")}
    names |= {"alertname": "Alert"} if "alertname" in names else {}
    # Grafana adds the query's letter only where there are several.
    names["Value"] = columns[0].title
    names |= {f"Value #{ascii_uppercase[n]}": column.title for n, column in enumerate(columns)}
    arrangement = {
        "excludeByName": {"Time": True},
        "indexByName": {name: place for place, name in enumerate(names)},
        "renameByName": names,
    }
    targets = [
        _query(index, column.query).instant().format(PromQueryFormat.TABLE)
        for index, column in enumerate(columns)
    ]
    order = common.TableSortByFieldState().display_name(sort_by or columns[0].title).desc(True)
    panel = (
        table_panel.Panel()
        .title(title)
        .description(description)
        .datasource(PROMETHEUS)
        .height(9)
        .targets(targets)
        .with_transformation(model.DataTransformerConfig("merge", options={}))
        .with_transformation(model.DataTransformerConfig("organize", options=arrangement))
        .sort_by([order])
    )
    # Units go by column: one for the whole table would also turn a label such as 2048 into money.
    for column in columns:
        shown = {"unit": column.unit, "decimals": _DECIMALS.get(column.unit)}
        properties = [model.DynamicConfigValue(k, v) for k, v in shown.items() if v is not None]
        panel.override_by_name(column.title, properties)
    if "session_id" in names:
        panel.override_by_name("Session", [model.DynamicConfigValue("links", [_TRACES])])
    return panel.no_value(empty) if empty else panel


def _filter(label: str) -> dashboard.QueryVariable:
    # Between them, these two have every value: of history too, and of a host without sessions.
    metric = SPEND_WINDOW_END if label == "host" else TOKENS
    earlier = ", ".join(f'{name}=~"${name}"' for name in FILTERS[: FILTERS.index(label)])
    query = f"label_values({metric.prometheus_name}{f'{{{earlier}}}' if earlier else ''}, {label})"
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(PROMETHEUS)
        .query(query)
        .definition(query)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_CASE_INSENSITIVE_ASC)
        .multi(True)
        .include_all(True)
        .all_value(".*")
        .current(model.VariableOption(True, ["All"], ["$__all"]))
    )


def board(
    title: str, question: str, since: str, *rows: Sequence[Panel], refresh: str = "30s"
) -> Board:
    """The panels of a row share its width evenly."""
    # The SDK prefers its second schema, but older Grafanas can import only this one.
    built = Board(title)
    others = dashboard.DashboardLink("Boards").type(model.DashboardLinkType.DASHBOARDS).tags([TAG])
    built.description(question).tags([TAG]).time(f"now-{since}", "now").refresh(refresh)
    # With no placement the links are in plain view; the SDK's default puts them in a menu.
    built.timezone("browser").link(others.include_vars(True).placement(None))
    for label in FILTERS:
        built.with_variable(_filter(label))
    panels = [panel.span(WIDTH // len(row)) for row in rows for panel in row]
    for number, panel in enumerate(panels, 1):
        built.with_panel(panel.id(number))
    return built


def with_trace_links(built: Board) -> Board:
    address = "http://localhost:16686"
    return built.with_variable(
        dashboard.TextBoxVariable("jaeger")
        .label("Jaeger")
        .description("Where your browser finds Jaeger, for the links to traces.")
        .default_value(address)
        .current(model.VariableOption(False, address, address))
    )
