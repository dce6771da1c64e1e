"""Carry out `forget` in every place that holds usage: the ledger, its backups and the spools."""

from otel_pi.errors import UserError
from otel_pi.guard.spool import forget_spools
from otel_pi.ledger import backup, sessions
from otel_pi.ledger.database import FORMAT, Ledger, LedgerError
from otel_pi.ledger.forget import forget_before, forget_sessions
from otel_pi.ledger.migrations import migrate
from otel_pi.progress import no_progress
from otel_pi.queries.forgetting import Removal


def erase(ledger: Ledger, removal: Removal) -> None:
    """The ledger comes last. If anything fails before that, the command can be given again."""
    with ledger.reading():
        family = sessions.with_descendants(ledger, [session.number for session in removal.sessions])
        known_by = {(s.id, s.cwd) for s in (sessions.get(ledger, number) for number in family)}
    for path in backup.backups_set_aside(ledger.folder):
        _erase_from_old_backup(path, removal, known_by)
    try:
        forget_spools(known_by, removal.before)
    except OSError as error:
        raise UserError(f"cannot erase {error.filename}: {error.strerror}") from None
    _forget(ledger, removal, known_by)
    try:
        backup.erase_forgotten(ledger)
    except LedgerError as error:
        raise UserError(
            f"it is out of the totals, but not yet off the disk, since {error};"
            " any later command will finish that"
        ) from None


def _erase_from_old_backup(path: str, removal: Removal, known_by: set[tuple[str, str]]) -> None:
    """It may be the only record of other sessions, so it is edited and not deleted."""
    try:
        with Ledger(path) as old:
            if old.format() < FORMAT:
                migrate(old, no_progress)
            _forget(old, removal, known_by)
            old.rewrite()
    except LedgerError:
        raise UserError(f"cannot erase it from {path}; delete or move that backup first") from None


def _forget(ledger: Ledger, removal: Removal, known_by: set[tuple[str, str]]) -> None:
    with ledger.writing():
        if removal.before:
            forget_before(ledger, removal.before)
            return
        named = [
            session.number
            for session in sessions.latest_first(ledger)
            if (session.id, session.cwd) in known_by or session.project == removal.project != ""
        ]
        forget_sessions(ledger, sessions.with_descendants(ledger, named))
