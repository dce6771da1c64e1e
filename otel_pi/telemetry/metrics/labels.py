"""Keep the number of series bounded without losing anything from a sum."""

import math

from otel_pi.ledger import series
from otel_pi.ledger.database import Ledger
from otel_pi.ledger.series import Labels
from otel_pi.settings import Settings
from otel_pi.telemetry.metrics.metric import Metric
from otel_pi.text import UNKNOWN, printable

OTHER = "_other"

# The labels whose values come from session files, and the pool of slots that each draws on.
_POOLS = {label: label for label in ("agent", "project", "provider", "model", "kind", "tool")} | {
    "gen_ai.provider.name": "gen_ai.provider.name",
    "gen_ai.request.model": "model",
    "gen_ai.response.model": "model",
}
# Of those, the ones with many values.
NAME_LABELS = {*_POOLS, "name", "source"} - {"agent", "kind"}

# Pi's provider ids whose name in the GenAI conventions differs.
_GEN_AI_PROVIDERS = {
    "openai-codex": "openai",
    "amazon-bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "azure-openai-responses": "azure.ai.openai",
    "google": "gcp.gemini",
    "google-vertex": "gcp.vertex_ai",
    "xai": "x_ai",
    "mistral": "mistral_ai",
}


def gen_ai_provider(provider: str) -> str:
    return _GEN_AI_PROVIDERS.get(provider, provider or UNKNOWN)


# A series of a histogram is a line for each of its buckets, so it takes the place of several.
HISTOGRAM_WEIGHT = 10


class Slots:
    """A value that has a slot keeps it. Once all are taken, new values fold into `_other`."""

    def __init__(self, ledger: Ledger, settings: Settings, may_take: bool) -> None:
        self._ledger = ledger
        self._limit, self._series_limit = settings.label_limit, settings.series_limit
        self._may_take = may_take
        self._admitted: set[tuple[Metric, Labels]] = set()
        self._counts: dict[Metric, int] = {}

    def fit(self, metric: Metric, values: Labels) -> Labels:
        """The labels under which a counter or a histogram is to store these values."""
        return self._admit(metric, self.fit_named(metric.labels, values))

    def _admit(self, metric: Metric, labels: Labels) -> Labels:
        """As a metric fills up, a new series loses its project, and then all its names."""
        limit = self._series_limit / (HISTOGRAM_WEIGHT if metric.bounds else 1)
        for folded, room in (((), 0.8 * limit), (("project",), limit), (NAME_LABELS, math.inf)):
            named = zip(metric.labels, labels, strict=True)
            key = metric, tuple(OTHER if label in folded else value for label, value in named)
            if key in self._admitted or series.has(self._ledger, *key):
                break
            if metric not in self._counts:
                self._counts[metric] = series.count(self._ledger, metric)
            if self._counts[metric] < room:
                self._counts[metric] += 1
                break
        self._admitted.add(key)
        return key[1]

    def fit_named(self, names: tuple[str, ...], values: Labels) -> Labels:
        return tuple(
            self.slot(_POOLS[label], value) if label in _POOLS else value
            for label, value in zip(names, values, strict=True)
        )

    def fit_source(
        self, metric: Metric, project: Labels, kind: str, name: str, source: str, most: int
    ) -> Labels:
        """For a counter by source. Only the name folds, so sums by kind and source stay exact."""
        is_named = self.slot("attribution", f"{kind} {source} {name}", most) != OTHER
        agent, project_name = map(self.slot, ("agent", "project"), project)
        name = (printable(name) or UNKNOWN) if is_named else OTHER
        return self._admit(metric, (agent, project_name, kind, name, self.slot("source", source)))

    def slot(self, pool: str, value: str, limit: int | None = None) -> str:
        value = printable(value) or UNKNOWN
        taken = series.slots(self._ledger)[pool]
        if value not in taken:
            if len(taken) >= (limit or self._limit):
                return OTHER
            if self._may_take:
                series.take_slot(self._ledger, pool, value)
        return value
