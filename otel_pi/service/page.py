"""The landing page: one server-rendered document that loads nothing."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from otel_pi import __version__, clock, demo, text
from otel_pi.guard.budget import budget_report
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.totals import Totals
from otel_pi.reports.overview import overview
from otel_pi.settings import Settings
from otel_pi.telemetry.snapshot import host_label


def _cost(totals: Totals) -> str:
    return text.marked_dollars(totals.cost, totals.lower_bound, bool(totals.estimated))


def _ago(milliseconds: int) -> str:
    minutes = milliseconds // clock.MINUTE
    return f"{minutes} min ago" if minutes > 0 else "just now"


_environment = Environment(
    loader=PackageLoader("otel_pi.service", "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters |= {
    "ago": _ago,
    "compact": text.compact,
    "cost": _cost,
    "counted": text.counted,
    "dollars": text.dollars,
    "name": lambda value: text.printable(value) or text.UNKNOWN,
    "short_id": text.short_id,
}


def render_page(
    ledger: Ledger | None, settings: Settings, problems: Sequence[str], files: int
) -> bytes:
    """Without a ledger, the page says that history is still being read."""
    now, figures = clock.now(), {}
    if ledger:
        figures = overview(ledger, settings, now)._asdict() | {
            "budget": budget_report(ledger, settings, now),
            "host": host_label(ledger, settings),
        }
    page = _environment.get_template("page.html").render(
        figures,
        ready=bool(ledger),
        is_demo=settings.host_label == demo.HOST,
        problems=problems,
        files=files,
        now=now,
        today=clock.local(now),
        version=__version__,
    )
    return page.encode()
