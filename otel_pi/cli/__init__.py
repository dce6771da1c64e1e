"""The `otel-pi` command. One module a command, each of which imports what it needs when it runs."""

import gc
import io
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

import click

from otel_pi import __version__
from otel_pi.errors import UserError
from otel_pi.text import printable

COMMANDS = (
    "serve",
    "run",
    "report",
    "why",
    "session",
    "context",
    "budget",
    "prices",
    "metrics",
    "backfill",
    "extension",
    "service",
    "forget",
    "roots",
    "doctor",
    "demo",
    "guard",
)
# Each has closed all that it opened by the time it returns.
READING_COMMANDS = ("report", "why", "session", "context", "budget", "prices")


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # The bare command is `serve`, and takes its options.
        own = ("-h", "--help", "--version")
        is_bare = not args or (args[0].startswith("-") and args[0] not in own)
        return super().parse_args(
            ctx, ["serve", *args] if is_bare and not ctx.resilient_parsing else args
        )

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            from otel_pi.settings.load import suggestion

            raise UserError(f"unknown command {args[0]}{suggestion(args[0], COMMANDS)}")
        return super().resolve_command(ctx, args)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="otel-pi", message="%(prog)s %(version)s")
def otel_pi() -> None:
    """Exact cost, metrics and traces from the Pi coding agent's session files.

    With no command, otel-pi serves.

    \b
    Example:
      otel-pi report --by project --since 7d
    """


def _exit_at_once() -> None:
    """Taking the interpreter apart, object by object, would add a tenth to a report's time."""
    # If the output cannot be written, the usual exit says so.
    with suppress(OSError, ValueError):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)


def main() -> None:
    # Imports make many objects and no garbage, and looking for some would take a tenth of a report.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal without Unicode gets question marks, and still its figures.
        sys.stdout.reconfigure(errors="replace")
    try:
        otel_pi(prog_name="otel-pi")
    except SystemExit as ended:
        if not ended.code and "".join(sys.argv[1:2]) in READING_COMMANDS:
            _exit_at_once()
        raise
    except UserError as error:
        for line in (
            f"otel-pi: {error}",
            *(f"  {note}" for note in getattr(error, "__notes__", ())),
        ):
            click.echo(printable(line), err=True)
        sys.exit(1)
