"""What a rule may look at."""

from msgspec import Struct, field

from otel_pi.accounting.facts import Call, Intake
from otel_pi.settings.anomalies import Thresholds


class Sums(Struct, array_like=True, gc=False):
    """What a run has come to. Delegated work may add to it after the run has ended."""

    trace: int = 0
    requests: int = 0
    prompt: int = 0
    nested: int = 0
    total: int = 0
    compactions: int = 0
    failed_compactions: int = 0
    tripped: set[str] = set()


class Scene(Struct, array_like=True, gc=False):
    """A run as it stands just after one of its steps."""

    sums: Sums = field(default_factory=Sums)
    # The latest model call of any kind, the size of its prompt, and when it was requested.
    call: Call = field(default_factory=lambda: Call(0, 0, 0))
    prompt: int = 0
    requested: int = 0
    # The reply before the latest, in this run.
    previous: Call | None = None
    # The last good reply that the latest can be compared with, in any run.
    baseline: "Baseline | None" = None
    # 0 where unknown.
    window: int = 0
    context: int = 0
    # The size of the tool result or shell output that has just entered the context.
    contribution: int = 0
    # Streaks within the run, each ending at the latest reply.
    failures: int = 0
    refusals: int = 0
    duplicates: int = 0
    # The fingerprints of the latest tool calls since the user last spoke.
    fingerprints: list[int] = []

    def remember(self, intake: Intake | None, limits: Thresholds) -> None:
        """A tool's result. One that cannot be compared breaks any loop."""
        if intake and intake.fingerprint:
            self.fingerprints.append(intake.fingerprint)
            del self.fingerprints[: -limits.loop_repeats * limits.loop_cycle]
        else:
            self.fingerprints.clear()

    def fills(self, tokens: int, share: float) -> bool:
        return self.window > 0 and tokens > 0 and tokens / self.window >= share


class Baseline(Struct, array_like=True, gc=False):
    trace: int
    requested: int
    prompt: int
    cache_read: int
    # Provider, model and thinking level.
    setting: tuple[str, str, str]
