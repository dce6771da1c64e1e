"""Disjoint sets."""

from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class Forest(Generic[T]):
    """Each set is named by its top member."""

    def __init__(self) -> None:
        self._above: dict[T, T] = {}

    def top(self, member: T) -> T:
        if member not in self._above:
            return member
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
