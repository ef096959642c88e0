"""Prices the spans that report no cost, at the prices of the registered targets."""

from collections.abc import Collection

from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import as_text
from gaugeline.db.store import Store
from gaugeline.targets.base import provider
from gaugeline.targets.pricing import Price, list_price
from gaugeline.targets.registry import RegistryQueries
from gaugeline.traces.conventions import tokens_of
from gaugeline.traces.models import Span


def registered_prices(store: Store) -> dict[str, Price]:
    """Return the price of each registered target's model. One that an admin wrote wins over a list price."""
    listed, written = {}, {}
    for settings in (entry.settings for entry in RegistryQueries.of(store).all("target").values()):
        model = as_text(settings.get("model"))
        if model and settings.get("price"):
            written[model] = Price(**settings["price"])
        elif model and "price" not in settings:
            base_url = as_text(settings.get("base_url")) or _usual_address(settings["provider"])
            if price := list_price(base_url, model, settings.get("params") or {}):
                listed[model] = price
    return listed | written


def add_costs(spans: Collection[Span], prices: dict[str, Price]) -> set[str]:
    """Set the cost of each span that has a price and reports no cost. Return the currencies that were used."""
    currencies = set()
    for span in spans:
        price = prices.get(span.model or "") or prices.get(as_text(span.attributes.get("gen_ai.request.model")))
        if span.cost is None and price:
            tokens = tokens_of(span.attributes)
            span.cost = price.of(span.input_tokens, span.output_tokens, tokens.cached, tokens.cache_write)
            if span.cost is not None:
                currencies.add(price.currency)
    return currencies


def _usual_address(name: str) -> str:
    try:
        return str(provider.get(name).model_fields["base_url"].default)
    except (InputError, KeyError):  # a plug-in that has been removed, or that has no address
        return ""
