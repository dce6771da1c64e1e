"""The price report for a terminal."""

from rich.console import Console

from otel_pi.queries.prices import PricedModel, PricesReport, RateList
from otel_pi.text import UNKNOWN, compact, counted, dollars, printable
from otel_pi.views.layout import cost
from otel_pi.views.tables import cell, table

RATES = ("input", "output", "cache_read", "cache_write")
RECORDED = "recorded by Pi"


def print_models(out: Console, report: PricesReport) -> None:
    if not report.models:
        out.print("No model has been used yet; `otel-pi prices MODEL` looks one up.")
        return
    made = table("Model", ">Calls", ">Cost", "Priced by", ">Input", ">Output")
    for row in report.models:
        made.add_row(
            cell(row.id or UNKNOWN),
            f"{row.reported_calls + row.estimated_calls + row.unpriced_calls:,}",
            cost(row),
            cell(priced_by(row)),
            *_rates(row.price)[:2],
        )
    out.print(made)
    out.print("\nRates are USD per million tokens, for calls with no recorded cost.", style="dim")
    out.print("`otel-pi prices MODEL` shows every layer's answer.", style="dim")
    _print_lines_to_add(out, report, [row for row in report.models if row.unpriced_calls])


def priced_by(row: PricedModel) -> str:
    sources = [RECORDED] if row.reported_usd else []
    sources += [row.price.source] if row.estimated_calls and row.price else []
    sources += ["no price"] if row.unpriced_calls else []
    return ", ".join(sources + ["subscription"] * row.subscription) or "-"


def print_layers(out: Console, report: PricesReport) -> None:
    for index, row in enumerate(report.models):
        title = f"{row.id}, priced as {row.alias}" if row.alias else row.id
        out.print("\n" * bool(index) + printable(title), style="bold")
        made = table("Layer", "Key", ">Input", ">Output", ">Cached", ">Write", ">")
        for layer in row.layers:
            price, wins = layer.price, layer.layer == row.winner
            made.add_row(
                cell(price.source if price else layer.layer),
                cell(price.key if price else "-"),
                *_rates(price),
                "← wins" if wins else "",
                style="green" if wins else "",
            )
            for tier in price.tiers if price else ():
                made.add_row("", f"over {compact(tier.above)} tokens", *_rates(tier))
        out.print(made)
        out.print("\nUSD per million tokens. A cost that Pi recorded comes first.", style="dim")
        if row.reported_calls:
            out.print(
                f"{counted(row.reported_calls, 'call')} {RECORDED}: {dollars(row.reported_usd)}"
            )
        if row.estimated_calls:
            out.print(
                f"{counted(row.estimated_calls, 'call')} estimated: {dollars(row.estimated_usd)}"
            )
        if row.unpriced_calls:
            out.print(f"{counted(row.unpriced_calls, 'call')} with no price")
        if row.local:
            out.print("This is a local model, so no cloud price applies.")
        if row.subscription:
            out.print("This provider is a subscription, and counts toward no budget.")
    _print_lines_to_add(out, report, report.models)


def _rates(price: RateList | None) -> list[str]:
    return [f"{getattr(price, name):g}" if price else "" for name in RATES]


def _print_lines_to_add(out: Console, report: PricesReport, rows: list[PricedModel]) -> None:
    if lines := [row.lines_to_add for row in rows if row.lines_to_add]:
        heading = printable(f"To set a price, add this to {report.config}:")
        out.print("\n\n".join([f"\n{heading}", *lines]), soft_wrap=True)
