"""The usage report as CSV, and as one line."""

import csv
import io

from otel_pi.queries.usage import UsageReport
from otel_pi.text import UNKNOWN, compact, marked_dollars, printable

_DOLLARS = ("cost_usd", "estimated_usd", "subscription_usd", "delegated_usd")
_TOKENS = ("input", "output", "cache_read", "cache_write")
_COUNTS = ("reasoning_tokens", "turns", "unpriced_calls", "incomplete_calls")
_MARKS = ("lower_bound", "partial")


def as_csv(report: UsageReport) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    tokens = [f"{kind}_tokens" for kind in _TOKENS]
    writer.writerow([*report.dimensions, *_DOLLARS, *tokens, *_COUNTS, *_MARKS])
    writer.writerows(
        [
            *(_as_text(value or UNKNOWN) for value in row.keys.values()),
            *(f"{getattr(row, name):.9f}".rstrip("0").removesuffix(".") for name in _DOLLARS),
            *(getattr(row.tokens, kind) for kind in _TOKENS),
            *(getattr(row, name) for name in _COUNTS),
            *(str(getattr(row, name)).lower() for name in _MARKS),
        ]
        for row in report.rows
    )
    # Excel needs the mark to read more than ASCII, and scripts are better off without it.
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    name = printable(name)
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def as_line(report: UsageReport) -> str:
    totals = report.totals
    cost = marked_dollars(totals.cost_usd, totals.lower_bound, bool(totals.estimated_usd))
    return f"{cost} · {compact(totals.tokens.spend.tokens)} tokens"
