"""Decide where to look: the roots, and whatever known sessions name outside them."""

import os
from collections.abc import Iterator, Sequence

from otel_pi.accounting.delegation.dispatch import all_sources
from otel_pi.accounting.delegation.source import Places
from otel_pi.accounting.delegation.sources.prime import ARTIFACTS
from otel_pi.ledger import files, sessions, statements
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.statements import ExternalFile
from otel_pi.sessions.projects import is_excluded
from otel_pi.sessions.roots import DEFAULT_AGENT, Root, find_roots
from otel_pi.sessions.scan import Listings, Scan
from otel_pi.settings import Settings

SPOOL = "spool"
SPOOL_REASON = "numbers from runs that Pi does not save"
# A located folder may hold its file a few levels down; a folder that a session names may not.
LOCATED_DEPTH = 8


def roots_of(ledger: Ledger, settings: Settings) -> list[Root]:
    with ledger.reading():
        roots = find_roots(settings.roots, sessions.working_folders(ledger))
    spool = os.path.realpath(os.path.join(os.path.dirname(ledger.path), SPOOL))
    return [*roots, Root(spool, DEFAULT_AGENT, SPOOL_REASON)]


def widen(
    scan: Scan, ledger: Ledger, settings: Settings, roots: Sequence[Root], since: int
) -> list[tuple[ExternalFile, str]]:
    """Add the sessions named from `since` on, and return the side files that are no sessions."""
    ending_in = Listings().ending_in
    with ledger.reading():
        external_files = statements.external_files(ledger, since)
        if settings.exclude:
            namers = {external.session for external in external_files}
            excluded = {n for n in namers if has_excluded_file(ledger, n, settings.exclude)}
            external_files = [
                external for external in external_files if external.session not in excluded
            ]
        for path, agent in files.adopted(ledger):
            scan.add(path, agent, depth=0)
        for root in roots:
            artifacts = os.path.join(os.path.dirname(root.path), ARTIFACTS)
            for folder in ending_in(artifacts, ""):
                if sessions.with_id(ledger, os.path.basename(folder)):
                    scan.add(folder, root.agent)
    side_files = []
    places = Places(os.path.expanduser("~"), list(_temp_folders(settings)), ending_in)
    for external in external_files:
        if (follow := external.follow) in scan.files:
            continue
        # A spool that a newer release wrote may name a source that this one lacks.
        source = all_sources().get(external.source)
        if source is None or source.locate is None:
            if os.path.isabs(follow):
                scan.add(follow, external.agent, depth=1)
            continue
        for path in filter(os.path.lexists, source.locate(follow, places)):
            if source.read_side:
                side_files.append((external, path))
            else:
                scan.add(path, external.agent, LOCATED_DEPTH)
    return side_files


def has_excluded_file(ledger: Ledger, session: int, globs: Sequence[str]) -> bool:
    cwd = sessions.get(ledger, session).cwd
    return any(is_excluded(globs, path, cwd) for path in files.paths_of(ledger, session))


def _temp_folders(settings: Settings) -> Iterator[str]:
    yield from map(os.path.expanduser, settings.temp_folders)
    # The order in which Node's `os.tmpdir()` looks.
    yield next(filter(None, map(os.environ.get, ("TMPDIR", "TMP", "TEMP"))), "/tmp")
