"""The commands inside Pi, and the summary after a run, rendered as the command line's are."""

import io
import json
import socket
from collections.abc import Callable
from datetime import datetime

from rich.console import Console

from otel_pi import SCHEMA_VERSION, clock
from otel_pi.accounting.facts import Prompt
from otel_pi.errors import UserError
from otel_pi.guard import changes
from otel_pi.guard.budget import report_on
from otel_pi.guard.budget_table import print_budget
from otel_pi.guard.judge import Case
from otel_pi.guard.preview import preview_report
from otel_pi.ledger import segments, sessions
from otel_pi.ledger.sessions import Session
from otel_pi.ledger.totals import Period, Totals, totals_by
from otel_pi.reports.context import context_report
from otel_pi.reports.context_table import print_context
from otel_pi.reports.prices import prices_report
from otel_pi.reports.prices_table import print_layers, print_models
from otel_pi.reports.session import session_report
from otel_pi.reports.session_table import print_run_summary, print_session
from otel_pi.reports.tables import cell, console, table
from otel_pi.reports.usage import Json, figures, usage_report
from otel_pi.reports.usage_table import cost, print_report
from otel_pi.text import compact, counted, dollars, printable

# Pi cuts a widget off after this many lines.
WIDGET_LINES = 10
DEFAULT_WIDTH = 100
MARGIN = 2
NOTHING_YET = "This session has sent no request yet."


def run_command(case: Case, config: str) -> Json:
    """`text` to show and any new `meter` state, or an `error`."""
    width = max((case.asked.width or DEFAULT_WIDTH) - MARGIN, 40)
    page = Page(case, config, console(text := io.StringIO(), width))
    try:
        if case.asked.op == "summary":
            page.summary()
        else:
            page.command(case.asked.name, case.asked.words.split())
    except UserError as error:
        return {"error": printable(str(error))}
    lines = [line.rstrip() for line in text.getvalue().rstrip().split("\n")]
    return {"text": "\n".join(lines), "meter": page.meter}


class Page:
    def __init__(self, case: Case, config: str, out: Console) -> None:
        self.case, self.config, self.out = case, config, out
        self.ingest, self.asked = case.ingest, case.asked
        self.meter: Json = {}

    def command(self, name: str, words: list[str]) -> None:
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
        self.out.print("\n".join(map(printable, lines)), soft_wrap=True)

    def _budget(self, words: list[str]) -> None:
        case, model = self.case, self.asked.model
        match words:
            case []:
                print_budget(self.out, report_on(case.windows, case.settings))
                if not self.asked.enforce:
                    self._say("This Pi was started with --no-budget, and enforces none of it.")
            case ["set", *assignments]:
                self._say(*changes.set_values(self.config, assignments))
            case ["on" | "off" as word]:
                self._say(*changes.switch(self.config, word == "on"))
            case ["reset", *scopes]:
                root = case.windows.root or self.asked.session
                self._say(*changes.reset(self.config, scopes, root.id))
            case ["models"]:
                self._say("This month, on this machine:")
                month = case.windows.periods["monthly"]
                print_models(self.out, prices_report(self.ingest, None, case.now, month))
            case ["explain", name]:
                print_layers(self.out, prices_report(self.ingest, name, case.now))
            case ["explain"] if model:
                pair = model.provider, model.id
                print_layers(self.out, prices_report(self.ingest, pair, case.now))
            case _:
                raise UserError("try /budget with set KEY=VALUE, on, off, reset, models or explain")

    def _cost(self) -> None:
        ledger, root = self.ingest.ledger, self.case.windows.root
        subscriptions = self.case.settings.subscriptions
        with ledger.reading():
            if not (root and totals_by(ledger, (), root=root.number)):
                return self._say(NOTHING_YET)
            tree = sessions.in_tree(ledger, root.number)
            since = min((session.started for session in tree), default=0)
            report = usage_report(ledger, "session", Period(since), subscriptions, tree=True)
            facts = (fact for s in tree for fact in segments.owned_facts(ledger, s.number))
            prompts = sum(type(fact) is Prompt for fact in facts)
        own = root.id, clock.iso(root.started)
        rows = [row for row in report["rows"] if (row["id"], row["started"]) == own]
        counts = {"sessions": len(tree), "prompts": prompts, "skipped_lines": 0}
        totals = {"unreadable_paths": 0} | counts | (rows[0] if rows else {})
        return print_report(self.out, report | {"rows": rows, "totals": totals}, 0)

    def _context_report(self) -> Json:
        session, preview = self.case.session, self.asked.preview
        report = context_report(self.ingest, session) if session else {}
        if report.get("static_tokens") is None and preview:
            report = preview_report(self.asked.session, preview)
            report["context_tokens"] = round(self.asked.context_tokens or 0) or None
        return report

    def _context(self) -> None:
        if report := self._context_report():
            print_context(self.out, report)

    def _metrics(self) -> None:
        asked, root, settings = self.asked, self.case.windows.root, self.case.settings
        found = totals_by(self.ingest.ledger, (), root=root.number) if root else {}
        totals = found.get((), Totals())
        context = self._context_report()
        numbers = {
            "session": asked.session.id,
            "model": asked.model and asked.model.name,
            **{f"{kind.replace('_', ' ')} tokens": n for kind, n in totals.spend.by_type().items()},
            "cost": cost(figures(totals)),
            "delegated cost": dollars(totals.delegated),
            "turns": totals.turns,
            "compactions": totals.compactions,
            "context tokens": context.get("context_tokens"),
            "static tokens": context.get("static_tokens"),
            "context window": context.get("window_tokens"),
            "endpoint": _endpoint(settings.reachable_host, settings.port),
        }
        made = table("Metric", "Value")
        for name, value in numbers.items():
            if value is not None:
                made.add_row(name, cell(f"{value:,}" if isinstance(value, int) else value))
        self.out.print(made)

    def _request_meter(self, words: list[str]) -> None:
        session = self.case.session
        match words:
            case ["alerts", "on" | "off" as word]:
                self.meter["alerts"] = word == "on"
                self._say(f"Anomaly notes in the summary are {word}, for this session.")
            case ["reset"]:
                self.meter["since"] = self.case.now
                self._say("The meter starts again from now. The session is unchanged.")
            case ["json"]:
                report = self._observed(session) if session else {"runs": [], "anomalies": []}
                self._say(json.dumps({"schema_version": SCHEMA_VERSION} | report))
            case [] if session and (report := self._observed(session))["runs"]:
                print_session(self.out, report)
            case []:
                self._say("No run since the reset." if self.asked.since else NOTHING_YET)
            case _:
                raise UserError("try /request-meter with json, alerts on, alerts off or reset")

    def _observed(self, session: Session) -> Json:
        """The session report, from the meter's last reset on."""
        report, since = session_report(self.ingest, session), self.asked.since
        if not since:
            return report
        runs = [r for r in report["runs"] if clock.millis(datetime.fromisoformat(r["end"])) > since]
        kept = {run["index"] for run in runs}
        return report | {
            "since": clock.iso(since),
            "runs": runs,
            "totals": _added(runs, report["totals"]),
            "between_runs": None,
            "anomalies": [anomaly for anomaly in report["anomalies"] if anomaly["run"] in kept],
        }

    def summary(self) -> None:
        session = self.case.session
        if not (session and self.case.settings.guard.summary):
            return
        report = self._observed(session)
        # A run that was blocked at once has already said all there is to say.
        if not (report["runs"] and report["runs"][-1]["calls"]):
            return
        run = report["runs"][-1]
        found = [a for a in report["anomalies"] if a["run"] == run["index"] and self.asked.alerts]
        with self.out.capture() as block:
            print_run_summary(self.out, run, found)
        lines = block.get().splitlines()
        self._say(*(lines if len(lines) <= WIDGET_LINES else _brief(lines[0], run, found)))


def _brief(heading: str, run: Json, anomalies: list[Json]) -> list[str]:
    """The summary of a run too eventful for a widget."""
    tokens = f"{compact(run['prompt_tokens'])} in, {compact(run['tokens']['output'])} out"
    parts = [tokens, counted(run["requests"], "request"), counted(run["tool_calls"], "tool call")]
    parts += [f"{name} {cost(part)}" for name, part in run["parts"].items() if name != "replies"]
    notes = [f"  ▲ {anomaly['rule']}: {anomaly['finding']}" for anomaly in anomalies]
    lines = [heading, f"  {' · '.join(parts)}", *notes]
    return [*lines[: WIDGET_LINES - 1], "  /request-meter has the rest."]


def _added(parts: list[Json], like: Json) -> Json:
    """The sum of several runs' usage, with the keys of `like`."""
    total: Json = {}
    for key, value in like.items():
        present = [part[key] for part in parts if part.get(key) is not None]
        if isinstance(value, dict):
            if present or key in ("tokens", "coverage", "parts"):
                total[key] = _added(present, value)
        elif isinstance(value, bool):
            total[key] = any(present)
        else:
            total[key] = None if value is None else round(sum(present), 9)
    if prompt := total.get("prompt_tokens"):
        total["prompt_shares"] = {k: total["tokens"][k] / prompt for k in like["prompt_shares"]}
    return total


def _endpoint(host: str, port: int) -> str:
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}/metrics"
    try:
        socket.create_connection((host, port), timeout=0.5).close()
    except OSError:
        return f"nothing at {url}; run `otel-pi`"
    return url
