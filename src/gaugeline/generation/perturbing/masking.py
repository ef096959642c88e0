"""Finds what a variant must keep letter for letter."""

import re
from collections.abc import Iterable, Iterator

KEPT = "\0"

_PAIRS = ("“”", "‘’", "「」", "『』", "《》", "【】", "«»", "[]", "<>")
_CHINESE_STOPS = "，。！？；、（）"
_WORD_EDGE = "A-Za-z"
_NEGATIONS = "no|not|never|none|nor|neither|nothing|nobody|nowhere|cannot|without|unless|except|hardly|[a-z]+n['’]t"
_NEGATIONS += "|(?:do|does|did|ca|wo|is|are|was|were|has|have|could|would|should)nt"
_NUMBERS = (
    "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|[a-z]+teen(?:th)?|half|once|twice|dozen"
    "|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|(?:hundred|thousand|million|billion)s?"
    "|first|second|third|(?:four|fif|six|seven|eigh|nin|ten)th"
)
KEPT_WORD = re.compile(rf"(?<![{_WORD_EDGE}])(?:{_NEGATIONS}|{_NUMBERS})(?![{_WORD_EDGE}])", re.I)

_KEPT = [
    KEPT_WORD,
    *map(
        re.compile,
        (
            r"(?s)(`{3,}+|~{3,}+).*?(?:\1|\Z)",
            r"`[^`]*+`",
            r"(?m)^(?:(?: {4}|\t| *+(?:def|class|import|return|SELECT|INSERT|UPDATE|\$) ).*|.*(?:[=!<>]=|=>| = ).*)",
            rf"(?:https?://|www\.)[^\s{_CHINESE_STOPS}]++",
            r'"[^"]*+"',
            r"(?<![A-Za-z0-9])'(?:[^'\n]|(?<=[A-Za-z])'(?=[A-Za-z]))*+'",
            r"‘(?:[^‘’]|(?<=[A-Za-z])’(?=[A-Za-z]))*+’",
            *(f"{re.escape(pair[0])}[^{re.escape(pair)}]*+{re.escape(pair[1])}" for pair in _PAIRS),
            # The character after a number is its unit, and the one after a negation is what it negates.
            r"[\d０-９Ａ-Ｚａ-ｚ〇零一二两三四五六七八九十百千万亿半壹贰叁肆伍陆柒捌玖拾佰仟]++ ?[\u4e00-\u9fff]?",
            r"[不没沒无無未别別非勿莫否禁]++[\u4e00-\u9fff]?",
            r"(?<=[a-z,] )[A-Z][a-z]++",  # a name
        ),
    ),
]
_ASCII_RUN = re.compile(r"[!-~]+")
_PLAIN_WORD = re.compile(r"\(?(?:[A-Za-z][a-z]*+(?:'[a-z]++)?)?[,.!?;:)]*+")


def masked(text: str, keep: Iterable[str] = ()) -> str:
    """The text with KEPT in place of each character that must stay, as must any of `keep`."""
    characters = list(text)
    for start, end in _kept_spans(text, keep):
        characters[start:end] = KEPT * (end - start)
    return "".join(characters)


def _kept_spans(text: str, keep: Iterable[str]) -> Iterator[tuple[int, int]]:
    for pattern in _KEPT:
        yield from (match.span() for match in pattern.finditer(text))
    yield from (run.span() for run in _ASCII_RUN.finditer(text) if not _PLAIN_WORD.fullmatch(run[0]))
    if 0 <= (start := text.find("{")) < (end := text.rfind("}")):
        yield start, end + 1
    lowered = text.lower()
    for each in keep:
        if each and each.lower() in lowered:
            yield from (match.span() for match in re.finditer(re.escape(each), text, re.I))
