"""One question from Pi, judged against the ledger: the verdict, its notices and the status line."""

from otel_pi.accounting import budget as policy
from otel_pi.accounting.budget import Breach
from otel_pi.accounting.plans import is_subscription
from otel_pi.accounting.prices import RateCard
from otel_pi.accounting.totals import Totals
from otel_pi.guard import forecast
from otel_pi.guard.protocol import PiModel, Question, Ruling, Target, UserNotice
from otel_pi.ledger.sessions import Session
from otel_pi.pricing.book import pi_card
from otel_pi.queries.accounts import Accounts
from otel_pi.queries.answers import amount
from otel_pi.queries.budgets import Scopes, budget_of
from otel_pi.queries.selection import Selection
from otel_pi.queries.totals import total
from otel_pi.sessions.models import cost_in
from otel_pi.settings.budget import Scope
from otel_pi.text import dollars, printable
from otel_pi.views.layout import cost

REQUESTS = {"request": "this request", "summary": "a summary", "warming": "cache warming"}
PERIODS: dict[Scope, str] = {"daily": "today", "monthly": "month"}


class Case:
    def __init__(
        self, accounts: Accounts, asked: Question, session: Session | None, now: int
    ) -> None:
        self.accounts, self.asked, self.session, self.now = accounts, asked, session, now
        self.settings = accounts.settings
        self.budget = budget_of(accounts.settings)
        self.scopes = Scopes(accounts, now, session)
        self._notices: list[UserNotice] = []
        model = asked.model
        # A request on a subscription adds to no budget, so none stands in its way.
        is_subscribed = model is not None and is_subscription(
            self.settings.subscriptions, model.provider, now, False
        )
        self._enforced = asked.enforce and self.budget.enabled and not is_subscribed

    def notice(self, key: str, text: str) -> None:
        self._notices.append(UserNotice(key=key, text=printable(text)))

    def ruling(self) -> Ruling:
        with self.accounts.ledger.reading():
            spent = self.scopes.all_spent()
            found = policy.breaches(self.budget, spent, self._estimate()) if self._enforced else []
            action, breach = policy.action_on(self.budget, found)
            status = self._status_line(spent, action)
        ruling = Ruling(action=action, spend_usd=spent, status=status, notices=self._notices)
        if breach and action == "block":
            ruling.reason = _refusal(REQUESTS[self.asked.kind], breach)
            ruling.quiet = not self.budget.notify.block
            # A forecast holds for this request only.
            ruling.standing = None if breach.estimate else _refusal("this request", breach)
        elif breach and action == "downgrade" and self.asked.op == "downgrade":
            ruling.target = self._target(breach)
        elif breach and action == "warn" and self.budget.notify.warn:
            self.notice(self._key(breach), f"otel-pi: {breach}.")
        self._note_missing_price()
        return ruling

    def session_totals(self) -> Totals:
        root = self.scopes.root
        return total(self.accounts, Selection(root=root.number)) if root else Totals()

    def _card(self, model: PiModel) -> RateCard | None:
        """Pi's own rates come first here, since Pi will record the cost by them."""
        if rates := cost_in(model.cost):
            return pi_card("Pi", model.name, rates)
        return self.accounts.prices.card(model.provider, model.id)

    def _estimate(self) -> float:
        asked, wanted = self.asked, self.budget.estimate
        if not (asked.op == "verdict" and wanted.enabled and asked.model):
            return 0.0
        card = self._card(asked.model)
        request = forecast.next_request(asked, wanted.output_tokens, self.now)
        return card.estimate(request) if card else 0.0

    def _key(self, breach: Breach) -> str:
        return f"{breach.limit} {self.scopes.periods[breach.limit.scope].since}"

    def _target(self, breach: Breach) -> Target | None:
        asked, budget = self.asked, self.budget
        if asked.model is None:
            return None
        request = forecast.next_request(asked, budget.estimate.output_tokens, self.now)
        target = forecast.cheaper_model(
            asked.model,
            asked.models,
            request,
            budget.downgrade,
            self._card,
            self.settings.subscriptions or (),
        )
        if budget.notify.downgrade:
            outcome = f"no cheaper model fits, so runs stay on {asked.model.name}"
            if target:
                outcome = f"runs use {target.name} instead of {asked.model.name}"
            wanted = budget.downgrade.model
            if wanted and not any(wanted in (m.name, m.id) for m in asked.models):
                outcome += f" (Pi has no usable model {wanted})"
            self.notice(f"{self._key(breach)} {outcome}", f"otel-pi: {breach}; {outcome}.")
        return Target(provider=target.provider, id=target.id) if target else None

    def _note_missing_price(self) -> None:
        model = self.asked.model
        if model and self._enforced and self.budget.notify.unpriced and not self._card(model):
            self.notice(
                f"unpriced {model.name}",
                f"otel-pi: {model.name} has no price, so no budget sees what it costs."
                " /budget explain shows how to give it one.",
            )

    def _status_line(self, spent: dict[Scope, float], verdict: str) -> str:
        asked, length = self.asked, self.settings.guard.status
        if length == "off":
            return ""
        totals = self.session_totals()
        parts = [cost(amount(totals))]
        if asked.context_tokens is not None and asked.window:
            parts.insert(0, f"ctx {asked.context_tokens / asked.window:.0%}")
        if length == "full":
            parts[-1] += f" ({dollars(totals.delegated)} delegated)" if totals.delegated else ""
            stops = {s: usd for s, level, usd in policy.limits_of(self.budget) if level == "block"}
            for scope, name in PERIODS.items():
                limit = f"/{dollars(stops[scope])}" if scope in stops else ""
                parts.append(f"{name} {dollars(spent[scope])}{limit}")
        if not (asked.enforce and self.budget.enabled):
            verdict = "off"
        return " · ".join(parts if verdict == "ok" else [*parts, f"budget: {verdict}"])


def _refusal(what: str, breach: Breach) -> str:
    scope = breach.limit.scope
    cause = str(breach).replace("this request", "it")
    return (
        f"otel-pi blocked {what}: {cause}. To go on: `/budget set {scope}.block=AMOUNT`,"
        f" `/budget reset {scope}`, or start Pi with --no-budget."
    )
