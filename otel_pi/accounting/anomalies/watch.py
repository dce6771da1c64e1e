"""Keep the scene up to date, step by step, and check the rules against it."""

from collections.abc import Collection, Sequence

from msgspec import Struct, field

from otel_pi.accounting.anomalies.rules import RULES, After, Check, Rule
from otel_pi.accounting.anomalies.scene import Baseline, Scene, Sums
from otel_pi.accounting.causes.misses import renews_context
from otel_pi.accounting.facts import CACHE_WARM, COMPACTION, DELEGATED_KINDS, Call
from otel_pi.accounting.steps import Anomaly, CallStep, FailedCompactionStep, Step, ToolStep
from otel_pi.settings.anomalies import Thresholds

_AFTER_REPLY, _AFTER_TOOL, _AFTER_SIDE_CALL = (
    [(rule.check, rule) for rule in RULES if step in rule.after]
    for step in (After.REPLY, After.TOOL, After.SIDE_CALL)
)


_DEFAULTS = Thresholds()


class Memory(Struct, array_like=True, gc=False):
    """What the watch keeps of a session from one read to the next."""

    scene: Scene = field(default_factory=Scene)
    # Earlier runs whose delegated work may yet be reported.
    earlier: dict[int, Sums] = {}
    last_reply: Call | None = None
    last_good: Baseline | None = None
    # 429 and 5xx responses since the last of any other status.
    refusals: int = 0
    # The largest shell output that no request has carried yet.
    shell_output: int = 0
    # When each rule last tripped. For those that alert, that goes on as long as their cause does.
    tripped_at: dict[str, int] = {}


class Watch:
    """Adds to each step the anomalies that it trips, each rule once a run."""

    def __init__(self, memory: Memory, limits: Thresholds | None) -> None:
        """Without limits it checks nothing, for a reader that has no use for anomalies."""
        self._memory = memory
        self._is_on = limits is not None
        self._limits = limits or _DEFAULTS

    def begin_run(self, trace: int, unsettled: Collection[int]) -> None:
        """`unsettled` holds the traces under which delegated work may yet turn up."""
        memory, ended = self._memory, self._memory.scene.sums
        runs = memory.earlier | {ended.trace: ended}
        memory.earlier = {key: sums for key, sums in runs.items() if key in unsettled}
        memory.scene = Scene(Sums(trace))
        memory.last_reply, memory.refusals = None, 0

    def prompt(self) -> None:
        self._memory.scene.fingerprints = []

    def shell(self, tokens: int) -> None:
        self._memory.shell_output = max(self._memory.shell_output, tokens)

    def reply(self, step: CallStep) -> None:
        if not self._is_on:
            return
        memory, reply = self._memory, step.call
        scene, previous = memory.scene, memory.last_reply
        sums, prompt = scene.sums, reply.input + reply.cache_read + reply.cache_write
        sums.requests += 1
        sums.prompt += prompt
        sums.total += prompt + reply.output
        scene.call, scene.previous, memory.last_reply = reply, previous, reply
        scene.prompt, scene.requested, scene.window = prompt, step.start, step.window
        scene.contribution, memory.shell_output = memory.shell_output, 0
        scene.failures = scene.failures + 1 if reply.stop == "error" else 0

        before = None if reply.rebased else memory.last_good
        if prompt and not (reply.error or reply.incomplete):
            setting = reply.provider, reply.model, reply.thinking
            scene.baseline = before if before and before.setting == setting else None
            memory.last_good = Baseline(sums.trace, step.start, prompt, reply.cache_read, setting)
            scene.context = prompt + reply.output
        else:
            scene.baseline, memory.last_good = None, before
        if reply.observed or reply.error or scene.refusals or memory.refusals or scene.duplicates:
            self._follow_requests(reply, previous)
        self._check(_AFTER_REPLY, scene, step)

    def _follow_requests(self, reply: Call, previous: Call | None) -> None:
        memory, scene = self._memory, self._memory.scene
        is_same = previous is not None and reply.payload == previous.payload
        scene.duplicates = 0 if not reply.payload else scene.duplicates + 1 if is_same else 1
        # The longest streak counts, since the reply's last attempt may have succeeded.
        scene.refusals = 0
        for status in reply.statuses:
            memory.refusals = memory.refusals + 1 if status == 429 or status >= 500 else 0
            scene.refusals = max(scene.refusals, memory.refusals)
        if not reply.error:
            memory.refusals = 0

    def tool(self, step: ToolStep) -> None:
        if not self._is_on:
            return
        scene, intake = self._memory.scene, step.tool.intake
        scene.remember(intake, self._limits)
        if intake is None:
            return
        scene.contribution = intake.tokens
        scene.context += intake.tokens
        self._check(_AFTER_TOOL, scene, step)

    def side_call(self, step: CallStep) -> None:
        call, memory = step.call, self._memory
        if call.kind == CACHE_WARM or not self._is_on:
            return
        sums = self._sums_of(step)
        sums.total += call.spend.tokens
        if call.kind in DELEGATED_KINDS:
            sums.nested += call.spend.tokens
        elif renews_context(call):
            sums.compactions += call.kind == COMPACTION
            memory.last_good, memory.scene.context = None, 0
        self._check(_AFTER_SIDE_CALL, Scene(sums, call), step)

    def failed_compaction(self, step: FailedCompactionStep) -> None:
        if self._is_on and not step.note.aborted:
            sums = self._sums_of(step)
            sums.failed_compactions += 1
            self._check(_AFTER_SIDE_CALL, Scene(sums), step)

    def _sums_of(self, step: Step) -> Sums:
        memory, trace = self._memory, step.trace.key
        if trace == memory.scene.sums.trace:
            return memory.scene.sums
        return memory.earlier.get(trace) or Sums(trace)

    def _check(self, rules: Sequence[tuple[Check, Rule]], scene: Scene, step: Step) -> None:
        limits, tripped = self._limits, scene.sums.tripped
        for check, rule in rules:
            value = check(scene, limits)
            if value is None:
                continue
            if rule.name not in tripped:
                tripped.add(rule.name)
                step.anomalies += (Anomaly(rule.name, value),)
            elif not rule.alerts:
                continue
            self._memory.tripped_at[rule.name] = step.end
