"""Shared parts of terminal output. Text from sessions goes through `cell`, and so stays text."""

from typing import IO, Literal

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from otel_pi.text import printable

_EIGHTHS = " ▏▎▍▌▋▊▉"


def console(file: IO[str] | None = None, width: int | None = None) -> Console:
    return Console(file=file, width=width, markup=False, emoji=False, highlight=False)


def cell(value: object, style: str = "") -> Text:
    return Text(printable(str(value)), style, no_wrap=True, overflow="ellipsis")


def table(*headings: str) -> Table:
    """A heading that starts with `>` is of a column of figures, which is never cut short."""
    made = Table(
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
        header_style="bold",
    )
    for heading in headings:
        is_figure = heading.startswith(">")
        made.add_column(
            heading.removeprefix(">"), justify="right" if is_figure else "left", no_wrap=is_figure
        )
    return made


def grid(*justified: Literal["left", "right"]) -> Table:
    """A table without headings. After the columns given comes one more, which may wrap."""
    made = Table.grid(padding=(0, 2, 0, 0))
    for justify in justified:
        made.add_column(justify=justify, no_wrap=True)
    made.add_column()
    return made


def indented(shown: Table | Text, spaces: int = 2) -> Padding:
    return Padding(shown, (0, 0, 0, spaces), expand=False)


def bar(part: float, largest: float, width: int) -> Text:
    eighths = round(8 * width * part / largest) if largest else 0
    return Text(("█" * (eighths // 8) + _EIGHTHS[eighths % 8]).rstrip(), "cyan", no_wrap=True)


def share(part: float, whole: float) -> str:
    return f"{part / whole:.0%}" if whole else "-"
