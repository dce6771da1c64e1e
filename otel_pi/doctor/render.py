"""The doctor's findings for a terminal."""

from collections.abc import Sequence

import msgspec
from rich.console import Console
from rich.text import Text

from otel_pi.doctor.finding import Finding
from otel_pi.text import counted, printable
from otel_pi.views.tables import cell, table

_SIGNS = {"ok": ("✓", "green"), "note": ("!", "yellow"), "fault": ("✗", "bold red")}


def print_findings(
    out: Console, findings: Sequence[Finding], settings: Sequence[dict[str, object]]
) -> None:
    if settings:
        listed = table("Setting", "Value", "From")
        for setting in settings:
            style = "dim" if setting["origin"] == "default" else ""
            value = (
                "unset"
                if setting["value"] is None
                else msgspec.json.encode(setting["value"]).decode()
            )
            shown = Text(printable(value), overflow="fold")
            listed.add_row(cell(setting["name"]), shown, cell(setting["origin"]), style=style)
        out.print(listed)
        out.print()
    for finding in findings:
        line = Text.assemble(
            _SIGNS[finding.status], (f" {finding.topic:<10}", "bold"), printable(finding.text)
        )
        # Left to the terminal to wrap, so that a path can be copied whole.
        out.print(line, soft_wrap=True)
        if finding.advice:
            for advice in finding.advice.split("\n"):
                out.print(" " * 12 + printable(advice), style="dim", soft_wrap=True)
    faults = sum(finding.status == "fault" for finding in findings)
    out.print(f"\n{counted(faults, 'fault') if faults else 'No faults'}.", style="bold")
