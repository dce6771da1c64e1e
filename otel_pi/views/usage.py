"""The usage report for a terminal."""

from collections.abc import Iterator

from rich.console import Console
from rich.table import Table
from rich.text import Text

from otel_pi.queries.dimensions import DIMENSIONS
from otel_pi.queries.usage import Row, SessionRow, ToolRow, UsageReport, UsageTotals
from otel_pi.text import UNKNOWN, compact, counted, dollars, short_id
from otel_pi.views.layout import WIDE, cost
from otel_pi.views.prices import print_wrong_rates
from otel_pi.views.tables import bar, cell, share, table


def print_report(out: Console, report: UsageReport, limit: int) -> None:
    by, rows, totals = report.by, report.rows, report.totals
    shown = rows if not limit or DIMENSIONS[by].of == "time" else rows[:limit]
    if not shown:
        out.print("No usage in this period." if report.since or report.until else "No usage yet.")
        for note in _notes(totals):
            out.print(note)
        return
    width = 24 if out.width >= WIDE else 10
    if tools := [row for row in shown if isinstance(row, ToolRow)]:
        out.print(_tools(tools, totals, width))
    elif roots := [row for row in shown if isinstance(row, SessionRow)]:
        is_tree = isinstance(roots[0].children, list)
        out.print(_trees(roots) if is_tree else _sessions(roots, totals, width, out.width))
    else:
        out.print(_groups(by, shown, totals, width))
    if len(shown) < len(rows):
        out.print(f"and {len(rows) - len(shown):,} more; --limit 0 shows all", style="dim")
    out.print()
    out.print(_summary(totals))
    for note in _notes(totals):
        out.print(note, style="dim")
    print_wrong_rates(out, report.wrong_rates)


def _groups(by: str, rows: list[Row], totals: UsageTotals, width: int) -> Table:
    heading = "Week of" if by == "week" else by.capitalize()
    made = table(heading, ">Turns", ">Input", ">Cached", ">Output", ">Cost", ">Share", "")
    largest = max(row.cost_usd for row in rows)
    for row in rows:
        tokens = row.tokens
        prompt = tokens.spend.prompt
        made.add_row(
            cell(row.id),
            f"{row.turns:,}",
            compact(prompt),
            share(tokens.cache_read, prompt),
            compact(tokens.output),
            cost(row),
            share(row.cost_usd, totals.cost_usd),
            bar(row.cost_usd, largest, width),
        )
    return made


def _tools(rows: list[ToolRow], totals: UsageTotals, width: int) -> Table:
    made = table("Tool", ">Calls", ">Errors", ">Failed", ">Own cost", ">Share", "")
    for row in rows:
        made.add_row(
            cell(row.id),
            f"{row.calls:,}",
            f"{row.errors:,}",
            share(row.errors, row.calls),
            cost(row) if row.cost_usd or row.lower_bound else "-",
            share(row.calls, sum(totals.tool_calls.values())),
            bar(row.calls, rows[0].calls, width),
        )
    return made


def _sessions(rows: list[SessionRow], totals: UsageTotals, width: int, columns: int) -> Table:
    made = table(">Session", ">Last active", "Project", ">Direct", ">Inclusive", ">Share", "")
    for row in rows:
        made.add_row(
            cell(short_id(row.id)),
            row.last_activity[: 16 if columns >= WIDE else 10].replace("T", " "),
            cell(row.project) + cell(row.name and f" {row.name}", "dim"),
            dollars(row.direct_usd),
            cost(row),
            share(row.cost_usd, totals.cost_usd),
            bar(row.cost_usd, rows[0].cost_usd, width),
        )
    return made


def _trees(rows: list[SessionRow]) -> Table:
    made = table("Session", "Model", "Source", ">Tokens", ">Own cost", ">Inclusive")
    for row in rows:
        children = row.children or []
        tokens = row.tokens.spend.tokens - sum(child.tokens.spend.tokens for child in children)
        title = cell(f"{short_id(row.id)} {row.name or row.project}", "bold")
        made.add_row(
            title, cell(row.model), "", compact(tokens), dollars(row.direct_usd), cost(row)
        )
        for child, branch in zip(children, _branches([c.depth for c in children]), strict=True):
            known_by = short_id(child.id) if child.id else "reported"
            made.add_row(
                cell(f"{branch}{child.agent or 'subagent'}") + cell(f" {known_by}", "dim"),
                cell(child.model or UNKNOWN),
                cell(child.source or "file"),
                compact(count) if (count := child.tokens.spend.tokens) else "-",
                cost(child),
            )
    return made


def _branches(depths: list[int]) -> list[str]:
    """The lines that join a depth-first listing into a tree."""
    drawn, continues = [], set[int]()
    for depth in reversed(depths):
        trunk = "".join("│ " if level in continues else "  " for level in range(1, min(depth, 20)))
        drawn.append(trunk + ("├ " if depth in continues else "└ "))
        continues = {level for level in continues if level < depth} | {depth}
    return drawn[::-1]


def _summary(totals: UsageTotals) -> Text:
    parts = (
        f"{compact(totals.tokens.spend.tokens)} tokens",
        counted(totals.sessions, "session"),
        counted(totals.prompts, "prompt"),
        counted(totals.turns, "turn"),
    )
    return Text.assemble((f"Total {cost(totals)}", "bold"), " for " + ", ".join(parts))


def _notes(totals: UsageTotals) -> Iterator[str]:
    if totals.delegated_usd:
        yield f"{dollars(totals.delegated_usd)} of it was delegated to subagents and tools."
    if totals.subscription_usd:
        yield f"{dollars(totals.subscription_usd)} of it is the list price of subscription use."
    if totals.estimated_usd:
        yield f"~ {dollars(totals.estimated_usd)} of it is estimated; see `otel-pi prices`."
    if totals.unpriced_calls:
        yield f"≥ No price for {counted(totals.unpriced_calls, 'call')}; see `otel-pi prices`."
    if totals.incomplete_calls:
        yield f"≥ Usage was not recorded for {counted(totals.incomplete_calls, 'call')}."
    if totals.failed_compactions:
        yield f"≥ No usage for {counted(totals.failed_compactions, 'failed compaction')}."
    if damaged := totals.skipped_lines - totals.uncounted_files:
        yield f"{counted(damaged, 'damaged line')} could not be read in full."
    if totals.uncounted_files:
        files = counted(totals.uncounted_files, "file")
        yield f"≥ {files} could not be counted; see `otel-pi doctor`."
    if totals.unreadable_paths:
        yield f"≥ {counted(totals.unreadable_paths, 'path')} could not be read."
