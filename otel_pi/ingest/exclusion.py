"""Keep a session out by its project's name, even once its folder no longer tells that name."""

from collections.abc import Sequence

from otel_pi.ingest.read import Job, Reading
from otel_pi.ledger import files
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.sessions import Session
from otel_pi.sessions.projects import is_excluded, matches, project_of


def judged_by_memory(ledger: Ledger, job: Job, reading: Reading) -> Reading:
    """A worker judges by the folder as it is. This needs a write transaction."""
    if (cwd := reading.excluded_folder) is not None and project_of(cwd).repository:
        insert = "INSERT OR IGNORE INTO excluded_folders (cwd, name) VALUES (?, ?)"
        ledger.execute_many(insert, [(cwd, name) for name in project_of(cwd).known_as])
    session = reading.session
    if session and job.exclude and _was_of_excluded_project(ledger, job.exclude, session.cwd):
        return Reading([], job.cursor, excluded_folder=session.cwd)
    return reading


def keeps_out(ledger: Ledger, globs: Sequence[str], path: str, cwd: str) -> bool:
    return is_excluded(globs, path, cwd) or _was_of_excluded_project(ledger, globs, cwd)


def has_excluded_file(ledger: Ledger, session: Session, globs: Sequence[str]) -> bool:
    paths = files.paths_of(ledger, session.number) if globs else []
    return any(keeps_out(ledger, globs, path, session.cwd) for path in paths)


def _was_of_excluded_project(ledger: Ledger, globs: Sequence[str], cwd: str) -> bool:
    if not globs:
        return False
    names = ledger.column(
        "SELECT name FROM excluded_folders WHERE cwd = ?1"
        " UNION SELECT project FROM sessions WHERE cwd = ?1 AND repository IS NOT NULL",
        cwd,
    )
    return matches(globs, names, ())
