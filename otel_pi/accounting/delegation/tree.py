"""Work out which session is whose child. The answer depends on what is known, not on its order."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Generic, NamedTuple, TypeVar

from otel_pi.accounting.delegation import link_keys
from otel_pi.accounting.delegation.source import ParentHint
from otel_pi.text import well_formed

T = TypeVar("T", bound=Hashable)


class SessionNode(NamedTuple):
    number: int
    id: str
    cwd: str
    started: int
    # The header's `parentSession` as a link key, or empty if the file begins as a fork does.
    named_parent: str
    parent_hint: ParentHint | None
    paths: list[str]


class Claim(NamedTuple):
    at: int
    session: int
    group: str
    link_key: str
    source: str
    subagent: str
    tool_result_key: int


class Link(NamedTuple):
    parent: int | None
    root: int
    source: str
    subagent: str
    # The group whose statements repeat this session's replies, its owner, and the tool result.
    group: str = ""
    claimant: int | None = None
    tool_result_key: int = 0


class Tree(NamedTuple):
    links: dict[int, Link]
    # For each group, the group that it is merged into and the session that owns that one.
    owners: dict[str, tuple[str, int]]


class _Forest(Generic[T]):
    """Disjoint sets, each named by its top member."""

    def __init__(self) -> None:
        self._above: dict[T, T] = {}

    def top(self, member: T) -> T:
        trail = []
        while member in self._above:
            trail.append(member)
            member = self._above[member]
        self._above.update(dict.fromkeys(trail, member))
        return member

    def hang(self, member: T, under: T) -> bool:
        lower, upper = self.top(member), self.top(under)
        if lower != upper:
            self._above[lower] = upper
        return lower != upper


def build_tree(nodes: Sequence[SessionNode], claims: Iterable[Claim]) -> Tree:
    oldest_first = sorted(nodes, key=lambda node: (node.started, node.id, node.cwd))
    claims = sorted(claims)
    by_link_key = _index(
        oldest_first, [claim.link_key for claim in claims] + [n.named_parent for n in nodes]
    )
    by_path = {path: node.number for node in oldest_first for path in node.paths}
    enclosing = cache(partial(_enclosing, by_path=by_path))

    copies = {node.number: node.paths for node in nodes if len(node.paths) > 1}

    def claimed_by(claim: Claim) -> list[SessionNode]:
        """A claim may have been read from an export, while the child lies beside the original."""
        others = link_keys.beside_each(claim.link_key, copies.get(claim.session, ()))
        return by_link_key.get(claim.link_key) or next(
            filter(None, map(by_link_key.get, others)), []
        )

    # Groups that claim one file are one group, owned by the session that named it first.
    merged: _Forest[str] = _Forest()
    first_claim: dict[int, Claim] = {}
    earliest: dict[str, Claim] = {}
    for claim in claims:
        earliest.setdefault(claim.group, claim)
        for child in claimed_by(claim):
            if child.number != claim.session:
                other = first_claim.setdefault(child.number, claim)
                tops = merged.top(other.group), merged.top(claim.group)
                older, newer = sorted(tops, key=earliest.__getitem__)
                merged.hang(newer, older)
    owners = {group: (merged.top(group), earliest[merged.top(group)].session) for group in earliest}

    def named(link_key: str, child: SessionNode) -> int | None:
        matches = by_link_key.get(link_key, ())
        nearest = min(matches, key=lambda match: match.cwd != child.cwd, default=None)
        return nearest.number if nearest else None

    # Newest first, so that in a cycle the oldest session is the one left without a parent.
    family: _Forest[int] = _Forest()
    links = {}
    for node in reversed(oldest_first):
        claimed, parent_hint = first_claim.get(node.number), node.parent_hint
        around = next(filter(None, map(enclosing, map(_folder, node.paths))), None)
        if not (claimed or parent_hint or around or node.named_parent):
            links[node.number] = Link(None, node.number, "", "")
            continue
        group, claimant = owners[claimed.group] if claimed else ("", None)
        candidates = (
            around,
            claimant,
            *(named(link_key, node) for link_key in _named_parents(node)),
        )
        parent = next((p for p in candidates if p and family.hang(node.number, p)), None)
        source, subagent = (parent_hint.source, parent_hint.subagent) if parent_hint else ("", "")
        link = Link(parent, 0, source, subagent)
        if claimed and parent:
            subagent = claimed.subagent or subagent
            link = Link(
                parent, 0, claimed.source, subagent, group, claimant, claimed.tool_result_key
            )
        links[node.number] = link
    for number, link in links.items():
        if not link.root:
            links[number] = Link(link.parent, family.top(number), *link[2:])
    return Tree(links, owners)


def ties(nodes: Iterable[SessionNode], claims: Iterable[Claim]) -> Iterator[tuple[str, bool, int]]:
    """Each link key, whether it is sought or had, and by whom.

    Apart from folders, only a link_key that one has and the other seeks can relate two sessions.
    """
    for node in nodes:
        yield from ((link_key, False, node.number) for link_key in _link_keys_of(node))
        yield from ((link_key, True, node.number) for link_key in _named_parents(node))
    for claim in claims:
        yield from ((f"group:{claim.group}", sought, claim.session) for sought in (True, False))
        if claim.link_key:
            yield claim.link_key, True, claim.session


def _named_parents(node: SessionNode) -> list[str]:
    ids = (node.parent_hint.parent_id, *node.parent_hint.ancestor_ids) if node.parent_hint else ()
    return [*map(link_keys.of_id, filter(None, ids)), *filter(None, [node.named_parent])]


def _link_keys_of(node: SessionNode, is_sought: Callable[[str], bool] = lambda _: True) -> set[str]:
    """A path's link key is slow to make, so `is_sought` is first asked about its last part."""
    found = {link_keys.of_id(node.id), node.parent_hint.link_key if node.parent_hint else ""}
    for path in node.paths:
        folder, _, name = well_formed(path).replace("\\", "/").rpartition("/")
        if is_sought(name):
            found.add(link_keys.of_path(path))
        if is_sought(folder.rpartition("/")[2]):
            found.add(link_keys.of_folder(folder))
    return found - {""}


def _index(nodes: Iterable[SessionNode], sought: Iterable[str]) -> dict[str, list[SessionNode]]:
    last_parts = {
        link_key[link_key.rfind("/") + 1 :]
        .removeprefix(link_keys.PATH)
        .removeprefix(link_keys.FOLDER)
        for link_key in sought
    }
    by_link_key: dict[str, list[SessionNode]] = defaultdict(list)
    for node in nodes:
        for link_key in _link_keys_of(node, last_parts.__contains__):
            by_link_key[link_key].append(node)
    return by_link_key


def _folder(path: str) -> str:
    return path[: max(path.rfind("/"), path.rfind("\\"), 0)]


def _enclosing(folder: str, by_path: dict[str, int]) -> int | None:
    """The session `D.jsonl` of the nearest folder `D`, from this one up."""
    while folder and folder + ".jsonl" not in by_path:
        folder = _folder(folder)
    return by_path.get(folder + ".jsonl")


def parent_link_key(parent_session: str) -> str:
    """A header names its parent by path or by id."""
    if "/" in parent_session or "\\" in parent_session:
        return link_keys.of_path(parent_session)
    return parent_session and link_keys.of_id(parent_session)
