"""What a call costs, and how many tokens it is likely to take."""

from pydantic import Field

from gaugeline.core.options import Options

TYPICAL_OUTPUT_TOKENS = 256  # assumed where the request sets no limit


class Price(Options):
    """Per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    currency: str = "USD"

    def of(self, input_tokens: int | None, output_tokens: int | None) -> float | None:
        """Unknown if a count that has a price is unknown."""
        if (input_tokens is None and self.input) or (output_tokens is None and self.output):
            return None
        return ((input_tokens or 0) * self.input + (output_tokens or 0) * self.output) / 1_000_000


def likely_tokens(text: str) -> int:
    """About four Latin letters to a token, and one Chinese character, which has two more bytes."""
    wide = 0 if text.isascii() else (len(text.encode(errors="replace")) - len(text)) // 2
    return wide + (max(len(text) - wide, 0) + 3) // 4
