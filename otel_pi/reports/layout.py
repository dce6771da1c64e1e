"""Pieces that the views of one session share."""

from rich.text import Text

from otel_pi.reports.usage import Json
from otel_pi.text import printable, short_id


def title(session: Json) -> Text:
    facts = (session["name"], session["project"], session["model"], moment(session["started"])[:16])
    rest = " · ".join(printable(fact) for fact in facts if fact)
    return Text.assemble((f"Session {printable(short_id(session['id']))}", "bold"), f"  {rest}")


def moment(iso: str) -> str:
    return iso[:19].replace("T", " ")


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"
