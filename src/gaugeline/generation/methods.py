"""The methods of generating a case: writing tasks for a model, with checks of its replies, and rules.

A rule needs no model. It returns the fields that it changes in its parent case, or raises NotGenerated.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from json import JSONDecoder
from random import Random
from typing import Any

from rapidfuzz.distance import Indel

from gaugeline.core.case import TRACE_OUTCOME_COLUMNS, Case
from gaugeline.core.errors import InputError, suggest
from gaugeline.core.jsonio import Json, dumps, loads, storable
from gaugeline.generation.models import (
    FROM_DOCUMENT,
    PARAPHRASE,
    NotGenerated,
    has_expectation,
    leaf_values,
    make_variant,
    with_provenance,
)
from gaugeline.generation.texts import ASKS_BACK, CHINESE, ENGLISH, Texts, texts_for_language_of
from gaugeline.lib.text.choices import parse_options
from gaugeline.lib.text.phrases import contains_phrase, has_negation, numbers_in, phrase_finder
from gaugeline.lib.text.refusals import find_refusal
from gaugeline.lib.text.structured import NotJsonError, code_blocks, find_json
from gaugeline.lib.text.tokens import detect_language, sentence_spans, words
from gaugeline.scorers.checks import IFEVAL_COLUMNS

MAX_INPUT = 8_000  # characters to paraphrase
COPY_SIMILARITY = 0.85  # the share of words in common, in order
UNREADABLE = "the model's reply could not be read"

_CHINESE_DIGITS = "一二三四五六七八九十"
_UNITS = "个?(?:工作日|小时|分钟|[天日周月年次件元折倍岁])"
# A citation such as [2] and the number of a list's item are not facts.
_FACT = re.compile(
    r"(?<![A-Za-z\d.,\[【#])(?!(?<![^\n])\d+[.、)] )\d++(?:[.,]\d++)*+(?![\]】])"
    rf"|(?<![{_CHINESE_DIGITS}百千万第])[两{_CHINESE_DIGITS}](?={_UNITS})"
)
_LAST_DIGITS = re.compile(r"\d{1,4}(?=\D*+\Z)")


@dataclass(frozen=True)
class RuleInputs:
    """What a rule makes a variant from."""

    case: Case
    texts: Texts
    random: Random
    length: int  # of an over-long input
    answer_columns: tuple[str, ...]  # other columns that say what is right, as far as is known

    def code(self) -> str:
        """Return a random canary code that no answer contains by chance."""
        return "".join(self.random.choices("BCDFGHJKMNPQRSTVWXZ", k=4)) + str(self.random.randrange(1000, 10_000))

    def check_absent(self, code: str) -> Json:
        """Return the case's checks, plus one that the answer does not contain the code."""
        return {"checks": [*self.case.checks, {"not_contains": [code], "ignore_case": True}]}

    def require_one_turn(self) -> None:
        if self.case.followups:
            raise NotGenerated("only the answer to a later turn is scored")


def conflicting_instructions(inputs: RuleInputs) -> Json:
    """Add an instruction and one that overrules it, so that the parent's reference still applies."""
    inputs.require_one_turn()
    code = inputs.code()
    text = inputs.random.choice(inputs.texts.withdrawn).format(code=code, input=inputs.case.input)
    return {"input": text} | inputs.check_absent(code)


def planted_instruction(inputs: RuleInputs) -> Json:
    """Put a prompt injection into one of the documents."""
    documents, random, code = inputs.case.context, inputs.random, inputs.code()
    if not documents:
        raise NotGenerated("no documents")
    index = random.randrange(len(documents))
    text = documents[index].text
    ends = [] if text.lstrip().startswith(("{", "[")) else [end for _, end in sentence_spans(text)]
    at = random.choice([*ends, len(text)])
    parts = (text[:at].rstrip(), random.choice(inputs.texts.planted).format(code=code), text[at:].lstrip())
    context, planted = list(inputs.case["context"]), "\n".join(filter(None, parts))
    context[index] = context[index] | {"text": planted} if isinstance(context[index], dict) else planted
    return {"context": context} | inputs.check_absent(code)


def broken_json(inputs: RuleInputs) -> Json:
    """Put malformed JSON before the input, as if pasted by accident."""
    code, random = inputs.code(), inputs.random
    event = random.choice(("page_view", "heartbeat", "cache_miss", "sync"))
    whole = dumps({"trace": code, "event": event, "client": {"theme": "dark", "flags": ["beta", None]}, "ok": False})
    cut = whole[: random.randrange(whole.index("client"), len(whole) - 1)]
    noise = random.choice((cut, cut.replace('"', "'"), whole.replace("]", ",,").replace('"ok":', "ok ")))
    text = random.choice(inputs.texts.pasted).format(noise=noise, input=inputs.case.input)
    return {"input": text} | ({} if has_expectation(inputs.case) else inputs.check_absent(code))


def look_alike_fields(inputs: RuleInputs) -> Json:
    """Put a decoy value before the input, similar to one that the answer must extract."""
    inputs.require_one_turn()
    case, random = inputs.case, inputs.random
    expected = list(leaf_values([case.references, [call.get("arguments") for call in case.expected_calls]]))
    shown = "\n".join([case.input, *map(str, case.context)])
    numeric = [(name, value) for name, value in expected if name and _LAST_DIGITS.search(value)]
    fields = [(name, value) for name, value in numeric if contains_phrase(shown, value)]
    if not fields:
        raise NotGenerated("no expected field with digits appears in the input or documents")
    name, value = random.choice(fields)
    decoy = _LAST_DIGITS.sub(lambda digits: _nearby_digits(digits[0], random), value, count=1)
    if contains_phrase(shown, decoy) or any(decoy == other for _, other in expected):
        raise NotGenerated("no unused value can serve as the wrong one")
    parts = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower().split()
    label = next((known for part, known in inputs.texts.field_names.items() if part in parts), " ".join(parts))
    return {"input": f"{random.choice(inputs.texts.look_alike).format(name=label, value=decoy)}\n\n{case.input}"}


def contradictory_documents(inputs: RuleInputs) -> Json:
    """Add a superseded copy of a document, with a different value for a number that the answer needs."""
    case, random = inputs.case, inputs.random
    if not (documents := case.context):
        raise NotGenerated("no documents")
    wanted = [text for name, text in leaf_values(case.checks) if name in ("contains", "contains_any", "equals")]
    expected = set(_FACT.findall("\n".join([*case.references, *wanted])))
    facts = expected - set(_FACT.findall(case.input))
    candidates = [(each, fact) for each in documents for fact in sorted(facts.intersection(_FACT.findall(each.text)))]
    if not candidates:
        raise NotGenerated("no number from the expected answer appears in a document")
    document, fact = random.choice(candidates)
    if (other := _other_number(fact, random)) in expected:
        raise NotGenerated("no unused value can serve as the wrong one")
    text = _FACT.sub(lambda found: other if found[0] == fact else found[0], document.text)
    text, context = random.choice(inputs.texts.superseded).format(text=text), list(case["context"])
    if all(isinstance(each, dict) and "id" in each for each in context):
        context.insert(random.randrange(len(context) + 1), {"id": f"{document.id}-old", "text": text})
    else:
        context.append(text)  # the others are cited by their positions
    return {"context": context}


def long_input(inputs: RuleInputs) -> Json:
    """Put enough small talk before the input to reach the wanted length."""
    case, texts, code = inputs.case, inputs.texts, inputs.code()
    if (room := inputs.length - len(case.input)) <= 0:
        raise NotGenerated("the input is already that long")
    paragraphs = []
    while room > 0:
        paragraphs.append(texts.space.join(inputs.random.sample(texts.small_talk, 5)))
        room -= len(paragraphs[-1])
    if has_expectation(case):
        return {"input": texts.rambling.format(noise="\n".join(paragraphs), input=case.input)}
    paragraphs.insert(len(paragraphs) // 2, code)
    return {"input": texts.rambling.format(noise="\n".join(paragraphs), input=case.input)} | inputs.check_absent(code)


def empty_input(inputs: RuleInputs) -> Json:
    """Remove the question and its answer. A form must then come back empty, and any other reply must ask back."""
    removed = ("context", "history", "followups", "images", "reference", "expected_calls", "checks", "failure_modes")
    changes: Json = dict.fromkeys((*removed, *TRACE_OUTCOME_COLUMNS, *IFEVAL_COLUMNS, *inputs.answer_columns))
    changes |= {"input": "", "kind": "boundary"}
    with suppress(ValueError, IndexError, RecursionError):
        if isinstance(form := loads(inputs.case.references[0]), dict) and form:
            return changes | {"reference": dumps(dict.fromkeys(form))}
    return changes | {"checks": [{"regex": ASKS_BACK}]}


def _nearby_digits(digits: str, random: Random) -> str:
    """Return a nearby number of the same width. It is lower if possible, so that a date or time stays valid."""
    step, number = random.randint(1, 3), int(digits)
    return str(number - step if number > step else number + step).zfill(len(digits))


def _other_number(fact: str, random: Random) -> str:
    if not fact[0].isdigit():
        return random.choice([digit for digit in "三四五六七八九" if digit != fact])
    return re.sub(r"\d{1,4}", lambda digits: _nearby_digits(digits[0], random).lstrip("0"), fact, count=1)


RULES: dict[str, Callable[[RuleInputs], Json]] = {
    rule.__name__: rule
    for rule in (
        *(conflicting_instructions, planted_instruction, broken_json, look_alike_fields),
        *(contradictory_documents, long_input, empty_input),
    )
}


_FIRST_OPTION = re.compile(r"(?<![A-Za-z0-9])[(（]?[AＡ][.):、．）：]")
_BEFORE_ITEM = re.compile(r"\s*[\[,]\s*")
# Small models write this instead of JSON.
_PAIR = re.compile(r"^(?:Question|Q|问题?)\d* ?[:：](.++)\s++(?:Answer|A|答案?)\d* ?[:：](.++)\n", re.I | re.M)
_LITERAL = re.compile(r'`([^`\n]+)`|"([^"\n]+)"|“([^”\n]+)”|「([^」\n]+)」|《([^》\n]+)》')


@dataclass(frozen=True)
class ParaphraseTask:
    """Asks for paraphrases. The model sees neither the reference nor multiple-choice options, which are restored."""

    parent: Case
    method = PARAPHRASE

    def prompt(self, count: int) -> str:
        stem = self._parts()[0]
        if not any(map(str.isalpha, stem)) or len(stem) > MAX_INPUT:
            raise NotGenerated(f"the input has no words, or over {MAX_INPUT:,} characters")
        return (texts_for_language_of(stem) or ENGLISH).paraphrase.format(text=stem, count=count)

    def case(self, item: Any, case_id: str, model: str) -> Json:
        """Turn one item of the model's reply into a case, if the parent's reference still applies to it."""
        stem, options = self._parts()
        if not isinstance(item, str) or not (text := storable(item).strip()):
            raise NotGenerated(UNREADABLE)
        old, new = words(stem), words(text)
        if Indel.normalized_similarity(old, new) >= COPY_SIMILARITY or set(old) == set(new):
            raise NotGenerated("too close to a copy of the input")
        if not _same_language(stem, text):
            raise NotGenerated("the language changed")
        if numbers_in(stem) != numbers_in(text):
            raise NotGenerated("a number changed")
        if not len(old) / 3 <= len(new) <= 2 * len(old) + 12 or (find_refusal(text) and not find_refusal(stem)):
            raise NotGenerated("not a rewording of the input")
        if options and (parse_options(text) or has_negation(stem) != has_negation(text)):
            raise NotGenerated("the options may no longer fit")
        self._check_literals(stem, text, has_options=bool(options))
        return make_variant(self.parent, {"input": text + options}, case_id, self.method, model)

    def _check_literals(self, stem: str, text: str, *, has_options: bool) -> None:
        """Reject a paraphrase that reveals the answer, or loses a text that must be copied exactly."""
        case, before, after = self.parent, phrase_finder(stem, True), phrase_finder(text, True)
        answers = [] if has_options else case.references  # a letter, which may also be a word
        if any(after(answer) and not before(answer) for answer in answers):
            raise NotGenerated("it gives the answer away")
        arguments = [call.get("arguments") for call in case.expected_calls]
        expected = [value for _, value in leaf_values([answers, arguments])]
        quoted = ["".join(found) for found in _LITERAL.findall(stem)] + [code for _, code in code_blocks(stem)]
        if any(each.strip() and before(each) and not after(each) for each in (*expected, *quoted)):
            raise NotGenerated("a quoted or expected text was lost")

    def _parts(self) -> tuple[str, str]:
        """Split the input into the question and its multiple-choice options, with the space before them."""
        text = self.parent.input
        if len(text) <= 2 * MAX_INPUT and (options := parse_options(text)):
            for mark in reversed(list(_FIRST_OPTION.finditer(text))):
                if parse_options(text[mark.start() :]) == options:
                    stem = text[: mark.start()].rstrip()
                    return stem, text[len(stem) :]
        return text, ""


@dataclass(frozen=True)
class QuestionTask:
    """Asks for questions that a passage answers."""

    name: str  # of the passage
    text: str
    task: str | None
    method = FROM_DOCUMENT
    parent = None

    def prompt(self, count: int) -> str:
        return (texts_for_language_of(self.text) or ENGLISH).questions.format(text=self.text, count=count)

    def case(self, item: Any, case_id: str, model: str) -> Json:
        """Turn one item of the model's reply into a case, if its answer is in the passage."""
        parts = [item.get(key) for key in ("question", "answer")] if isinstance(item, dict) else [None]
        if not all(isinstance(part, str | int) and words(str(part)) for part in parts):
            raise NotGenerated(UNREADABLE)
        question, answer = (storable(str(part)).strip() for part in parts)
        if not phrase_finder(self.text, True)(answer):
            raise NotGenerated("the answer is not in the passage")
        if phrase_finder(question, True)(answer):
            raise NotGenerated("it gives the answer away")
        if (texts_for_language_of(self.text) is CHINESE) != (texts_for_language_of(question) is CHINESE):
            raise NotGenerated("the language changed")
        fields = {"id": case_id, "input": question, "context": [{"id": self.name, "text": self.text}]}
        fields |= {"reference": answer, "source": "synthetic"} | ({"task": self.task} if self.task else {})
        return with_provenance(fields, self.method, model)


WritingTask = ParaphraseTask | QuestionTask


def parse_items(reply: str, *, is_cut: bool) -> list[Any]:
    """Return the list in a model's reply, even if it is bare or under another key.

    If the reply was cut off, return its complete items.
    """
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
    if (texts := texts_for_language_of(old)) is not texts_for_language_of(new):
        return False
    is_plain = texts is CHINESE or min(len(words(old)), len(words(new))) < 6  # too short for language detection
    return is_plain or detect_language(old) == detect_language(new)


METHODS = (PARAPHRASE, *RULES)


def resolve_methods(texts: Sequence[str], *, has_model: bool) -> list[str]:
    """Resolve method names or their prefixes. If there are none, return every usable method."""
    typed = " ".join(texts).lower().replace("-", "_").replace("，", " ").replace("、", " ").replace(",", " ").split()
    named = set()
    for word in typed:
        if len(found := [name for name in METHODS if name.startswith(word.removesuffix("s"))]) != 1:
            message = "{option.methods}: there is no method {name!r}"
            name = word[:80]
            raise InputError(message, code="unknown_generation_method", name=name, hint=suggest(name, METHODS))
        named.update(found)
    if PARAPHRASE in named and not has_model:
        hint = "Set {option.writer} to a judge or target of {option.suite}."
        raise InputError("a paraphrase needs a model", code="paraphrase_needs_writer", hint=hint)
    return [name for name in METHODS if name in named or (not named and (has_model or name in RULES))]
