"""A prompt as layers of tokens, for all of which each request pays again.

A first prompt of 1,000 tokens is the start. The reply has 100 tokens and reads a file, and the next
prompt has 5,100. So 100 are an earlier reply, and the other 4,000 are the file.
"""

from collections.abc import Iterator

from otel_pi.accounting.facts import StartPart

START = "start"
PROMPTS = "prompts"
REPLIES = "replies"
TOOL_RESULTS = "tool_results"
SUMMARIES = "summaries"
UNEXPLAINED = "unexplained"
FIRST_MESSAGE = "first message"
COPIED_HISTORY = "copied history"

# A cause and a name.
Layer = tuple[str, str]


class Layers:
    """Rates are summed between changes, so that a request does not have to visit every layer."""

    def __init__(self) -> None:
        self.tokens = 0.0
        self.start_tokens = 0.0
        # The provider's tokens for each one that was estimated from text.
        self.scale = 1.0
        self._sizes: dict[Layer, float] = {}
        self._owed: dict[Layer, float] = {}
        self._rates = 0.0

    def add(self, layer: Layer, tokens: float) -> None:
        self._sizes[layer] = self._sizes.get(layer, 0.0) + tokens
        # These tokens were in none of the requests summed so far.
        self._owed[layer] = self._owed.get(layer, 0.0) - tokens * self._rates
        self.tokens += tokens
        if layer[0] == START and layer[1] != COPIED_HISTORY:
            self.start_tokens += tokens

    def charge(self, usd: float) -> None:
        self._rates += usd / self.tokens

    def take_costs(self) -> Iterator[tuple[Layer, float]]:
        """What each layer has cost since this was last called."""
        rates, owed, self._rates, self._owed = self._rates, self._owed, 0.0, {}
        for layer, size in self._sizes.items():
            if (usd := size * rates + owed.get(layer, 0.0)) > 1e-15:
                yield layer, usd

    def replace_start(self, parts: list[StartPart]) -> None:
        for layer, size in list(self._sizes.items()):
            if layer[0] == START and layer[1] not in (FIRST_MESSAGE, COPIED_HISTORY):
                self.add(layer, -size)
        for part in parts:
            self.add((START, part.source), part.tokens * self.scale)

    def keep_only_the_start(self) -> None:
        """After a summary. A start of unknown parts stays whole: it is mostly the system prompt."""
        for layer, size in list(self._sizes.items()):
            if layer[0] != START or layer[1] in (FIRST_MESSAGE, COPIED_HISTORY):
                self.add(layer, -size)

    def shrink_to(self, tokens: int) -> None:
        """An edit or a move in the tree took out something, but no file says what."""
        keeps_start = tokens > self.start_tokens
        fixed = self.start_tokens if keeps_start else 0.0
        lost = 1 - (tokens - fixed) / (self.tokens - fixed)
        for layer, size in list(self._sizes.items()):
            if not keeps_start or layer[0] != START or layer[1] == COPIED_HISTORY:
                self.add(layer, -size * lost)
