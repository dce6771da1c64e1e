import click

from otel_pi.cli.options import json_option, print_json


@click.group()
def extension() -> None:
    """Manage the Pi extension that enforces budgets and adds commands to Pi.

    \b
    Example:
      otel-pi extension install
    """


@extension.command()
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
def install(yes: bool) -> None:
    """Install or update the extension."""
    import sys

    from otel_pi import clock
    from otel_pi.accounting import budget as policy
    from otel_pi.cli.reading import caught_up
    from otel_pi.guard import install as extension_file
    from otel_pi.queries.accounts import accounts_of
    from otel_pi.queries.budgets import Scopes, budget_of
    from otel_pi.text import dollars, printable

    # Reading the history now also spares Pi's first request the wait.
    with caught_up() as ingest:
        budget = budget_of(ingest.settings)
        spent = Scopes(accounts_of(ingest), clock.now()).all_spent()
    action, breach = policy.action_on(budget, policy.breaches(budget, spent))
    if breach:
        does = {"block": "block every request", "downgrade": "use a cheaper model"}
        click.echo(f"Already, {breach}, so Pi will {does.get(action, 'warn you')}.")
        scope, level, _ = breach.limit
        click.echo(f"To change that: otel-pi budget set {scope}.{level}=AMOUNT")
        if sys.stdin.isatty() and not (yes or extension_file.status().installed):
            click.confirm("Install all the same?", abort=True)
    click.echo(printable(f"Installed {extension_file.install()}"))
    stops = [
        f"{dollars(usd)} {scope}"
        for scope, level, usd in policy.limits_of(budget)
        if level == "block" and budget.block.enabled
    ]
    click.echo(f"Pi stops at: {', '.join(stops)}." if stops else "No limit blocks requests.")
    click.echo("In a Pi that is already running, type /reload.")


@extension.command()
@json_option
def status(as_json: bool) -> None:
    """Say whether the extension is installed and up to date."""
    from otel_pi.guard import install as extension_file
    from otel_pi.text import printable

    found = extension_file.status()
    if as_json:
        print_json(found._asdict())
        return
    state = "Up to date" if found.current else "Installed" if found.installed else "Not installed"
    click.echo(printable(f"{state}: {found.path}"))
    if found.problem:
        click.echo(printable(f"Problem: {found.problem}"))


@extension.command()
def uninstall() -> None:
    """Remove the extension. The ledger and the config file stay."""
    from otel_pi.guard import install as extension_file
    from otel_pi.text import printable

    found = extension_file.uninstall()
    click.echo(printable(f"{'Removed' if found.installed else 'Not installed:'} {found.path}"))
