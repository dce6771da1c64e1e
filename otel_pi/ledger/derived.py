"""Keep the derived calls, which are what statements add beyond child files, up to date."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import chain

from otel_pi.accounting.delegation import appended
from otel_pi.accounting.delegation.reconcile import ChildSpend, reconcile
from otel_pi.accounting.delegation.sources import unrecorded
from otel_pi.accounting.delegation.sources.spooled import NO_SESSION, SHELL
from otel_pi.accounting.delegation.spools import beyond_spools
from otel_pi.accounting.facts import ASSISTANT, DELEGATED_KINDS, Call, Statement
from otel_pi.accounting.prices import Tariff
from otel_pi.accounting.rollup import roll_up
from otel_pi.accounting.spend import NOTHING, Spend, total
from otel_pi.ledger import meta, rollups, segments, spools, statements
from otel_pi.ledger.database import Ledger, json_array
from otel_pi.ledger.packing import pack
from otel_pi.ledger.pending import Doubts

_Groups = Mapping[str, Sequence[Statement]]


class Reconciler:
    """For one `settle`, which gives it children before their parents."""

    def __init__(self, ledger: Ledger, tariff: Tariff, settled: int, doubts: Doubts) -> None:
        self._ledger, self._tariff, self._settled, self._doubts = ledger, tariff, settled, doubts
        self._since = meta.read(ledger).forgotten_before
        # What each session delegated through a source, for those whose subtree is reconciled.
        self._known_below: dict[tuple[int, str], Spend] = {}

    def renew(self, owner: int) -> tuple[list[Call], list[Call]]:
        """What the statements in doubt added until now, and what they add now."""
        doubts = self._doubts
        if owner in doubts.whole or (
            self._is_pooled(owner) and (owner in doubts.groups or self._has_delegated(owner))
        ):
            return self._renew_all(owner)
        names = doubts.groups.get(owner)
        return self._renew_groups(owner, names) if names else ([], [])

    def _is_pooled(self, owner: int) -> bool:
        """Whether some figure cannot be set against the children of one group alone."""
        query = (
            "SELECT 1 FROM statements WHERE owner = ?1 AND is_pooled"
            " UNION ALL SELECT 1 FROM sessions WHERE parent = ?1 AND source = ?2 LIMIT 1"
        )
        return bool(self._ledger.one(query, owner, NO_SESSION))

    def _has_delegated(self, owner: int) -> bool:
        ledger = self._ledger
        new = segments.streamed(ledger, self._settled, segments.last_number(ledger), owner)
        return any(type(f) is Call and f.kind in DELEGATED_KINDS for s in new for f in s.facts)

    def _renew_all(self, owner: int) -> tuple[list[Call], list[Call]]:
        ledger = self._ledger
        before = spools.reopen_calls(ledger, owner, self._settled, self._tariff) + self._take(owner)
        groups = statements.groups_of(ledger, owner, None)
        is_unrecorded = any(of[0].source == unrecorded.NAME for of in groups.values())
        if is_unrecorded and self._has_unnamed_work(owner):
            groups = {name: of for name, of in groups.items() if of[0].source != unrecorded.NAME}
        calls = self._reconciled(owner, groups, "(parent = :owner OR claimant = :owner)")
        if calls and (spooled := spools.spools_of(ledger, owner)):
            calls = beyond_spools(calls, list(chain.from_iterable(groups.values())), spooled)
        self._add(owner, calls)
        return before, calls

    def _renew_groups(self, owner: int, names: Collection[str]) -> tuple[list[Call], list[Call]]:
        if not (groups := statements.groups_of(self._ledger, owner, names)):
            return [], []
        members = "claimant = :owner AND member_of IN (SELECT value FROM json_each(:groups))"
        calls = self._reconciled(owner, groups, members)
        # A derived call has the key and the time of its statement.
        times = {one.key: one.at for one in chain.from_iterable(groups.values())}
        span = min(times.values()), max(times.values()) + 1
        near = segments.owned(self._ledger, owner, *span, only_derived=True)
        before = {f.key: f for s in near for f in s.facts if type(f) is Call and f.key in times}
        if sum(before.get(call.key) == call for call in calls) == len(before):
            self._add(owner, [call for call in calls if call.key not in before])
        else:
            self._add(owner, [call for call in self._take(owner) if call.key not in times] + calls)
        return list(before.values()), calls

    def _take(self, owner: int) -> list[Call]:
        self._ledger.execute("DELETE FROM spend WHERE session = ? AND derived", (owner,))
        return segments.take_derived(self._ledger, owner)

    def _add(self, owner: int, calls: Sequence[Call]) -> None:
        if calls:
            segments.add(self._ledger, owner, pack(calls), 0, streamed=False, derived=True)
            rollups.add(self._ledger, owner, roll_up(calls, self._tariff))

    def _has_unnamed_work(self, owner: int) -> bool:
        """A child or a figure that no known extension accounts for is that of an unknown one."""
        query = f"""
            SELECT 1 FROM sessions WHERE parent = ?1 AND (claimant IS NULL OR source = ?2)
            UNION ALL SELECT 1 FROM spend WHERE session = ?1 AND {rollups.IS_ANONYMOUS} LIMIT 1
        """
        return bool(self._ledger.one(query, owner, appended.SOURCE))

    def _reconciled(self, owner: int, groups: _Groups, which_children: str) -> list[Call]:
        ledger, given = self._ledger, {"owner": owner, "groups": json_array(groups)}
        chosen = f"FROM sessions WHERE {which_children} AND NOT forgotten"
        rows = ledger.execute(
            f"SELECT session, failed, {rollups.RECORDED_SPEND} FROM spend"
            f" WHERE kind = '{ASSISTANT}' AND session IN (SELECT number {chosen}) GROUP BY 1, 2",
            given,
        )
        replies = {(child, failed): rollups.as_spend(sums) for child, failed, *sums in rows}
        query = f"SELECT number, source, iif(claimant = :owner, member_of, '') {chosen}"
        children = [
            ChildSpend(
                source,
                group,
                replies.get((child, False), NOTHING),
                replies.get((child, True), NOTHING),
                partial(self._below, owner, child, source),
            )
            for child, source, group in ledger.execute(query, given)
            if source not in (NO_SESSION, SHELL)
        ]
        return reconcile(groups, children, self._since)

    def _below(self, owner: int, session: int, source: str) -> Spend:
        """All that a session delegated through one source, at any depth."""
        ledger, known = self._ledger, self._known_below
        spend, generation = NOTHING, [session]
        query = "SELECT number FROM sessions WHERE parent = ? AND source = ?"
        while generation:
            spend += total(known[n, source] for n in generation if (n, source) in known)
            generation = [n for n in generation if (n, source) not in known]
            spend += total(self._sum(n, "derived AND source = ?", source) for n in generation)
            generation = [child for n in generation for child in ledger.column(query, n, source)]
            spend += total(self._sum(child, "kind = ?", ASSISTANT) for child in generation)
        if ledger.one("SELECT parent FROM sessions WHERE number = ?", session) == owner:
            known[session, source] = spend
        return spend

    def _sum(self, session: int, condition: str, value: str) -> Spend:
        query = f"SELECT {rollups.RECORDED_SPEND} FROM spend WHERE session = ? AND {condition}"
        return rollups.as_spend(self._ledger.execute(query, (session, value)).fetchone())
