"""Replaces people's names wherever they occur, once they have been recognised in one place."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, count, pairwise

from gaugeline.lib.text.chinese_names import TITLES, is_everyday_word, surname_of
from gaugeline.lib.text.english_names import is_family_name, means_the_person
from gaugeline.lib.text.leaks import narrowed

_LATIN = "A-Za-zÀ-ÖØ-öø-ž"
_WORD = re.compile(rf"(?:(?<!\\)|(?![nrt]))(?:[OD]['’])?[{_LATIN}]+")  # not from the letter of an escape such as \n
_HAN = re.compile("[\u4e00-\u9fff]")
_AFTER_SURNAME = f"{TITLES}|总(?![计共额价是])"
_GIVEN = ("Alex", "Sam", "Robin", "Jamie", "Casey", "Jordan", "Taylor", "Morgan", "Riley", "Avery", "Quinn", "Drew")
_FAMILY = ("Doe", "Roe", "Poe", "Bloggs", "Moe", "Noakes", "Stiles", "Loe")
_SURNAMES = "张李王赵孙周吴郑冯陈蒋沈韩杨朱秦"
_NUMERALS = "三四五六七八九十"


class NameMasker:
    """Gives each name a stand-in such as "Alex Doe" or 张三, or with `labels` a label such as "[name 1]".

    The parts of a name are replaced alike on their own, so "Ms Li" stays the same person as "Mia Li".
    """

    def __init__(self, names: Iterable[str], *, labels: bool) -> None:
        self._labels = labels
        self._words: dict[str, str] = {}  # the replacement of each Latin word, by its lower case
        self._pairs: set[tuple[str, str]] = set()  # words that follow each other in a name
        self._any_case: set[str] = set()
        self._han: dict[str, str] = {}
        self._surnames: dict[str, str] = {}
        names = sorted(dict.fromkeys(names), key=lambda name: len(_parts(name)) == 1)  # whole names come first
        taken = {part.lower() for name in names for part in _parts(name)}
        self._given, self._family, self._surname, self._numeral = (
            (each for each in _endless(pool) if each.lower() not in taken)
            for pool in (_GIVEN, _FAMILY, _SURNAMES, _NUMERALS)
        )
        self._numbers = count(1)
        for name in names:
            (self._add_chinese if _HAN.match(name) else self._add_latin)(name)
        surnames = "|".join(self._surnames) or "(?!)"
        spelled = [re.escape(each) for each in sorted(self._han, key=len, reverse=True)]
        alone = [f"(?P<surname>(?:{surnames})(?={_AFTER_SURNAME})|(?<=姓)(?:{surnames})|\\A(?:{surnames})\\Z)"]
        self._chinese = re.compile("|".join(spelled + alone)) if self._han or self._surnames else None

    def __call__(self, text: str) -> str:
        if self._chinese:
            text = self._chinese.sub(lambda found: (self._surnames if found["surname"] else self._han)[found[0]], text)
        return self._without_latin_names(text) if self._words else text

    def _add_latin(self, name: str) -> None:
        words = [word for word in _parts(name) if len(word) > 1]
        if not (new := [word.lower() for word in words if word.lower() not in self._words]):
            self._any_case.update(filter(str.islower, words if len(words) == 1 else ()))
            return
        label = f"[name {next(self._numbers)}]"
        for word in new:
            is_family = word == words[-1].lower() if len(words) > 1 else is_family_name(word)
            self._words[word] = label if self._labels else next(self._family if is_family else self._given)
        lower = [word.lower() for word in words]
        self._pairs |= {*pairwise(lower), (lower[-1], lower[0])}
        self._any_case.update(word for word in words if word.islower() and (len(words) == 1 or len(word) > 3))

    def _add_chinese(self, name: str) -> None:
        surname, *given = _parts(name)
        if name in self._han or (name in self._surnames and not given):
            return
        label = f"[name {next(self._numbers)}]"
        if surname != surname_of(surname):  # a nickname, or a name from another language
            self._han[name] = label if self._labels else next(self._surname) + next(self._numeral)
            return
        if surname not in self._surnames:
            self._surnames[surname] = label if self._labels else next(self._surname)
        if given:
            numeral = next(self._numeral)
            self._han[name] = label if self._labels else self._surnames[surname] + numeral
            if len(given[0]) > 1 and not is_everyday_word(given[0]):
                self._han.setdefault(given[0], label if self._labels else "小" + numeral)

    def _without_latin_names(self, text: str) -> str:
        plain = narrowed(text)
        found = [word for word in _WORD.finditer(plain) if word[0].lower() in self._words]
        joined = [self._are_joined(*pair) for pair in pairwise(found)]
        parts, done = [], 0
        for word, after_one, before_one in zip(found, [False, *joined], [*joined, False], strict=False):
            if after_one or before_one or word[0] in self._any_case or means_the_person(plain, *word.span()):
                new = self._words[word[0].lower()]
                if not self._labels:
                    new = new.lower() if word[0].islower() else new.upper() if word[0].isupper() else new
                before = text[done : word.start()]
                if not after_one:
                    parts += [before, new]
                elif not self._labels:  # one label stands for the whole name, and a stand-in has no initial
                    parts += [" " if before.startswith(" ") else before, new]
                done = word.end()
        return "".join([*parts, text[done:]])

    def _are_joined(self, first: re.Match[str], second: re.Match[str]) -> bool:
        between = first.string[first.end() : min(second.start(), first.end() + 6)]
        is_close = re.fullmatch(r"[ _.+-]|%20| [A-Z]\.? ", between)
        return bool(is_close) and (first[0].lower(), second[0].lower()) in self._pairs


def _parts(name: str) -> list[str]:
    """The words of a Latin name, or the surname and given name of a Chinese one."""
    if not _HAN.match(name):
        return _WORD.findall(name)
    surname = surname_of(name) if len(name) <= 4 else ""
    return [part for part in (surname, name[len(surname) :]) if part]


def _endless(pool: Iterable[str]) -> Iterator[str]:
    return chain(pool, (f"{each}{number}" for number in count(2) for each in pool))
