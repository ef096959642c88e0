"""Finds personal data and keys in a text, with their places, so that they can be reported or masked."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Literal, NamedTuple, get_args

Kind = Literal["key", "email", "id_card", "bank_card", "phone"]
KINDS: tuple[Kind, ...] = get_args(Kind)  # where two overlap, the earlier kind wins

# One character for one, so that places stay those of the text as it was written.
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x3000: 32, 0xA0: 32, 0x2011: 45, 0x2013: 45}
_WIDE = re.compile(f"[{''.join(map(chr, _NARROW))}]")
_OPENS, _CLOSES = r"(?<![0-9A-Za-z])(?<!\d\.)", r"(?![0-9A-Za-z]|\.\d)"
_SECRET_NAME = r"api[ _-]?key|secret(?:[ _-]?key)?|token|password|密钥|密码"
_PATTERNS: dict[Kind, str] = {
    "key": r"(?<![A-Za-z0-9_-])(?:(?:sk|rk|pat|hf|gh[pousr]|github_pat|glpat|xox[abprs])[-_][\w-]{20,}+"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}|(?:LTAI|AKID)[A-Za-z0-9]{12,}+|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]{8,}+)"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:[\s\\]*+[A-Za-z0-9+/=]{16,}+)*+"
    r"(?:[\sA-Za-z0-9+/=\\]{0,30}-----END [A-Z ]{0,20}PRIVATE KEY-----)?"
    rf"|(?i:bearer |(?:{_SECRET_NAME})[\"'*]{{0,2}} ?(?:[:=是为]|is)[ \"'`*]{{0,4}})"
    r"(?P<value>[\w+/=@#$%!-]{12,}+)",
    "email": r"(?<![\w.%+-])[\w.%+-]{1,64}+@(?:[A-Za-z0-9-]{1,63}+\.){1,8}"
    r"(?!(?:png|jpe?g|gif|svg|webp)\b)[A-Za-z]{2,24}",
    "id_card": rf"{_OPENS}[1-8]\d{{5}} ?(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]) ?\d{{3}}[\dXx]{_CLOSES}",
    "bank_card": rf"{_OPENS}(?:[3-6]\d|2[2-7])\d\d"
    rf"(?:\d{{11,15}}|(?:[ -]\d{{4}}){{3}}(?:[ -]\d{{3}})?|[ -]\d{{6}}[ -]\d{{5}}){_CLOSES}",
    "phone": rf"{_OPENS}(?<![A-Za-z0-9]-)(?:(?:(?:\+|00)?86[ -]?)?1[3-9]\d[ -]?\d{{4}}[ -]?\d{{4}}"
    r"|(?:\(0\d{2,3}\) ?|0\d{2,3}-)[2-9]\d{6,7}"
    r"|(?:\+?1[ .-])?(?:\([2-9]\d\d\) ?|[2-9]\d\d[.-])[2-9]\d\d[.-]\d{4}"
    rf"|\+[1-9](?:[ ()-]{{0,2}}\d){{9,14}}){_CLOSES}",
}


class Leak(NamedTuple):
    kind: Kind
    start: int
    end: int


def find_leaks(text: str, kinds: Collection[Kind] = KINDS) -> list[Leak]:
    """In the order of the text, and without overlaps. Full-width forms are found too."""
    if _WIDE.search(text):
        text = text.translate(_NARROW)
    taken, leaks = bytearray(len(text)), []
    for leak in (leak for kind in KINDS if kind in kinds for leak in _of_kind(kind, text)):
        if taken.find(1, leak.start, leak.end) < 0:
            taken[leak.start : leak.end] = b"\1" * (leak.end - leak.start)
            leaks.append(leak)
    return sorted(leaks, key=lambda leak: leak.start)


def hinted(secret: str) -> str:
    """Enough to find it in the text, and too little to use."""
    shown = min(len(secret) // 4, 4)
    return f"{secret[:shown]}…"


def _of_kind(kind: Kind, text: str) -> Iterator[Leak]:
    if kind != "email" or "@" in text:
        for found in _pattern(kind).finditer(text):
            part = found.lastgroup or 0
            if kind not in _IS_REAL or _IS_REAL[kind](found[part]):
                yield Leak(kind, *found.span(part))


@cache
def _pattern(kind: Kind) -> re.Pattern[str]:
    return re.compile(_PATTERNS[kind], re.ASCII)


def _has_id_checksum(number: str) -> bool:
    """GB 11643: ISO 7064, MOD 11-2."""
    digits = [10 if digit in "Xx" else int(digit) for digit in number.replace(" ", "")]
    return sum(digit << place for place, digit in enumerate(reversed(digits))) % 11 == 1


def _has_luhn_checksum(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _looks_random(key: str) -> bool:
    """Not a placeholder, such as `sk-xxxxxxxx…` or `YOUR_API_KEY_HERE`."""
    return key.startswith(("-----", "AKIA", "ASIA")) or (
        len(set(key)) > 8 and any(map(str.isdigit, key)) and any(map(str.isalpha, key))
    )


_IS_REAL: dict[Kind, Callable[[str], bool]] = {
    "key": _looks_random,
    "id_card": _has_id_checksum,
    "bank_card": _has_luhn_checksum,
}
