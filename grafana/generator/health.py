from grafana.generator import promql as q
from grafana.generator.panels import (
    AGO,
    COUNT,
    SECONDS,
    Board,
    Column,
    bars,
    board,
    lines,
    stat,
    table,
)
from otel_pi.telemetry.metrics.catalogue.money import SPEND_INCOMPLETE, SPEND_UNPRICED
from otel_pi.telemetry.metrics.catalogue.sidecar import (
    BUILD_INFO,
    DISCARDED_SPANS,
    EXPORT_BACKLOG,
    EXPORT_FAILURES,
    EXPORTED_SPANS,
    FILES,
    LAG,
    SKIPPED_LINES,
    UNREADABLE,
)


def build() -> Board:
    info = q.select(BUILD_INFO)
    seen = f"max by (host) ({q.last_seen(info, '$__range')})"
    quiet = f"count({seen} unless on (host) {info})"
    lag, backlog = q.select(LAG), q.select(EXPORT_BACKLOG)
    unreadable = q.select(UNREADABLE)
    files = f"{q.newest(BUILD_INFO)} * on (host) group_left () {q.select(FILES)}"
    return board(
        "Sidecar health",
        "Can the numbers be trusted? Only the last panel has agents, projects and models to "
        "filter.",
        "24h",
        [
            stat(
                "Hosts reporting",
                "Hosts that pushed in the last five minutes.",
                COUNT,
                q.or_zero(f"count(count by (host) ({info}))", seen),
            ),
            stat(
                "Hosts gone quiet",
                "Hosts that pushed in the time range, but not in the last five minutes.",
                COUNT,
                q.or_zero(quiet, seen),
                warn_at=1,
            ),
            stat(
                "Lag",
                "The longest that any sidecar's reading is overdue.",
                SECONDS,
                f"max({lag})",
                warn_at=60,
            ),
            stat(
                "Export backlog",
                "Entries whose spans have yet to be delivered.",
                COUNT,
                q.total(backlog),
                warn_at=1000,
            ),
            stat(
                "Unreadable paths",
                "Files and folders whose spend is missing. The sidecar's log names them.",
                COUNT,
                q.total(unreadable),
                warn_at=1,
            ),
            stat(
                "Skipped lines",
                "Lines that were skipped, or of which a field was, since each ledger was made.",
                COUNT,
                q.total(q.select(SKIPPED_LINES)),
                warn_at=1,
            ),
        ],
        [
            table(
                "Hosts",
                "Every host that pushed in the time range. One that has gone quiet has only its "
                "last time.",
                "host, version",
                Column("Last push", AGO, f"{seen} * 1000"),
                Column(
                    "Files",
                    COUNT,
                    q.total(files, "host, version"),
                ),
                Column("Unreadable", COUNT, q.total(unreadable, "host")),
                Column("Lag", SECONDS, q.total(lag, "host")),
                Column("Backlog", COUNT, q.total(backlog, "host")),
            ),
        ],
        [
            lines(
                "Lag by host",
                "How long reading has been overdue or failing.",
                SECONDS,
                {"{{host}}": lag},
            ),
            lines(
                "Export backlog by host",
                "It grows while the receiver is away, and nothing is lost.",
                COUNT,
                {"{{host}}": backlog},
            ),
            bars(
                "Export",
                "Spans that a receiver accepted or rejected for good, and requests that failed.",
                COUNT,
                {
                    "spans accepted": q.growth_by_step(EXPORTED_SPANS),
                    "spans rejected": q.growth_by_step(DISCARDED_SPANS),
                    "failed requests, {{signal}}": q.growth_by_step(EXPORT_FAILURES, "signal"),
                },
            ),
        ],
        [
            table(
                "Skipped lines by reason",
                "Since each ledger was made.",
                "host, reason",
                Column(
                    "Lines",
                    COUNT,
                    q.total(q.select(SKIPPED_LINES), "host, reason") + " > 0",
                ),
                empty="None",
            ),
            table(
                "Calls missing from this month's cost",
                "Calls with no price, and calls whose usage was not recorded. Both make cost a "
                "lower bound.",
                "project, provider, model",
                Column(
                    "No price",
                    COUNT,
                    q.in_period(SPEND_UNPRICED, "month", "project, provider, model") + " > 0",
                ),
                Column(
                    "No usage",
                    COUNT,
                    q.in_period(SPEND_INCOMPLETE, "month", "project, provider, model") + " > 0",
                ),
                empty="None",
            ),
        ],
    )
