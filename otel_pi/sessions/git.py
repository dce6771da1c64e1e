"""What a repository's own files say. No git program is run, and no include or hook is followed."""

import os
import re
from typing import NamedTuple

from otel_pi.sessions.regular_files import text_of

_REMOTE = re.compile(r'^\s*\[remote "(.*)"\][^\[]*?^\s*url\s*=\s*"?([^"\r\n]+)', re.MULTILINE)
# `https://user:secret@host:443/owner/name.git`, or `git@host:owner/name`.
_ADDRESS = re.compile(
    r"(?:[\w+]+://(?:[^/]*@)?([^/:@]+)(?::\d*)?/|(?:[^/@]*@)?([^/:]{2,}):)([^?#]+)"
)
# A clone of a local clone is followed this far.
MOST_HOPS = 4


class Worktree(NamedTuple):
    # Where its own HEAD and reflog lie, and where the repository's configuration does.
    own: str
    common: str
    # The top folder of the repository's main worktree.
    checkout: str


def worktree_of(folder: str) -> Worktree | None:
    home = os.path.expanduser("~")
    # A repository of dotfiles in the home folder is not the project of all that lies below it.
    while os.path.isabs(folder) and folder not in (home, os.path.dirname(folder)):
        dot_git = os.path.join(folder, ".git")
        if os.path.isdir(dot_git):
            return Worktree(dot_git, dot_git, folder)
        if os.path.isfile(dot_git):
            return _linked(folder, text_of(dot_git).removeprefix("gitdir:").strip())
        folder = os.path.dirname(folder)
    return None


def _linked(folder: str, target: str) -> Worktree:
    """A worktree's `.git` file points at `<repository>/worktrees/<name>`, a submodule's not."""
    own = os.path.normpath(os.path.join(folder, target))
    common, last = os.path.split(os.path.dirname(own))
    if last != "worktrees":
        return Worktree(own, own, folder)
    is_hidden = os.path.basename(common).startswith(".")
    return Worktree(own, common, os.path.dirname(common) if is_hidden else common)


def origin_of(worktree: Worktree) -> str:
    """`host/owner/name` without credentials, or the path that it was cloned from, or nothing."""
    origin, common = "", worktree.common
    for _ in range(MOST_HOPS):
        remotes = dict(_REMOTE.findall(text_of(os.path.join(common, "config"))))
        url = (remotes.get("origin") or next(iter(remotes.values()), "")).strip()
        if not url.startswith("file:") and (found := _ADDRESS.match(url)):
            return f"{found[1] or found[2]}/{found[3].strip('/')}".removesuffix(".git").lower()
        if not url:
            break
        path = os.path.normpath(os.path.join(worktree.checkout, url.removeprefix("file://")))
        origin = path.removesuffix(f"{os.sep}.git")
        common = os.path.join(origin, ".git") if os.path.isdir(f"{origin}/.git") else origin
    return origin
