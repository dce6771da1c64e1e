"""A job's report as plain lines for its log, and as Markdown for a job summary."""

import re
from collections import defaultdict

from otel_pi.job.outcome import JobReport
from otel_pi.text import compact, counted, dollars, printable
from otel_pi.views.layout import cost
from otel_pi.views.why import NAMES

MAIN_CAUSES = 3


def plain_lines(report: JobReport) -> list[str]:
    causes = [f"{name.lower()} {dollars(usd)}" for name, usd in _causes(report)[:MAIN_CAUSES]]
    lines = [_headline(report), *[f"main causes: {', '.join(causes)}"] * bool(causes)]
    return [printable(f"otel-pi: {line}") for line in (*lines, *_remarks(report))]


def markdown(report: JobReport) -> str:
    blocks = [f"### otel-pi: {_escaped(_headline(report))}"]
    if causes := _causes(report):
        rows = (
            f"| {name} | {_escaped(dollars(usd))} | {usd / report.cost_usd:.0%} |"
            for name, usd in causes
        )
        blocks.append("\n".join(["| Cause | Cost | Share |", "|---|--:|--:|", *rows]))
    advice = [f"{a.title}: saves about {dollars(a.saving_usd)}. {a.action}" for a in report.advice]
    if points := [*_remarks(report), *advice]:
        blocks.append("\n".join(f"- {_escaped(point)}" for point in points))
    return "\n\n".join(blocks) + "\n\n"


def _headline(report: JobReport) -> str:
    limit = "" if report.max_usd is None else f" of at most {dollars(report.max_usd)}"
    tokens = compact(sum(report.tokens.fields().values()))
    return (
        f"this job cost {cost(report)}{limit}: {counted(report.requests, 'request')},"
        f" {tokens} tokens, {counted(len(report.session_ids), 'session')}"
    )


def _causes(report: JobReport) -> list[tuple[str, float]]:
    sums: dict[str, float] = defaultdict(float)
    for cause in report.causes:
        sums[NAMES[cause.cause]] += cause.cost_usd
    return sorted(sums.items(), key=lambda named: -named[1])


def _remarks(report: JobReport) -> list[str]:
    remarks = {
        "the job has reached its limit": report.at_limit,
        "no Pi session was seen, so nothing was counted or limited": not report.session_ids,
        "some calls have no price or no usage, so the cost is a lower bound": report.lower_bound,
        f"{dollars(report.subscription_usd)} of it is on a subscription": report.subscription_usd,
    }
    return [*(remark for remark, holds in remarks.items() if holds), *report.unsent]


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~$&@#]", r"\\\g<0>", printable(text))
