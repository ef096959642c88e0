"""Token usage and prices: what a call used, what it costs, and the list prices of vendors."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from pydantic import Field

from gaugeline.core.answer import Answer
from gaugeline.core.jsonio import Json
from gaugeline.core.options import Options

TYPICAL_OUTPUT_TOKENS = 256  # assumed where the request sets no limit


class Rates(Options):
    """Per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    """Reasoning counts as output."""
    cached_input: float | None = Field(default=None, ge=0)
    """For input that is read from the vendor's prompt cache. By default, the same as `input`."""
    cache_write: float | None = Field(default=None, ge=0)
    """For input that is written to the prompt cache. By default, the same as `input`."""


class Tier(Rates):
    above: int = Field(ge=0)
    """These rates apply to the whole of a call that has more input tokens than this."""


class Price(Rates):
    """Per million tokens."""

    currency: str = "USD"
    tiers: list[Tier] = Field(default_factory=list)
    """Other rates for long prompts."""
    source: str | None = None
    """Where the price comes from. It is shown with estimates and stored with the run."""

    def of(
        self, input_tokens: int | None, output_tokens: int | None, cached: int | None = None, written: int | None = None
    ) -> float | None:
        """Return the cost of one call, or None if a count that has a price is unknown.

        `cached` and `written` are the parts of the input that were read from and written to the prompt cache.
        """
        sent = input_tokens or 0
        rates: Rates = self
        if self.tiers:
            rates = max((tier for tier in self.tiers if sent > tier.above), key=lambda tier: tier.above, default=self)
        if (input_tokens is None and rates.input) or (output_tokens is None and rates.output):
            return None
        cost = (output_tokens or 0) * rates.output
        for tokens, rate in ((cached, rates.cached_input), (written, rates.cache_write)):
            if tokens and rate is not None:
                cost += min(tokens, sent) * rate
                sent -= min(tokens, sent)
        return (cost + sent * rates.input) / 1_000_000

    def of_answer(self, answer: Answer) -> float | None:
        return self.of(answer.input_tokens, answer.output_tokens, answer.cached_tokens, answer.cache_write_tokens)


def estimate_tokens(text: str) -> int:
    """Estimate a text's tokens: one for about four Latin letters, and one for each Chinese character."""
    wide = 0 if text.isascii() else (len(text.encode(errors="replace")) - len(text)) // 2
    return wide + (max(len(text) - wide, 0) + 3) // 4


# List prices come from the data that ships with genai-prices; nothing is downloaded.
# These are the vendors' own hosts with their ids there. Azure is absent: a deployment's name is not its model.
HOSTS = {
    "api.anthropic.com": "anthropic",
    "api.cerebras.ai": "cerebras",
    "api.deepseek.com": "deepseek",
    "api.fireworks.ai": "fireworks",
    "api.groq.com": "groq",
    "api.minimax.io": "minimax",
    "api.minimaxi.com": "minimax",
    "api.mistral.ai": "mistral",
    "api.moonshot.ai": "moonshotai",
    "api.moonshot.cn": "moonshotai",
    "api.openai.com": "openai",
    "api.together.xyz": "together",
    "api.x.ai": "x-ai",
    "api.z.ai": "zai",
    "generativelanguage.googleapis.com": "google",
    "open.bigmodel.cn": "zhipuai",
    "openrouter.ai": "openrouter",
}
_PRICED_PARAMS = ("service_tier", "speed")


def list_price(base_url: str, model: str, params: Mapping[str, Any]) -> Price | None:
    """Return today's price of a model at its vendor's own address. Elsewhere, or for an unknown model, return None."""
    vendor_id = HOSTS.get(urlsplit(base_url).hostname or "")
    if vendor_id is None:
        return None
    import genai_prices  # slow to import
    from genai_prices.data import providers

    name = model.removeprefix("models/")
    listed = next(filter(None, (vendor.find_model(name) for vendor in providers if vendor.id == vendor_id)), None)
    if listed is None:
        return None
    context = {key: params[key] for key in _PRICED_PARAMS if isinstance(params.get(key), str)}
    # Off-peak discounts are left out, so that a budget holds and two runs compare at whatever hour they were made.
    hours = (datetime.now(UTC).replace(hour=hour) for hour in range(24))
    prices = max((listed.get_prices(hour, context) for hour in hours), key=lambda each: _rate(each.input_mtok) or 0)
    if prices.input_mtok is None:
        return None
    cached_for_an_hour = isinstance(cache := params.get("cache_control"), dict) and cache.get("ttl") == "1h"
    rates = {
        "input": prices.input_mtok,
        "output": prices.output_mtok or 0,  # a model for embeddings has none
        "cached_input": prices.cache_read_mtok,
        "cache_write": (cached_for_an_hour and prices.cache_write_1h_mtok) or prices.cache_write_mtok,
    }

    def above(tokens: int) -> dict[str, Any]:
        return {key: _rate(rate, tokens) for key, rate in rates.items()}

    starts = sorted({tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())})
    return Price(
        **above(-1),
        tiers=[Tier(above=start, **above(start)) for start in starts],
        source=f"genai-prices {genai_prices.__version__}, {vendor_id}/{listed.id}",
    )


def _rate(listed: Any, above: int = -1) -> float | None:
    """Return the rate for a prompt above this many tokens. A listed rate is a number, or a base rate with tiers."""
    if hasattr(listed, "tiers"):
        listed = next((tier.price for tier in reversed(listed.tiers) if tier.start <= above), listed.base)
    return None if listed is None else float(listed)


def token_count(value: Any) -> int | None:
    """Return a reported token count as an int, or None if it is not a plausible count."""
    return int(value) if type(value) in (int, float) and 0 <= value < 2**31 else None


_CACHE_READS = ("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
_CACHE_WRITES = ("cache_write_tokens", "cache_creation_input_tokens")


class Tokens(NamedTuple):
    """The token counts of a call, None where not reported. Cache reads and writes are part of `input`."""

    input: int | None
    output: int | None
    cached: int | None = None
    cache_write: int | None = None

    def with_total(self, total: int | None) -> "Tokens":
        """Add the tokens that only the total includes. Gemini and xAI report their thinking in no other way."""
        if total is None or self.input is None:
            return self
        missing = total - self.input - (self.output or 0)
        if missing <= 0:
            return self
        if missing == (self.cached or 0) + (self.cache_write or 0):  # some gateways leave the cache out of the input
            return self._replace(input=self.input + missing)
        return self._replace(output=(self.output or 0) + missing)


def parse_usage(usage: Json) -> Tokens:
    """Read the token counts from an OpenAI-style `usage` object, whichever names the vendor gives them."""
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
    fields = usage | details if isinstance(details, dict) else usage
    return Tokens(
        token_count(usage.get("prompt_tokens", usage.get("input_tokens"))),
        token_count(usage.get("completion_tokens", usage.get("output_tokens"))),
        _first_positive(fields, _CACHE_READS),
        _first_positive(fields, _CACHE_WRITES),
    ).with_total(token_count(usage.get("total_tokens")))


def _first_positive(fields: dict[str, Any], names: tuple[str, ...]) -> int | None:
    for name in names:
        if value := fields.get(name):
            return token_count(value)
    return None
