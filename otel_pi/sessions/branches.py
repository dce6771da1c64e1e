"""Which branch a worktree was on at a past moment, from its reflog.

A checkout is logged as `moving from A to B`. B may be a tag or `HEAD~1`, which leave no branch
checked out, while A is always a branch's name or a commit's hash. So the log is read backwards
from today's HEAD, and each stretch is named by what was left at its end.
"""

import os
import re
from bisect import bisect_right
from functools import lru_cache
from typing import NamedTuple

from otel_pi import limits
from otel_pi.clock import SECOND
from otel_pi.replace import stat_signature_of
from otel_pi.sessions.git import Worktree
from otel_pi.sessions.regular_files import text_of

_ENTRY = re.compile(r"^[^\t\n]*> (\d{1,12}) [+-]\d{4}(?:\t(.*))?$", re.MULTILINE)
_CHECKOUT = re.compile(r"checkout: moving from (\S+) to (\S+)")
_RENAME = re.compile(r"Branch: renamed refs/heads/(\S+) to refs/heads/(\S+)")
_REBASE_START = re.compile(r"(rebase|pull).*\(start\): checkout ")
_REBASE_END = re.compile(r"(?:rebase|pull).*: returning to refs/heads/(\S+)")
_HASH = re.compile(r"[0-9a-f]{40,64}")


class BranchStretch(NamedTuple):
    since: int
    # Empty where no branch was checked out, or the log does not tell.
    branch: str


class BranchHistory(NamedTuple):
    """When each stretch began, in rising order, and its branch."""

    times: list[int]
    branches: list[str]

    def branch_at(self, moment: int) -> str:
        earlier = bisect_right(self.times, moment)
        return self.branches[earlier - 1] if earlier else ""


def branch_history(worktree: Worktree) -> BranchHistory:
    head, reflog = os.path.join(worktree.own, "HEAD"), os.path.join(worktree.own, "logs", "HEAD")
    return _history(head, reflog, (stat_signature_of(head), stat_signature_of(reflog)))


@lru_cache(maxsize=64)
def _history(head: str, reflog: str, stat_signatures: object) -> BranchHistory:
    entries = [(int(at) * SECOND, said) for at, said in _ENTRY.findall(text_of(reflog))]
    stretches, branch = [], _checked_out(head)
    # A rebase may have been given another branch than the one that was checked out.
    is_sure = True
    for at, said in reversed(entries):
        if move := _CHECKOUT.match(said) or _RENAME.match(said):
            before, after = ("" if _HASH.fullmatch(name) else name for name in move.groups())
            # Where the two ends disagree, the entries in between have expired.
            stretches.append(BranchStretch(at, after if after == branch or not is_sure else ""))
            branch, is_sure = before, True
        elif _REBASE_START.match(said):
            stretches.append(BranchStretch(at, branch))
            is_sure = False
        elif not is_sure and (ended := _REBASE_END.match(said)):
            branch, is_sure = ended[1], True
    # HEAD is rewritten at each checkout, so it has said the same since then, log or no log.
    known_since = [at for at, _ in entries[:1]]
    if not stretches and (signature := stat_signature_of(head)):
        known_since.append(signature[0] // 1_000_000)
    stretches += [BranchStretch(min(known_since), branch)] if known_since else []
    # Into the log's order first, which decides between those of one second.
    stretches.reverse()
    stretches.sort(key=lambda stretch: stretch.since)
    return BranchHistory(
        [since for since, _ in stretches], [name[: limits.NAME_CHARACTERS] for _, name in stretches]
    )


def _checked_out(head: str) -> str:
    rebasing = os.path.join(os.path.dirname(head), "rebase-merge", "head-name")
    found = re.match(r"(?:ref: )?refs/heads/([^.\s]\S*)", text_of(rebasing) or text_of(head))
    return found[1] if found else ""
