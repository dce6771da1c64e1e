"""Name the project that a working folder belongs to, and match folders against globs."""

import os
import re
import time
from collections.abc import Collection, Sequence
from fnmatch import fnmatch
from functools import lru_cache
from typing import NamedTuple

from otel_pi import limits
from otel_pi.sessions.git import Worktree, origin_of, worktree_of
from otel_pi.text import UNKNOWN, well_formed

# How long a long-running process goes by what it found in a folder.
FRESH_SECONDS = 10


class Repository(NamedTuple):
    """Two are the same if they agree in either field. Paths in the home folder start with `~`."""

    checkout: str
    origin: str


class Project(NamedTuple):
    # As far as this one folder tells. Among several of one name, the ledger adds to it.
    name: str
    repository: Repository | None = None
    worktree: Worktree | None = None

    @property
    def known_as(self) -> set[str]:
        """The names that the ledger may give it, but for that of another clone."""
        paths = filter(None, self.repository or ())
        return {self.name, *(tail for path in paths for tail in tails_of(path))}


def project_of(cwd: str) -> Project:
    return _project_of(cwd, int(time.monotonic() // FRESH_SECONDS))


@lru_cache(maxsize=4096)
def _project_of(cwd: str, epoch: int) -> Project:
    if "\0" in cwd or (worktree := worktree_of(cwd)) is None:
        return Project(last_part(cwd))
    repository = Repository(_in_home(worktree.checkout), _in_home(origin_of(worktree)))
    return Project(last_part(worktree.checkout), repository, worktree)


def _in_home(path: str) -> str:
    """So that a repository stays the same when the home folder moves."""
    home = os.path.join(os.path.expanduser("~"), "")
    return well_formed(f"~/{path.removeprefix(home)}" if path.startswith(home) else path)


def tails_of(path: str) -> list[str]:
    """`api`, `acme/api`, `clients/acme/api` and so on."""
    parts = [part for part in re.split(r"[/\\]", path.removesuffix(".git")) if part]
    return ["/".join(parts[-n:])[: limits.NAME_CHARACTERS] for n in range(1, len(parts) + 1)]


def last_part(path: str) -> str:
    return next(iter(tails_of(path)), UNKNOWN)


def is_excluded(globs: Sequence[str], path: str, cwd: str) -> bool:
    return bool(globs) and matches(globs, project_of(cwd).known_as, (path, cwd))


def matches(globs: Sequence[str], names: Collection[str], paths: Collection[str]) -> bool:
    """A glob is tried on a project's names, and on paths and every folder above them."""
    for pattern in _patterns(tuple(globs)):
        anywhere = pattern if os.path.isabs(pattern) else os.path.join("*", pattern)
        # Else `git*` would match every project at `github.com/owner/name`.
        tried = [name for name in names if "/" in pattern or name.count("/") < 2]
        if any(fnmatch(name, pattern) for name in tried) or any(
            fnmatch(path + os.sep, form)
            for path in paths
            for form in (anywhere + os.sep, os.path.join(anywhere, "*"))
        ):
            return True
    return False


@lru_cache(maxsize=256)
def _patterns(globs: tuple[str, ...]) -> set[str]:
    patterns = {os.path.expanduser(glob) for glob in globs}
    # Files and working folders are known by their real paths, but people type the links to them.
    patterns |= {os.path.realpath(pattern) for pattern in patterns if os.path.isabs(pattern)}
    return {pattern.rstrip("/" + os.sep) for pattern in patterns}
