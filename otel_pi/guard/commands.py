"""The commands inside Pi. Each asks what the command line asks, and prints it the same way."""

import io
from collections.abc import Callable

from otel_pi.errors import UserError
from otel_pi.guard import changes
from otel_pi.guard.judge import Case
from otel_pi.guard.preview import preview_report
from otel_pi.guard.protocol import MeterChange
from otel_pi.guard.serve_address import metrics_endpoint
from otel_pi.queries.answers import figures
from otel_pi.queries.budgets import report_on
from otel_pi.queries.context import ContextReport, context_report
from otel_pi.queries.prices import prices_report
from otel_pi.queries.selection import Selection
from otel_pi.queries.session import session_report
from otel_pi.queries.usage import usage_report
from otel_pi.text import printable
from otel_pi.views.budget import print_budget
from otel_pi.views.context import print_context
from otel_pi.views.inside_pi import print_numbers, print_summary
from otel_pi.views.json import as_json
from otel_pi.views.prices import print_layers, print_models
from otel_pi.views.session import print_session
from otel_pi.views.tables import console
from otel_pi.views.usage import print_report

DEFAULT_WIDTH = 100
MARGIN = 2
NOTHING_YET = "This session has sent no request yet."


class Screen:
    """What one command or summary shows."""

    def __init__(self, case: Case, config: str) -> None:
        self.meter = MeterChange()
        self._case, self._config = case, config
        self._accounts, self._asked = case.accounts, case.asked
        self._text = io.StringIO()
        self._out = console(self._text, max((case.asked.width or DEFAULT_WIDTH) - MARGIN, 40))

    def text(self) -> str:
        """Raises UserError for a mistake in the command."""
        if self._asked.op == "summary":
            self._summary()
        else:
            self._command(self._asked.name, self._asked.words.split())
        return "\n".join(line.rstrip() for line in self._text.getvalue().rstrip().split("\n"))

    def _command(self, name: str, words: list[str]) -> None:
        plain: dict[str, Callable[[], None]] = {
            "cost": self._cost,
            "context-budget": self._context,
            "metrics": self._metrics,
        }
        if name == "budget":
            self._budget(words)
        elif name == "request-meter":
            self._request_meter(words)
        elif words or name not in plain:
            raise UserError(f"unknown command /{' '.join([name, *words])}")
        else:
            plain[name]()

    def _say(self, *lines: str) -> None:
        self._out.print("\n".join(map(printable, lines)), soft_wrap=True)

    def _budget(self, words: list[str]) -> None:
        case, model = self._case, self._asked.model
        match words:
            case []:
                print_budget(self._out, report_on(case.scopes))
                if not self._asked.enforce:
                    self._say("This Pi was started with --no-budget, and enforces none of it.")
            case ["set", *assignments]:
                self._say(*changes.set_values(self._config, assignments))
            case ["on" | "off" as word]:
                self._say(*changes.switch(self._config, word == "on"))
            case ["reset", *scopes]:
                root = case.scopes.root or self._asked.session
                self._say(*changes.reset(self._config, scopes, root.id))
            case ["models"]:
                self._say("This month, on this machine:")
                month = Selection(case.scopes.periods["monthly"])
                print_models(self._out, prices_report(self._accounts, None, case.now, month))
            case ["explain", name]:
                print_layers(self._out, prices_report(self._accounts, name, case.now))
            case ["explain"] if model:
                pair = model.provider, model.id
                print_layers(self._out, prices_report(self._accounts, pair, case.now))
            case _:
                raise UserError("try /budget with set KEY=VALUE, on, off, reset, models or explain")

    def _cost(self) -> None:
        root, totals = self._case.scopes.root, self._case.session_totals()
        if root and (totals.calls or totals.lower_bound):
            tree = Selection(root=root.number)
            print_report(self._out, usage_report(self._accounts, "session", tree, tree=True), 0)
        else:
            self._say(NOTHING_YET)

    def _context_report(self) -> ContextReport | None:
        session, preview = self._case.session, self._asked.preview
        report = context_report(self._accounts, session) if session else None
        if preview and (report is None or report.static_tokens is None):
            report = preview_report(self._accounts, self._asked.session, preview)
            report.context_tokens = round(self._asked.context_tokens or 0) or None
        return report

    def _context(self) -> None:
        if report := self._context_report():
            print_context(self._out, report)

    def _metrics(self) -> None:
        asked, totals = self._asked, figures(self._case.session_totals())
        names = {"session": asked.session.id, "model": asked.model.name if asked.model else None}
        endpoint = metrics_endpoint(self._case.settings)
        print_numbers(self._out, names, totals, self._context_report(), endpoint)

    def _request_meter(self, words: list[str]) -> None:
        session, since = self._case.session, self._asked.since
        match words:
            case ["alerts", "on" | "off" as word]:
                self.meter.alerts = word == "on"
                self._say(f"Anomaly notes in the summary are {word}, for this session.")
            case ["reset"]:
                self.meter.since = self._case.now
                self._say("The meter starts again from now. The session is unchanged.")
            case ["json"]:
                found = session and session_report(self._accounts, session, since)
                self._say(as_json(found or {"runs": [], "anomalies": []}, indent=0))
            case [] if session and (report := session_report(self._accounts, session, since)).runs:
                print_session(self._out, report)
            case []:
                self._say("No run since the reset." if since else NOTHING_YET)
            case _:
                raise UserError("try /request-meter with json, alerts on, alerts off or reset")

    def _summary(self) -> None:
        session = self._case.session
        if not (session and self._case.settings.guard.summary):
            return
        report = session_report(self._accounts, session, self._asked.since)
        # A run that was blocked at once has already said all there is to say.
        if report.runs and report.runs[-1].calls:
            print_summary(
                self._out, report.runs[-1], report.anomalies if self._asked.alerts else []
            )
