import math
import sys
from typing import TextIO

import click

from otel_pi.errors import AT_THE_LIMIT, UserError


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--max-usd",
    type=click.FloatRange(0, 10**9),
    metavar="N",
    help="Stop the job's requests at this cost, and exit with status 3.",
)
@click.option("--tag", "tags", multiple=True, metavar="KEY=VALUE", help="Tag all of the job.")
@click.option(
    "--json",
    "json_file",
    type=click.File("w", encoding="utf-8", lazy=False),
    metavar="FILE",
    help="Write the job's report to this file as JSON.",
)
@click.option(
    "--markdown",
    "markdown_file",
    type=click.File("a", encoding="utf-8", lazy=False),
    metavar="FILE",
    help="Append it to this file as Markdown.",
)
@click.option("--require-export", is_flag=True, help="Fail if the telemetry could not be sent.")
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
def run(
    max_usd: float | None,
    tags: tuple[str, ...],
    json_file: TextIO | None,
    markdown_file: TextIO | None,
    require_export: bool,
    command: tuple[str, ...],
) -> None:
    """Run Pi, or a script that starts Pi, and count, limit and export that job alone.

    The exit status is 3 at the limit, and otherwise the command's own.

    \b
    Example:
      otel-pi run --max-usd 2 --tag team=payments -- pi -p "Fix the failing test"
    """
    import os
    from importlib import import_module
    from tempfile import TemporaryDirectory

    from otel_pi import clock
    from otel_pi.cli.logs import start_logging
    from otel_pi.guard.job import JobFolder, JobTerms
    from otel_pi.job.environment import prepare
    from otel_pi.job.process import run_through
    from otel_pi.settings import load_settings
    from otel_pi.telemetry.otlp.endpoints import all_endpoints, prefers_deltas

    start_logging()
    # Every mistake is refused before anything is spent.
    if max_usd is not None and math.isnan(max_usd):
        raise UserError("--max-usd must be a number")
    if JobFolder.of_this_process():
        raise UserError("this is already a job of `otel-pi run`, which a second one would escape")
    settings = load_settings({"tags": load_settings().tags | dict(map(_key_and_value, tags))})
    endpoints = all_endpoints()
    if endpoints:
        prefers_deltas()  # It raises on a wrong value.
    elif require_export:
        raise UserError("--require-export needs OTEL_EXPORTER_OTLP_ENDPOINT")

    def import_the_rest() -> None:
        """While the command runs, so that the job does not wait for it at the end."""
        for module in ("summary", "export") if endpoints else ("summary",):
            import_module(f"otel_pi.job.{module}")

    with TemporaryDirectory(prefix="otel-pi-job-", ignore_cleanup_errors=True) as folder:
        job = JobFolder.create(os.path.realpath(folder), JobTerms(max_usd), clock.now())
        status = run_through(*prepare(job.path, command), meanwhile=import_the_rest)
        from otel_pi.job.outcome import conclude
        from otel_pi.job.summary import markdown, plain_lines
        from otel_pi.views.json import as_json

        report = conclude(job, settings, status, endpoints)
    click.echo("\n".join(plain_lines(report)), err=True)
    if json_file:
        click.echo(as_json(report), json_file)
    if markdown_file:
        click.echo(markdown(report), markdown_file, nl=False)
    sys.exit(
        AT_THE_LIMIT if report.at_limit else status or int(require_export and bool(report.unsent))
    )


def _key_and_value(tag: str) -> tuple[str, str]:
    key, sign, value = tag.partition("=")
    if not sign:
        raise UserError(f"--tag is {tag!r}, but must be KEY=VALUE")
    return key, value
