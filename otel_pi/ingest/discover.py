"""Decide where to look: the roots, and whatever known sessions name outside them."""

import os
import re
from collections.abc import Iterator, Sequence

from otel_pi.accounting.delegation.source import Places
from otel_pi.accounting.delegation.sources.prime import ARTIFACTS
from otel_pi.ingest.exclusion import has_excluded_file
from otel_pi.ledger import files, sessions, statements
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.statements import ExternalFile
from otel_pi.sessions.roots import DEFAULT_AGENT, Root, find_roots
from otel_pi.sessions.scan import Listings, Scan
from otel_pi.settings import Settings

SPOOL = "spool"
SPOOL_REASON = "numbers from runs that Pi does not save"
# A located folder may hold its file a few levels down; a folder that a session names may not.
LOCATED_DEPTH = 8
_AGENT_FOLDER = re.compile(r"/\.(?:[\w-]+/(?:agents?|profiles)|local/share)/")


def roots_of(ledger: Ledger, settings: Settings) -> list[Root]:
    with ledger.reading():
        roots = find_roots(settings.roots, sessions.working_folders(ledger))
    spool = os.path.realpath(os.path.join(os.path.dirname(ledger.path), SPOOL))
    return [*roots, Root(spool, DEFAULT_AGENT, SPOOL_REASON)]


def widen(
    scan: Scan, ledger: Ledger, settings: Settings, roots: Sequence[Root], since: int
) -> list[tuple[ExternalFile, str]]:
    """Add the sessions named from `since` on, and return the side files that are no sessions."""
    listings = Listings()
    with ledger.reading():
        external_files = statements.external_files(ledger, since)
        if settings.exclude:
            namers = {external.session for external in external_files}
            excluded = {
                n
                for n in namers
                if has_excluded_file(ledger, sessions.get(ledger, n), settings.exclude)
            }
            external_files = [
                external for external in external_files if external.session not in excluded
            ]
        for path, agent in files.adopted(ledger):
            scan.add(path, agent, depth=0)
        for root in roots:
            artifacts = os.path.join(os.path.dirname(root.path), ARTIFACTS)
            for folder in listings.ending_in(artifacts, ""):
                if sessions.with_id(ledger, os.path.basename(folder)):
                    scan.add(folder, root.agent)
        external_files = [
            external for external in external_files if external.follow not in scan.files
        ]
        namers = {external.session for external in external_files}
        places_by_namer = {n: _places_of(ledger, n, settings, listings) for n in namers}
    side_files = []
    for external in external_files:
        follow, places = external.follow, places_by_namer[external.session]
        from otel_pi.accounting.delegation.dispatch import all_sources

        # A spool that a newer release wrote may name a source that this one lacks.
        source = all_sources().get(external.source)
        if source is None or source.locate is None:
            if os.path.isabs(follow):
                scan.add(places.moved(follow), external.agent, depth=1)
            continue
        for path in filter(os.path.lexists, source.locate(follow, places)):
            if source.read_side:
                side_files.append((external, path))
            else:
                scan.add(path, external.agent, LOCATED_DEPTH)
    return side_files


def _places_of(ledger: Ledger, session: int, settings: Settings, listings: Listings) -> Places:
    """A home that was moved or copied holds what its sessions name, but under another path."""
    own = (files.paths_of(ledger, session) or [""])[-1]
    before_agent_folder = _AGENT_FOLDER.split(own, maxsplit=1)
    home = before_agent_folder[0] if len(before_agent_folder) > 1 else os.path.expanduser("~")
    temps = list(_temp_folders(settings))

    def moved(path: str) -> str:
        if path.startswith(os.path.join(home, "")) or os.path.lexists(path):
            return path
        parts = path.split("/")
        # The longest end of it that exists here. One part alone would be too easy to match.
        ends = ("/".join(parts[start:]) for start in range(2, max(len(parts) - 1, 4)))
        here = (os.path.join(base, end) for end in ends if end for base in (home, *temps))
        return next(filter(os.path.lexists, here), path)

    return Places(home, temps, listings.ending_in, moved)


def _temp_folders(settings: Settings) -> Iterator[str]:
    yield from map(os.path.expanduser, settings.temp_folders)
    # The order in which Node's `os.tmpdir()` looks.
    yield next(filter(None, map(os.environ.get, ("TMPDIR", "TMP", "TEMP"))), "/tmp")
