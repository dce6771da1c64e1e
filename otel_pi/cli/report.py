import click

from otel_pi.cli.options import json_option, print_json, root_option

GROUPINGS = ("day", "week", "month", "project", "model", "tool", "session")


@click.command()
@click.option(
    "--by",
    type=click.Choice(GROUPINGS, case_sensitive=False),
    help="What each row stands for.  [default: day]",
)
@click.option(
    "--since", metavar="DATE", help="From this day, month or time on, or 7d for a week ago."
)
@click.option("--until", metavar="DATE", help="Up to and including this day or month.")
@click.option("--tree", is_flag=True, help="By session, with each one's subagents.")
@click.option(
    "--limit",
    type=click.IntRange(0),
    default=30,
    show_default=True,
    help="Rows in a ranked table; 0 for all.",
)
@root_option
@json_option
def report(
    by: str | None,
    since: str | None,
    until: str | None,
    tree: bool,
    limit: int,
    only_roots: tuple[str, ...],
    as_json: bool,
) -> None:
    """Show cost and usage, for all time unless told otherwise.

    \b
    Examples:
      otel-pi report --since 2026-08
      otel-pi report --by session --tree
    """
    from otel_pi.cli.reading import caught_up
    from otel_pi.queries.accounts import accounts_of
    from otel_pi.queries.dates import period_between
    from otel_pi.queries.selection import Selection
    from otel_pi.queries.usage import usage_report

    if tree and by not in (None, "session"):
        raise click.UsageError("--tree goes with --by session")
    by, period = by or ("session" if tree else "day"), period_between(since, until)
    with caught_up(only_roots) as ingest:
        found = usage_report(accounts_of(ingest), by, Selection(period), tree)
    if as_json:
        print_json(found)
    else:
        from otel_pi.views.tables import console
        from otel_pi.views.usage import print_report

        print_report(console(), found, limit)
