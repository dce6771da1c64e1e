"""Name the project that a working folder belongs to, and apply the `exclude` globs."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatch
from functools import lru_cache

from otel_pi import limits
from otel_pi.sessions.blocks import read_small
from otel_pi.text import UNKNOWN


@lru_cache(maxsize=4096)
def project_of(cwd: str) -> str:
    """The repository's name, with worktrees folded in; else the last part of the path."""
    parts = [part for part in re.split(r"[/\\]", _repository(cwd) or cwd) if part]
    return parts[-1].removesuffix(".git")[: limits.NAME_CHARACTERS] if parts else UNKNOWN


def _repository(folder: str) -> str | None:
    home = os.path.expanduser("~")
    # A repository of dotfiles in the home folder is not the project of all that lies below it.
    while os.path.isabs(folder) and folder not in (home, os.path.dirname(folder)):
        dot_git = os.path.join(folder, ".git")
        if os.path.isdir(dot_git):
            return folder
        if os.path.isfile(dot_git):
            return _main_checkout(dot_git) or folder
        folder = os.path.dirname(folder)
    return None


def _main_checkout(dot_git: str) -> str | None:
    """A worktree's `.git` file points at `<repository>/worktrees/<name>`."""
    try:
        target = read_small(dot_git, limits.MIB).decode().removeprefix("gitdir:").strip()
    except (OSError, ValueError):
        return None
    worktrees = os.path.dirname(os.path.normpath(os.path.join(os.path.dirname(dot_git), target)))
    if os.path.basename(worktrees) != "worktrees":
        return None
    common = os.path.dirname(worktrees)
    return os.path.dirname(common) if os.path.basename(common).startswith(".") else common


def is_excluded(globs: Sequence[str], path: str, cwd: str) -> bool:
    """A glob that matches a folder also matches all that is inside it."""
    if not globs:
        return False
    patterns = {os.path.expanduser(glob) for glob in globs}
    # Files and working folders are known by their real paths, but people type the links to them.
    patterns |= {os.path.realpath(pattern) for pattern in patterns if os.path.isabs(pattern)}
    for pattern in (pattern.rstrip("/" + os.sep) for pattern in patterns):
        anywhere = pattern if os.path.isabs(pattern) else os.path.join("*", pattern)
        if fnmatch(project_of(cwd), pattern) or any(
            fnmatch(subject + os.sep, form)
            for subject in (path, cwd)
            for form in (anywhere + os.sep, os.path.join(anywhere, "*"))
        ):
            return True
    return False
