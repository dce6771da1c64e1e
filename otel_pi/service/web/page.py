"""The landing page: one server-rendered document that loads nothing."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from otel_pi import __version__, clock, demo, text
from otel_pi.accounting.totals import Totals
from otel_pi.queries.accounts import Accounts
from otel_pi.queries.budgets import budget_report
from otel_pi.queries.overview import overview
from otel_pi.telemetry.metrics.snapshot import host_label


def _cost(totals: Totals) -> str:
    return text.marked_dollars(totals.cost, totals.lower_bound, bool(totals.estimated))


def _ago(milliseconds: int) -> str:
    minutes = milliseconds // clock.MINUTE
    return f"{minutes} min ago" if minutes > 0 else "just now"


_environment = Environment(
    loader=PackageLoader("otel_pi.service.web", "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.globals["marked_dollars"] = text.marked_dollars
_environment.filters |= {
    "ago": _ago,
    "compact": text.compact,
    "cost": _cost,
    "counted": text.counted,
    "dollars": text.dollars,
    "name": lambda value: text.printable(value) or text.UNKNOWN,
    "short_id": text.short_id,
}


def render_page(accounts: Accounts, problems: Sequence[str], files: int) -> bytes:
    now = clock.now()
    return _render(
        **overview(accounts, now)._asdict(),
        budget=budget_report(accounts, now),
        host=host_label(accounts),
        now=now,
        today=clock.local(now),
        ready=True,
        is_demo=accounts.settings.host_label == demo.HOST,
        problems=problems,
        files=files,
    )


def render_waiting_page(problems: Sequence[str]) -> bytes:
    return _render(ready=False, is_demo=False, problems=problems, files=0)


def _render(**values: object) -> bytes:
    return _environment.get_template("page.html").render(values, version=__version__).encode()
