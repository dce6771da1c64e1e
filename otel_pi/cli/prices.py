import click

from otel_pi.cli.options import json_option, print_json, root_option


@click.command()
@click.argument("model", required=False)
@click.option("--refresh", is_flag=True, help="First download the latest public price list.")
@root_option
@json_option
def prices(model: str | None, refresh: bool, only_roots: tuple[str, ...], as_json: bool) -> None:
    """Show where each model's price comes from, and how to set a missing one.

    \b
    Examples:
      otel-pi prices
      otel-pi prices anthropic/claude-sonnet-4-5
    """
    from otel_pi import clock
    from otel_pi.cli.reading import caught_up
    from otel_pi.queries.accounts import accounts_of
    from otel_pi.queries.prices import prices_report

    if refresh:
        from otel_pi.pricing.download import refresh_list
        from otel_pi.settings import load_settings
        from otel_pi.text import counted

        models = refresh_list(load_settings().price_list.url)
        click.echo(f"Downloaded prices for {counted(models, 'model')}.", err=True)
    with caught_up(only_roots) as ingest:
        report = prices_report(accounts_of(ingest), model or None, clock.now())
    if as_json:
        print_json(report)
        return
    from otel_pi.views.prices import print_layers, print_models
    from otel_pi.views.tables import console

    (print_layers if model else print_models)(console(), report)
