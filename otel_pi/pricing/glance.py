"""A model's usual rates, read from the text of the bundled price list.

Importing that list takes longer than a small first report does. A glance is enough to see that
recorded costs are plausible. It never prices a call: whatever it doubts is looked up properly.
"""

import os
import re
from functools import cache
from importlib.util import find_spec

from otel_pi.accounting.prices import RateCard, RatePeriod, Rates
from otel_pi.pricing.sources import PUBLIC
from otel_pi.pricing.vendors import PUBLIC_IDS

_PROVIDER = b"\n    Provider("
_MODEL = b"\n            ModelInfo("


@cache
def _list_text() -> bytes:
    package = find_spec("genai_prices")
    assert package is not None
    with open(os.path.join(os.path.dirname(package.origin or ""), "data.py"), "rb") as file:
        return file.read()


def glanced_card(provider: str, model: str) -> RateCard | None:
    if provider not in PUBLIC_IDS:
        return None
    text = _list_text()
    start = text.find(_PROVIDER + f"\n        id='{PUBLIC_IDS[provider]}',".encode())
    named = (
        f"{key}='{name}'"
        for name in (model, re.sub(r"-\d{8}$", "", model))
        for key in (" id", "equals")
    )
    places = (text.find(name.encode(), start, text.find(_PROVIDER, start + 1)) for name in named)
    if start < 0 or (place := next((at for at in places if at > 0), None)) is None:
        return None
    prices = text[place : text.find(_MODEL, place)].partition(b"price_variants")[0]
    plain, output, read, write = (
        {float(rate) for rate in re.findall(kind + rb"_mtok=[^']*'([\d.]+)'", prices)}
        for kind in (rb"\binput", rb"\boutput", rb"\bcache_read", rb"\bcache_write")
    )
    # A price that depends on the day or the hour needs the proper lookup.
    if any(len(found) != 1 for found in (plain, output, read or plain, write or plain)):
        return None
    rates = Rates(min(plain), min(output), min(read or plain), min(write or plain))
    return RateCard(PUBLIC, model, (RatePeriod((rates,)),))
