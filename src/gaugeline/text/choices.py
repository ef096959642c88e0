"""Finds the options of a multiple-choice question, and the letters that an answer picks."""

import re
from collections.abc import Iterator
from string import ascii_uppercase

from gaugeline.text.conclusions import ANNOUNCES, Mention, concluded, plain
from gaugeline.text.normalize import fold_width

LETTERS = ascii_uppercase[:10]

_JOINT = r"(?:[ ,、&+和与及()]|\band\b){1,8}"
_ONLY_LETTERS = re.compile(rf"[\s\"'(\[【]*+(?:选项?|option )?((?:[a-j](?:{_JOINT})?){{1,10}})[\s\"')\]】.。]*+", re.I)
_LETTERS = re.compile(r"(?<![A-Za-z0-9_°])(?<![A-Za-z][.'-])[A-J]{1,10}+(?![A-Za-z0-9_+#]|'[a-z]|\.[A-Z]\.|-\w)")
_LOWER = re.compile(rf"(?:{ANNOUNCES}|option|选项?)[ :(]{{0,4}}([a-j])(?=[).。,]|$)", re.I | re.M)
_JOINS = re.compile(_JOINT)
_OPENS_CLAUSE = re.compile(r" (?:is|isn't|does|seems)\b|选?项?[是也才不错]")
# The article and the pronoun: "A good guess", "I think".
_IS_A_WORD = re.compile(r"[AI] (?!(?:is|and|or|nor|because|since|as|seems|was|does|isn't|would be)\b)[a-z]")
_OPTION = re.compile(r"(?<![A-Za-z0-9])\(?([A-J])[.):、] ?")


def as_letters(text: str) -> str | None:
    """The letters in order, if the whole text is such as `b`, `(B).`, `ACD` or `A, C`."""
    if len(text) < 100 and (found := _ONLY_LETTERS.fullmatch(plain(text))):
        letters = re.sub(r"\band\b|[^a-j]", "", found[1], flags=re.I)
        if _is_a_run(letters.upper()) or not found[1].isalpha():  # "bad" is a word
            return "".join(sorted(set(letters.upper())))
    return None


def options_in(question: str) -> dict[str, str]:
    """The text of each option by its letter, from the last list that runs A, B, …"""
    question = fold_width(question)
    marks: list[re.Match[str]] = []
    best: list[re.Match[str]] = []
    for mark in _OPTION.finditer(question):
        if mark[1] == "A":
            marks = [mark]
        elif marks and LETTERS.index(mark[1]) == len(marks):
            marks.append(mark)
            best = marks
    ends = [*(mark.start() for mark in best[1:]), len(question)]
    texts = (question[mark.end() : end].strip().partition("\n")[0] for mark, end in zip(best, ends, strict=False))
    return {mark[1]: text.strip(" ,;") for mark, text in zip(best, texts, strict=True)}


def picked(answer: str, offered: str) -> list[str]:
    """One group of the `offered` letters if the answer settles on it; else none, or those that it leaves open."""
    if letters := as_letters(answer):
        return [letters]
    text = plain(answer)
    mentions = list(_groups(text, offered))
    mentions += (Mention(*found.span(1), found[1].upper()) for found in _LOWER.finditer(text) if found[1].islower())
    return concluded(text, sorted(mentions))


def _groups(text: str, offered: str) -> Iterator[Mention]:
    """`A, B and D` is one mention."""
    group: Mention | None = None
    for found in _LETTERS.finditer(text):
        if not (_is_a_run(found[0]) and set(found[0]) <= set(offered)) or _IS_A_WORD.match(text, found.start()):
            continue
        joint = group and _JOINS.fullmatch(text, group.end, found.start())
        # In 选A,B不对 the comma opens another clause.
        if group and joint and not ("," in joint[0] and _OPENS_CLAUSE.match(text, found.end())):
            group = Mention(group.start, found.end(), "".join(sorted({*group.name, *found[0]})))
            continue
        if group:
            yield group
        group = Mention(*found.span(), found[0])
    if group:
        yield group


def _is_a_run(letters: str) -> bool:
    return list(letters) == sorted(set(letters))
