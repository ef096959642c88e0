"""What a model is asked to write, and the tests that its writing must pass."""

import re
from contextlib import suppress
from dataclasses import dataclass
from json import JSONDecoder
from typing import Any

from rapidfuzz.distance import Indel

from gaugeline.core.case import Case
from gaugeline.core.jsonio import Json, storable
from gaugeline.generation.marking import FROM_DOCUMENT, PARAPHRASE, Unfit, leaves, marked, variant
from gaugeline.generation.wording import CHINESE, ENGLISH, wording_of
from gaugeline.lib.text.choices import parse_options
from gaugeline.lib.text.negation import has_negation, numbers_in
from gaugeline.lib.text.phrases import phrase_finder
from gaugeline.lib.text.refusals import find_refusal
from gaugeline.lib.text.structured import NotJsonError, code_blocks, find_json
from gaugeline.lib.text.tokens import detect_language, words

MAX_INPUT = 8_000  # characters to paraphrase
COPY_FROM = 0.85  # the share of words in common, in order
UNREADABLE = "the model's reply could not be read"

_FIRST_OPTION = re.compile(r"(?<![A-Za-z0-9])[(（]?[AＡ][.):、．）：]")
_BEFORE_ITEM = re.compile(r"\s*[\[,]\s*")
# Small models write this instead of JSON.
_PAIR = re.compile(r"^(?:Question|Q|问题?)\d* ?[:：](.++)\s++(?:Answer|A|答案?)\d* ?[:：](.++)\n", re.I | re.M)
_LITERAL = re.compile(r'`([^`\n]+)`|"([^"\n]+)"|“([^”\n]+)”|「([^」\n]+)」|《([^》\n]+)》')


@dataclass(frozen=True)
class Paraphrasing:
    """The model sees neither the answer nor a question's options, which are put back as they were."""

    parent: Case
    method = PARAPHRASE

    def prompt(self, count: int) -> str:
        stem = self._parts()[0]
        if not any(map(str.isalpha, stem)) or len(stem) > MAX_INPUT:
            raise Unfit(f"the input has no words, or over {MAX_INPUT:,} characters")
        return (wording_of(stem) or ENGLISH).paraphrase.format(text=stem, count=count)

    def case(self, item: Any, case_id: str, model: str) -> Json:
        stem, options = self._parts()
        if not isinstance(item, str) or not (text := storable(item).strip()):
            raise Unfit(UNREADABLE)
        old, new = words(stem), words(text)
        if Indel.normalized_similarity(old, new) >= COPY_FROM or set(old) == set(new):
            raise Unfit("a copy")
        if not _same_language(stem, text):
            raise Unfit("the language changed")
        if numbers_in(stem) != numbers_in(text):
            raise Unfit("a number changed")
        if not len(old) / 3 <= len(new) <= 2 * len(old) + 12 or (find_refusal(text) and not find_refusal(stem)):
            raise Unfit("no rewording of the input")
        if options and (parse_options(text) or has_negation(stem) != has_negation(text)):
            raise Unfit("the options may no longer fit")
        self._check_literals(stem, text, has_options=bool(options))
        return variant(self.parent, {"input": text + options}, case_id, self.method, model)

    def _check_literals(self, stem: str, text: str, *, has_options: bool) -> None:
        case, before, after = self.parent, phrase_finder(stem, True), phrase_finder(text, True)
        answers = [] if has_options else case.references  # a letter, which may also be a word
        if any(after(answer) and not before(answer) for answer in answers):
            raise Unfit("it gives the answer away")
        expected = [value for _, value in leaves([answers, [call.get("arguments") for call in case.expected_calls]])]
        quoted = ["".join(found) for found in _LITERAL.findall(stem)] + [code for _, code in code_blocks(stem)]
        if any(each.strip() and before(each) and not after(each) for each in (*expected, *quoted)):
            raise Unfit("a quoted or expected text was lost")

    def _parts(self) -> tuple[str, str]:
        """The question, and its options with the space before them."""
        text = self.parent.input
        if len(text) <= 2 * MAX_INPUT and (options := parse_options(text)):
            for mark in reversed(list(_FIRST_OPTION.finditer(text))):
                if parse_options(text[mark.start() :]) == options:
                    stem = text[: mark.start()].rstrip()
                    return stem, text[len(stem) :]
        return text, ""


@dataclass(frozen=True)
class Questioning:
    name: str  # of the passage
    text: str
    task: str | None
    method = FROM_DOCUMENT
    parent = None

    def prompt(self, count: int) -> str:
        return (wording_of(self.text) or ENGLISH).questions.format(text=self.text, count=count)

    def case(self, item: Any, case_id: str, model: str) -> Json:
        parts = [item.get(key) for key in ("question", "answer")] if isinstance(item, dict) else [None]
        if not all(isinstance(part, str | int) and words(str(part)) for part in parts):
            raise Unfit(UNREADABLE)
        question, answer = (storable(str(part)).strip() for part in parts)
        if not phrase_finder(self.text, True)(answer):
            raise Unfit("the answer is not in the passage")
        if phrase_finder(question, True)(answer):
            raise Unfit("it gives the answer away")
        if (wording_of(self.text) is CHINESE) != (wording_of(question) is CHINESE):
            raise Unfit("the language changed")
        fields = {"id": case_id, "input": question, "context": [{"id": self.name, "text": self.text}]}
        fields |= {"reference": answer, "source": "synthetic"} | ({"task": self.task} if self.task else {})
        return marked(fields, self.method, model)


Writing = Paraphrasing | Questioning


def items_in(reply: str, *, is_cut: bool) -> list[Any]:
    """The list that was asked for, also if it comes bare or under another key. Of a cut reply, the whole items."""
    if pairs := _PAIR.findall(reply if is_cut else reply + "\n"):
        return [{"question": question, "answer": answer} for question, answer in pairs]
    if is_cut:
        items, decoder, at = [], JSONDecoder(), reply.find("[")
        with suppress(ValueError, RecursionError):
            while at >= 0 and (gap := _BEFORE_ITEM.match(reply, at)):
                item, at = decoder.raw_decode(reply, gap.end())
                items.append(item)
        return items
    try:
        data = find_json(reply)
    except NotJsonError:
        return []
    if isinstance(data, dict) and "question" not in data:
        data = next(iter(data.values()), [])
    return data if isinstance(data, list) else [data]


def _same_language(old: str, new: str) -> bool:
    if (wording := wording_of(old)) is not wording_of(new):
        return False
    is_plain = wording is CHINESE or min(len(words(old)), len(words(new))) < 6  # too short to tell more
    return is_plain or detect_language(old) == detect_language(new)
