"""What is shown only inside Pi: the summary after a run, and `/metrics`."""

from collections.abc import Iterable, Mapping

from rich.console import Console

from otel_pi.queries.answers import Figures
from otel_pi.queries.context import ContextReport
from otel_pi.queries.session import AnomalyFound, RunSummary
from otel_pi.text import compact, counted, dollars, printable
from otel_pi.views.layout import cost
from otel_pi.views.session import print_run_summary
from otel_pi.views.tables import cell, table

# Pi cuts a widget off after this many lines.
WIDGET_LINES = 10


def print_summary(out: Console, run: RunSummary, anomalies: Iterable[AnomalyFound]) -> None:
    own = [anomaly for anomaly in anomalies if anomaly.run == run.index]
    with out.capture() as block:
        print_run_summary(out, run, own)
    lines = block.get().splitlines()
    lines = lines if len(lines) <= WIDGET_LINES else _brief(lines[0], run, own)
    out.print("\n".join(map(printable, lines)), soft_wrap=True)


def _brief(heading: str, run: RunSummary, anomalies: list[AnomalyFound]) -> list[str]:
    """The summary of a run too eventful for a widget."""
    tokens = f"{compact(run.prompt_tokens)} in, {compact(run.tokens.output)} out"
    parts = [tokens, counted(run.requests, "request"), counted(run.tool_calls, "tool call")]
    parts += [f"{name} {cost(part)}" for name, part in run.parts.items() if name != "replies"]
    notes = [f"  ▲ {anomaly.rule}: {anomaly.finding}" for anomaly in anomalies]
    lines = [heading, f"  {' · '.join(parts)}", *notes]
    return [*lines[: WIDGET_LINES - 1], "  /request-meter has the rest."]


def print_numbers(
    out: Console,
    names: Mapping[str, str | None],
    totals: Figures,
    context: ContextReport | None,
    endpoint: str,
) -> None:
    numbers = {
        **names,
        **{f"{kind.replace('_', ' ')} tokens": n for kind, n in totals.tokens.fields().items()},
        "cost": cost(totals),
        "delegated cost": dollars(totals.delegated_usd),
        "turns": totals.turns,
        "compactions": totals.compactions,
        "context tokens": context and context.context_tokens,
        "static tokens": context and context.static_tokens,
        "context window": context and context.window_tokens,
        "endpoint": endpoint,
    }
    made = table("Metric", "Value")
    for name, value in numbers.items():
        if value is not None:
            made.add_row(name, cell(f"{value:,}" if isinstance(value, int) else value))
    out.print(made)
