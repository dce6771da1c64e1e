"""What has been spent toward each budget, and the report of `otel-pi budget`."""

from typing import Any

from otel_pi import clock
from otel_pi.guard import policy
from otel_pi.ledger import sessions
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.sessions import Session
from otel_pi.ledger.totals import ALL_TIME, Period, Totals, metered_cost, totals_by
from otel_pi.reports.usage import Json, usd
from otel_pi.settings import Settings
from otel_pi.settings.budget import LEVELS, SCOPES, Budget, Scope


def budget_of(settings: Settings) -> Budget:
    return settings.budget or Budget()


class Windows:
    """The periods whose spend counts now. A session's is that of its root's whole tree."""

    def __init__(
        self, ledger: Ledger, settings: Settings, now: int, session: Session | None = None
    ) -> None:
        self._ledger, self._subscriptions = ledger, settings.subscriptions
        self.root = session and sessions.get(ledger, session.root or session.number)
        resets = budget_of(settings).reset
        self.periods: dict[Scope, Period] = {}
        self.reset: dict[Scope, int] = {}
        for scope, whole, moment in zip(
            SCOPES,
            (ALL_TIME, Period(*clock.day_of(now)), Period(*clock.month_of(now))),
            (
                resets.sessions.get(self.root.id) if self.root else None,
                resets.daily,
                resets.monthly,
            ),
            strict=True,
        ):
            # A reset dated in the future would hide spend yet to come.
            if moment and whole.since < clock.millis(moment) <= now:
                self.reset[scope] = clock.millis(moment)
            self.periods[scope] = whole._replace(since=self.reset.get(scope, whole.since))

    def spent(self, scope: Scope) -> float:
        if scope == "session" and not self.root:
            return 0.0
        period = self.periods[scope]
        return usd(metered_cost(self._ledger, period, self._subscriptions, self._tree(scope)))

    def all_spent(self) -> dict[Scope, float]:
        return {scope: self.spent(scope) for scope in SCOPES}

    def totals(self, scope: Scope, *by: str) -> dict[tuple[Any, ...], Totals]:
        if scope == "session" and not self.root:
            return {}
        period = self.periods[scope]
        return totals_by(self._ledger, by, period, self._subscriptions, self._tree(scope))

    def _tree(self, scope: Scope) -> int | None:
        return self.root.number if scope == "session" and self.root else None


def budget_report(
    ledger: Ledger, settings: Settings, now: int, session: Session | None = None
) -> Json:
    """What `budget --json` prints. Without a session, the latest one is judged."""
    with ledger.reading():
        session = session or next(iter(sessions.latest_first(ledger)), None)
        return report_on(Windows(ledger, settings, now, session), settings)


def report_on(windows: Windows, settings: Settings) -> Json:
    budget, spent = budget_of(settings), windows.all_spent()
    found = policy.breaches(budget, spent)
    in_force = {(scope, level): usd for scope, level, usd in policy.limits_of(budget)}
    billed = {scope: windows.totals(scope, "billing") for scope in SCOPES}

    def each(billing: str) -> list[tuple[Scope, Totals]]:
        return [(scope, billed[scope].get((billing,), Totals())) for scope in SCOPES]

    return {
        "verdict": policy.verdict_of(found),
        "reason": str(found[0]) if found else None,
        "enabled": budget.enabled,
        "blocking": budget.block.enabled,
        "downgrading": budget.downgrade.enabled,
        "session_id": windows.root.id if windows.root else None,
        "spend_usd": spent,
        "limits_usd": {s: {level: in_force.get((s, level)) for level in LEVELS} for s in SCOPES},
        "verdicts": {
            scope: policy.verdict_of([breach for breach in found if breach.limit.scope == scope])
            for scope in SCOPES
        },
        "estimated_usd": {scope: usd(totals.estimated) for scope, totals in each("metered")},
        "subscription_usd": {scope: usd(totals.cost) for scope, totals in each("subscription")},
        "unpriced_calls": {scope: totals.unpriced_calls for scope, totals in each("metered")},
        "incomplete_calls": {scope: totals.incomplete_calls for scope, totals in each("metered")},
        "reset_at": {scope: clock.iso(at) for scope, at in windows.reset.items()},
    }
