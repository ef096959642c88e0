"""Code in an answer, as Markdown marks it."""

import re
from collections.abc import Iterator

# A block that is never closed runs to the end, as in an answer that was cut off.
_BLOCK = re.compile(r"^[ \t]*+(`{3,}+|~{3,}+)([^`\n]*+)\n(.*?)(?:^[ \t]*+\1[`~]*+|```[ \t\r]*+$|\Z)", re.M | re.S)
_INLINE = re.compile(r"`[^`\n]++`")
_FENCE = re.compile(r"\A```(?:json|[a-z]++(?=\r?\n))?", re.I)


def code_blocks(text: str) -> Iterator[tuple[str, str]]:
    """The language, which may be empty, and the body of each."""
    if "```" in text or "~~~" in text:
        for block in _BLOCK.finditer(text):
            yield block[2].strip().lower(), block[3].strip()


def without_code_blocks(text: str, replacement: str = "\n") -> str:
    """Each block that holds any code gives way to `replacement`."""
    if "```" not in text and "~~~" not in text:
        return text
    return _BLOCK.sub(lambda block: replacement if block[3].strip() else "\n", text)


def without_code(text: str) -> str:
    return _INLINE.sub(" ", without_code_blocks(text))


def unfenced(text: str) -> str:
    """Without a fence around the whole of it."""
    return _FENCE.sub("", text.strip()).removesuffix("```").strip()
