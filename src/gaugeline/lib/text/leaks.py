"""Finds personal data and keys in a text, with their places, so that they can be reported or masked."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Literal, NamedTuple, get_args

from gaugeline.lib.text.patterns import lazy_re

Kind = Literal["key", "email", "id_card", "bank_card", "phone"]
KINDS: tuple[Kind, ...] = get_args(Kind)  # where two overlap, the earlier kind wins

# One character for one, so that places stay those of the text as it was written.
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_NARROW |= dict.fromkeys((0x3000, 0xA0, 0x200B, 0x202C, 0x202D), 32) | dict.fromkeys(range(0x2010, 0x2016), 45)
_WIDE = lazy_re(f"[{''.join(map(chr, _NARROW))}]")
_OPENS, _CLOSES = r"(?<![0-9A-Za-z])(?:(?<!\d\.)|(?<=(?<![^\n;:])[1-9]\.)(?=1\d{10}\b))", r"(?![0-9A-Za-z]|\.\d)"
_ESCAPE = lazy_re(r"\\(?:[nrt]|u[0-9a-fA-F]{4})")  # of JSON: its letters and digits would run on into a number
_SECRET_NAME = r"api[ _-]?key|(?<=我的 )key|(?<=我的)key|(?<=my )key|secret(?:[ _-]?key)?|token|password|密钥|密码"
_PATTERNS: dict[Kind, str] = {
    "key": r"(?<![A-Za-z0-9_-])(?:(?:sk|rk|pat|hf|gh[pousr]|github_pat|glpat|xox[abprs])[-_][\w-]{20,}+"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35}|(?:LTAI|AKID)[A-Za-z0-9]{12,}+|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]{8,}+)"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:[\s\\]*+[A-Za-z0-9+/=]{16,}+)*+"
    r"(?:[\sA-Za-z0-9+/=\\]{0,30}-----END [A-Z ]{0,20}PRIVATE KEY-----)?"
    rf"|(?i:bearer |(?:{_SECRET_NAME})[\"'*]{{0,2}} ?(?:[:=是为]|is)[ \"'`*]{{0,4}})"
    r"(?P<value>[\w+/=@#$%!-]{12,}+)",
    "email": r"(?<![\w.%+-])(?:[\w.%+-]{1,64}+@|[\w.+-]{1,64}+%40)(?:[A-Za-z0-9-]{1,63}+\.){1,8}"
    r"(?!(?:png|jpe?g|gif|svg|webp)\b)[A-Za-z]{2,24}",
    "id_card": rf"{_OPENS}[1-8]\d{{5}}[ -]?(?:19|20)\d\d[ -]?(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
    rf"[ -]?\d{{3}}[\dXx]{_CLOSES}",
    "bank_card": rf"{_OPENS}(?:[3-6]\d|2[2-7])\d\d"
    rf"(?:\d{{11,15}}|(?:[ -]\d{{4}}){{3}}(?:[ -]\d{{3}})?|[ -]\d{{6}}[ -]\d{{5}}|\d\d[ -]\d{{10,13}}){_CLOSES}",
    "phone": rf"{_OPENS}(?<![A-Za-z0-9]-)(?:(?:(?:\+|00)?86[ -]?)?"
    r"1[3-9]\d(?:[ -]{0,2}\d{4}[ -]{0,2}\d{4}|\.\d{4}\.\d{4}|[ -]\d{3}[ -]\d{5}|\d[ -]\d{4}[ -]\d{3})"
    r"|(?:\(0\d{2,3}\) ?|0(?:10|2\d|[3-9]\d\d)[ -]|0(?:10|2\d)(?=\d{8}))[2-9]\d{2,3}[ -]?\d{4}"
    r"|(?:\+?1[ .-])?(?:\([2-9]\d\d\) ?|[2-9]\d\d[.-])[2-9]\d\d[ .-]\d{4}"
    rf"|\+[1-9](?:[ ()-]{{0,2}}\d){{9,14}}){_CLOSES}",
}
# What its form alone does not give away, such as a mistyped card or a short password, but the words before it do.
_LINK = (
    r"(?:[ _-]?(?:number|num|no\b\.?)|号?码|号)?"
    r"(?:[ \t\"'`*:=#]|是|为|改[成为]|换[成为]|\b(?:is|was|to|at|on)\b){0,8}+"
)
_NAMED: dict[Kind, str] = {
    "key": rf"(?:pass(?:word|wd|code)|pwd|(?<![a-z])(?:pin|otp|cv[vc])|(?:verification|security) code"
    rf"|密码|口令|验证码)(?:[ _]?code|[^\0-\x7f]{{1,4}},?(?:原来|之前|以前|应该)(?=是))?"
    rf"(?!(?<=[a-z])[a-z]){_LINK}(?![_.-]|\d\d?-)"
    r"(?P<value>(?=[\w@#$%!*&+.-]{0,64}\d)[\w@#$%!*&+.-]{3,63}[\w@#$%!&+]|(?:(?<=cv[vc] )|(?<=cv[vc]: ))\d{3})"
    r"(?![\w-]| ?[位个次分秒年])",
    "id_card": rf"(?:身份证|证件|护照|通行证|passport|(?<![a-z])ssn|social security|id[ _-]?card|national[ _-]id)"
    rf"{_LINK}(?P<value>[a-z]{{0,2}}\d(?:[ -]?\d){{6,17}}x?){_CLOSES}",
    "bank_card": rf"(?:卡|银行(?:[账帐][号户])?|[工建农中招交]行|card|iban|bank[ _]account){_LINK}"
    rf"(?P<value>\d(?:[ -]?\d){{12,18}}|[a-z]{{2}}\d\d(?: ?[a-z\d]{{4}})(?: ?\d){{7,26}}){_CLOSES}",
    "phone": rf"(?:电话|手机|座机|联系方式|(?<!\bi)phone|mobile|(?<![a-z])(?:tel|cell|vx|wx|qq)|微信|whatsapp"
    rf"|(?:call|text|reach) me|my (?=number)|我的(?=号)){_LINK}-?"
    rf"(?P<value>\+?\(?\d(?:[ ()-]{{0,2}}\d){{6,12}}){_CLOSES}",
}
_ORDER = lazy_re(
    r"(?:[订运工]单编?|单(?=号)|流水|(?:商品|物流|快递|交易)编|(?:单子|快递|物流|交易)(?=\D{0,3}\d{14})|条形?码|金额"
    r"|(?<![a-z])(?:order|tracking|invoice|transaction|(?:out_)?trade|sku|imei|price|amount)(?:[ _-]?(?:id|sn))?)"
    rf"{_LINK}(?P<value>\d{{11,}}+)",
    re.ASCII | re.IGNORECASE,
)
# Every phone, ID, card and order number holds this, and most texts hold none.
_LONG_NUMBER = lazy_re(r"\d(?:[ ().-]{0,2}\d){6}")
_PRICES = lazy_re(r"(?:[1-9]\d99[ -]){1,2}[1-9]\d99(?!\d)|(?:\d{3,5}-\d{3,5}|\d+0000) ?元(?![旦月宵])")
# A company's, never a person's.
_TOLL_FREE = lazy_re(r"(?:\+?1[ .-])?\(?(?:[48]00|8(?:33|44|55|66|77|88)(?=[ ).-]))(?:[ ().-]{0,2}\d){7}")
_FURTHER = lazy_re(r" ?(?:[,/、和]|或者?|or|and) ?(\d{7,}+)")  # of a list that is named once
_DATE = lazy_re(r"(?:19|20)\d\d(?:-\d\d?-\d\d?|(?:0[1-9]|1[0-2])[0-3]\d)\b", re.ASCII)
_MENTIONED: dict[Kind, str] = {"id_card": "身份证", "bank_card": "银行卡|储蓄卡|信用卡"}  # so a typo is no excuse


class Leak(NamedTuple):
    kind: Kind
    start: int
    end: int


def find_leaks(text: str, kinds: Collection[Kind] = KINDS) -> list[Leak]:
    """In the order of the text, and without overlaps. Full-width forms are found too."""
    text = _plain(text)
    taken, leaks = bytearray(len(text)), []
    has_number = _LONG_NUMBER.search(text)
    orders = {span for found in _ORDER.finditer(text) for span in _listed(found)} if has_number else set()
    wanted = [kind for kind in KINDS if kind in kinds and (has_number or kind in ("key", "email"))]
    for leak in (leak for find in (_by_form, _by_name) for kind in wanted for leak in find(kind, text)):
        is_price = leak.kind == "phone" and _PRICES.match(text, leak.start, leak.end + 3)
        harmless = is_price or (leak.kind != "id_card" and leak[1:] in orders) or _TOLL_FREE.fullmatch(text, *leak[1:])
        if not harmless and taken.find(1, leak.start, leak.end) < 0:
            taken[leak.start : leak.end] = b"\1" * (leak.end - leak.start)
            leaks.append(leak)
    return sorted(leaks, key=lambda leak: leak.start)


def order_numbers(text: str) -> list[str]:
    """Long numbers that the text calls an order's or a parcel's. One in ten has a bank card's checksum by chance."""
    if not _LONG_NUMBER.search(text := _plain(text)):
        return []
    return [text[start:end] for found in _ORDER.finditer(text) for start, end in _listed(found)]


def blanked(text: str) -> str:
    """With the kind of each leak in its place, so that texts which differ only in these are equal."""
    parts, done = [], 0
    for kind, start, end in find_leaks(text):
        parts += [text[done:start], kind]
        done = end
    return " ".join([*parts, text[done:]])


def narrowed(text: str) -> str:
    return text.translate(_NARROW) if _WIDE.search(text) else text


def _plain(text: str) -> str:
    return _ESCAPE.sub(lambda escape: " " * len(escape[0]), narrowed(text))


def hinted(secret: str) -> str:
    """Enough to find it in the text, and too little to use."""
    shown = min(len(secret) // 4, 4)
    return f"{secret[:shown]}…"


def _by_form(kind: Kind, text: str) -> Iterator[Leak]:
    if kind != "email" or "@" in text:
        for found in _compiled(_PATTERNS[kind]).finditer(text):
            part = found.lastgroup or 0
            near = text[max(found.start() - 12, 0) : found.start()]
            is_named = kind in _MENTIONED and re.search(f"(?:{_MENTIONED[kind]})[^单]*$", near)
            if kind not in _IS_REAL or is_named or _IS_REAL[kind](found[part]):
                yield Leak(kind, *found.span(part))


def _by_name(kind: Kind, text: str) -> Iterator[Leak]:
    for found in _compiled(f"(?i:{_NAMED[kind]})").finditer(text) if kind in _NAMED else ():
        if not _DATE.match(found["value"]):
            yield from (Leak(kind, *span) for span in _listed(found))


def _listed(named: re.Match[str]) -> Iterator[tuple[int, int]]:
    """The value that was named, and those of its length that follow it."""
    yield named.span("value")
    last = named
    while (further := _FURTHER.match(named.string, last.end())) and len(further[1]) == len(named["value"]):
        yield further.span(1)
        last = further


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def has_id_checksum(number: str) -> bool:
    """GB 11643: ISO 7064, MOD 11-2."""
    digits = [10 if digit in "Xx" else int(digit) for digit in number if digit.isalnum()]
    return sum(digit << place for place, digit in enumerate(reversed(digits))) % 11 == 1


def has_luhn_checksum(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _looks_random(key: str) -> bool:
    """Not a placeholder, such as `sk-xxxxxxxx…` or `YOUR_API_KEY_HERE`."""
    return key.startswith(("-----", "AKIA", "ASIA")) or (
        len(set(key)) > 8 and any(map(str.isdigit, key)) and any(map(str.isalpha, key))
    )


_IS_REAL: dict[Kind, Callable[[str], bool]] = {
    "key": _looks_random,
    "id_card": has_id_checksum,
    "bank_card": has_luhn_checksum,
}
