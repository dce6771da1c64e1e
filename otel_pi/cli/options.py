"""Options that several commands share."""

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
root_option = click.option(
    "--root",
    "only_roots",
    multiple=True,
    metavar="PATH",
    help="Read only this folder or file, apart from your own totals. May be repeated.",
)


def print_json(answer: object) -> None:
    from otel_pi.views.json import as_json

    click.echo(as_json(answer))
