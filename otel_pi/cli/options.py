"""Options that several commands share."""

import click

from otel_pi import SCHEMA_VERSION

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
root_option = click.option(
    "--root",
    "only_roots",
    multiple=True,
    metavar="PATH",
    help="Read only this folder or file, apart from your own totals. May be repeated.",
)


def print_json(document: dict[str, object]) -> None:
    import json

    # Escaped to ASCII, so that no text from a session can act on a terminal.
    click.echo(json.dumps({"schema_version": SCHEMA_VERSION} | document, indent=2))
