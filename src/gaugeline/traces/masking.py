"""Replaces personal data and keys by stand-ins of the same form, so that an application still treats them alike."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import cycle, islice
from typing import Any

from gaugeline.core.jsonio import storable
from gaugeline.text.addresses import house_numbers
from gaugeline.text.leaks import Kind, find_leaks, has_id_checksum, has_luhn_checksum, narrowed, order_numbers

_FILLER = "MASKED0stand1in2"
_KEY_START = re.compile(r"(?:sk|rk|pat|hf|gh[pousr]|github_pat|glpat|xox[abprs])[-_]|AKIA|ASIA|AIza|LTAI|AKID")
_COUNTRY = re.compile(r"(?:00)?86(?=1\d{10}$)")
_TOKEN = re.compile(r"\d(?:[ ().-]{0,2}\d){6,}+[Xx]?|\d{4,}+")
_OFFICE_MAIL = re.compile(r"(?:support|service|help|info|sales|billing|contact|no-?reply|kefu|kf|cs)@")
_HOTLINE = re.compile(r"(?:(?:客服|售后|门店|服务)(?:电话|热线)|热线|hotline)[ :是为]{0,4}\Z", re.IGNORECASE)
_SHORTEST_ECHO = 6  # a shorter secret, such as a PIN, is masked only where it is named: elsewhere it may be a price

Span = tuple[int, int, Kind]


class Masker:
    """For one case. The same value gets the same stand-in, however it is spelled; nothing can be told from it.

    Calling it masks any JSON value. Give it all that belongs together at once: a value that is recognised in one
    place is then masked in every place.
    """

    def __init__(self, keep: Iterable[str] = ()) -> None:
        self._keep = list(keep)
        self._kept = {spelling for text in self._keep for spelling in (_bare(text, "phone"), _bare(text, "email"))}
        self._orders: set[str] = set()
        self._known: dict[str, Kind] = {}
        self._secrets: re.Pattern[str] | None = None
        self._counts: Counter[Kind] = Counter()
        self._houses: dict[str, str] = {}
        self.stand_ins: dict[str, str] = {}  # by value, each without separators

    def __call__(self, value: Any) -> Any:
        found: list[tuple[str, Kind]] = []

        def learn(text: str, name: str) -> str:
            text = f"{name}: {text}"
            self._orders.update(order_numbers(text))
            for kind, start, end in find_leaks(text):
                found.append((bare := _bare(text[start:end], kind), kind))
                is_landline = kind == "phone" and bare.startswith("0")
                if _OFFICE_MAIL.match(bare) or (
                    is_landline and _HOTLINE.search(narrowed(text[max(start - 12, 0) : start]))
                ):
                    self._kept.add(bare)  # the company's own, which a right answer may have to give
            return ""

        _mapped(value, learn)
        for bare, kind in found:
            if bare not in self._kept and not (kind == "bank_card" and bare in self._orders):
                self._known.setdefault(bare, kind)
        secrets = [each for each, kind in self._known.items() if kind == "key" and len(each) >= _SHORTEST_ECHO]
        if secrets:
            longest_first = "|".join(map(re.escape, sorted(secrets, key=len, reverse=True)))
            self._secrets = re.compile(f"(?<![0-9A-Za-z])(?:{longest_first})(?![0-9A-Za-z])")
        masked = _mapped(_mapped(value, self._masked) if self._known else value, self._without_houses)
        return masked if self._known or self._houses else value

    def _without_houses(self, text: str, name: str) -> str:
        """The town and the street stay, since delivery depends on them."""
        spared = [found.span() for each in self._keep for found in re.finditer(re.escape(each), text)]
        parts, done = [], 0
        for start, end in house_numbers(text, name):
            if not any(first <= start < last for first, last in spared):
                parts += [text[done:start], self._houses.setdefault(text[start:end], str(len(self._houses) + 1))]
                done = end
        return "".join([*parts, text[done:]])

    def _masked(self, text: str, name: str) -> str:
        parts, done = [], 0
        for start, end, kind in sorted(self._spans(text, name), key=lambda span: (span[0], -span[1])):
            if start >= done and (bare := _bare(text[start:end], kind)) in self._known:
                parts += [text[done:start], self._in_place_of(text[start:end], bare)]
                done = end
        return "".join([*parts, text[done:]])

    def _spans(self, text: str, name: str) -> Iterator[Span]:
        lead, plain = len(name) + 2, narrowed(text)
        yield from ((start - lead, end - lead, kind) for kind, start, end in find_leaks(f"{name}: {text}"))
        for token in _TOKEN.finditer(plain):
            if len(bare := _bare(token[0], "phone")) >= _SHORTEST_ECHO and bare in self._known:
                yield *token.span(), "phone"
            else:  # two numbers side by side
                runs = re.finditer(r"\d{7,}[Xx]?", token[0])
                yield from ((token.start() + run.start(), token.start() + run.end(), "phone") for run in runs)
        yield from ((*found.span(), "key") for found in (self._secrets.finditer(plain) if self._secrets else ()))

    def _in_place_of(self, written: str, bare: str) -> str:
        kind = self._known[bare]
        while bare not in self.stand_ins:
            self._counts[kind] += 1
            if (made := _MAKERS[kind](bare, self._counts[kind])) not in self._known or self._counts[kind] > 1000:
                self.stand_ins[bare] = made
        if kind in ("key", "email"):
            return self.stand_ins[bare]
        # From the end, so that a country code stays. Separators and full-width forms stay too.
        fresh, spelled = list(self.stand_ins[bare]), []
        for old in reversed(written):
            new = fresh.pop() if fresh and old.isalnum() else old
            spelled.append(chr(ord(new) + 0xFEE0) if new.isascii() and not old.isascii() else new)
        return "".join(reversed(spelled))


def _mapped(value: Any, change: Callable[[str, str], str], name: str = "") -> Any:
    """With each text and long number changed. `name` is the key that it stands under, which may say what it is."""
    if isinstance(value, dict):
        return {change(key, "") or key: _mapped(each, change, key) for key, each in value.items()}
    if isinstance(value, list):
        return [_mapped(each, change, name) for each in value]
    if isinstance(value, str):
        return change(_unescaped(value), name)
    whole = type(value) is int or (type(value) is float and value.is_integer())
    if whole and (changed := change(str(int(value)), name)) not in ("", str(int(value))):
        return type(value)(changed) if changed.isdecimal() else changed
    return value


def _unescaped(text: str) -> str:
    """JSON text with its Chinese written out, since the words before a value may be all that gives it away."""
    if "\\u" in text and text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return storable(json.dumps(json.loads(text), ensure_ascii=False))
    return text


def _bare(text: str, kind: Kind) -> str:
    text = narrowed(text)
    if kind in ("key", "email"):
        return text if kind == "key" else text.lower().replace("%40", "@")
    digits = re.sub(r"[^0-9A-Z]", "", text.upper())
    country = _COUNTRY.match(digits) if kind == "phone" else None
    american = kind == "phone" and len(digits) == 11 and re.match(r"\+1|1[ .(-]", text)
    return digits[1:] if american else digits[country.end() :] if country else digits


def _numbered(start: str, number: int, length: int) -> str:
    return start + str(number).zfill(length)[len(start) - length :]


def _phone(bare: str, number: int) -> str:
    if re.fullmatch(r"1[3-9]\d{9}", bare):
        return _numbered("138", number, 11)
    if re.fullmatch(r"[2-9]\d{9}", bare) and number < 100:
        return _numbered("20255501", number, 10)  # set aside for fiction
    start = bare[: 0 if len(bare) < 10 else 2 if bare[0] != "0" else 3 if bare[1] in "12" else 4]  # country or area
    return _numbered(f"{start}555", number, len(bare))


def _id_card(bare: str, number: int) -> str:
    if len(bare) != 18:
        return _numbered(re.sub(r"\d.*", "", bare) + "1", number, len(bare))
    start = _numbered("11010019900101", number, 17)  # no card is issued under this area code
    return _completed(start, has_id_checksum, valid=bare[:-1].isdecimal() and has_id_checksum(bare))


def _bank_card(bare: str, number: int) -> str:
    start = _numbered(bare[:2], number, len(bare) - 1)  # the network stays
    return _completed(start, has_luhn_checksum, valid=has_luhn_checksum(bare))


def _completed(start: str, checks_out: Callable[[str], bool], *, valid: bool) -> str:
    """A number that was mistyped stays mistyped."""
    return next(start + last for last in "0123456789X" if checks_out(start + last) == valid)


def _key(bare: str, number: int) -> str:
    if bare.isdecimal():
        return _numbered("9", number, len(bare))
    start = found[0] if (found := _KEY_START.match(bare)) else ""
    filler = _FILLER.upper() if start.isupper() else _FILLER
    body = "".join(islice(cycle(filler), max(len(bare) - len(start) - len(str(number)), 1))) + str(number)
    if bare.startswith("-----"):
        return f"-----BEGIN PRIVATE KEY----- {_FILLER}{number} -----END PRIVATE KEY-----"
    return f"eyJ{_FILLER}.{_FILLER}.{_FILLER}{number}" if bare.startswith("eyJ") else start + body


_MAKERS: dict[Kind, Callable[[str, int], str]] = {
    "key": _key,
    "email": lambda _, number: f"user{number}@example.com",
    "id_card": _id_card,
    "bank_card": _bank_card,
    "phone": _phone,
}
