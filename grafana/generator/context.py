from grafana.generator import promql as q
from grafana.generator.panels import (
    COUNT,
    SHARE,
    Board,
    Column,
    bars,
    board,
    lines,
    stat,
    table,
    with_trace_links,
)
from otel_pi.telemetry.metrics.catalogue.context import CONTEXT_FOOTPRINT, CONTEXT_STATIC
from otel_pi.telemetry.metrics.catalogue.usage import SOURCE_TOKENS


def _largest(labels: str) -> str:
    """Sessions do not share a window, so their footprints are compared, never added."""
    each = q.total(q.of_sessions(CONTEXT_FOOTPRINT), f"{q.SESSION}, {labels}")
    return f"max by ({labels}) ({each})"


def build() -> Board:
    static = q.of_sessions(CONTEXT_STATIC)
    share = q.share_of_window(CONTEXT_STATIC)
    built = board(
        "Context",
        "What does every request pay for before you type?",
        "24h",
        [
            stat(
                "Tokens before you type",
                "System prompt and tool definitions, in the active session that has the most. "
                "Pi's own estimate.",
                COUNT,
                f"max({static})",
            ),
            stat(
                "Share of the window",
                "The most of its window that an active session gives up to them.",
                SHARE,
                f"max({share})",
                warn_at=0.15,
            ),
            stat(
                "Read in by tools",
                "Estimated tokens of tool results over the time range.",
                COUNT,
                q.growth(SOURCE_TOKENS, kind="tool"),
            ),
        ],
        [
            table(
                "By source",
                "What each package or other source adds to every request, in the active session "
                "where it adds most.",
                "source",
                Column("Tokens", COUNT, _largest("source")),
            ),
            table(
                "Largest entries",
                "The 25 largest tools, skills, context files and prompt sections of the active "
                "sessions.",
                "name, kind, source",
                Column("Tokens", COUNT, f"topk(25, {_largest('name, kind, source')})"),
            ),
        ],
        [
            lines(
                "Footprint by kind",
                "Tokens in every request, in the active session that has the most of each kind.",
                COUNT,
                {"{{kind}}": _largest("kind")},
            ),
            table(
                "By session",
                "Click a session for its traces. `otel-pi context ID` lists its entries.",
                "session_id, project, agent, host",
                Column("Tokens", COUNT, q.total(static, q.SESSION)),
                Column("Share", SHARE, q.total(share, q.SESSION)),
            ),
        ],
        [
            bars(
                "Tool results by source",
                "Estimated tokens that tools read in. The model filter does not apply.",
                COUNT,
                {"{{source}}": q.growth_by_step(SOURCE_TOKENS, "source", kind="tool") + " > 0"},
            ),
            table(
                "Read in at run time",
                "Estimated tokens over the time range. A read in a skill's folder is in both a "
                "tool's row and the skill's, so do not add kinds up.",
                "name, kind, source",
                Column(
                    "Tokens",
                    COUNT,
                    f"topk(25, {q.growth(SOURCE_TOKENS, 'name, kind, source')} > 0)",
                ),
            ),
        ],
    )
    return with_trace_links(built)
