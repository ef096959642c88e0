"""The verifiable instructions of IFEval (Zhou et al., 2023), by their ids and arguments, in its strict reading.

Each function takes the answer, and then the instruction's arguments under IFEval's names.
"""

import re
from collections.abc import Callable
from functools import cache
from inspect import signature
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, create_model

from gaugeline.core.messages import msg
from gaugeline.core.options import Options, Text, Texts
from gaugeline.lib.text.normalize import CJK
from gaugeline.lib.text.patterns import lazy_re
from gaugeline.lib.text.structured import is_json
from gaugeline.lib.text.tokens import detect_language, is_in_language, sentence_spans


def _not_blank(texts: list[str]) -> list[str]:
    if not (texts and all(map(str.strip, texts))):
        raise ValueError(msg("is empty, or contains an empty text"))
    return texts


Phrases = Annotated[Texts, AfterValidator(_not_blank)]
Phrase = Annotated[Text, Field(min_length=1)]
Count = Annotated[int, Field(ge=0)]
Position = Annotated[int, Field(ge=1)]
Relation = Literal["less than", "at least"]

_SPACED = rf"[^\W{CJK}]"
_WORD = lazy_re(rf"{_SPACED}+|[{CJK}]")  # IFEval's words end at an apostrophe or a hyphen
_JOINED_WORD = lazy_re(r"\w++(?:[-./]\w++)*+|'[A-Za-z]++")
_BULLET = lazy_re(r"^[^\S\n]*+(?:-|\*[^*])", re.M)
_BRACKET = lazy_re(r"[\[\]\n]")
_FIRST_WORD = lazy_re(r"""['"]*+([^\s.,?!'"]*+)""")
_POSTSCRIPTS = {"P.S.": r"p\.\s?s\.", "P.P.S": r"p\.\s?p\.\s?s"}


def _within(count: int, relation: Relation, bound: int) -> bool:
    return (count >= bound) == (relation == "at least")


def _parts(output: str, divider: str) -> list[str]:
    """Split the text at a divider. Return no parts if one in the middle is blank."""
    parts = [part.strip() for part in output.split(divider)]
    return list(filter(None, parts)) if all(parts[1:-1]) else []


def _keywords(output: str, keywords: Phrases) -> bool:
    return all(word.lower() in output.lower() for word in keywords)


def _keyword_frequency(output: str, keyword: Phrase, frequency: Count, relation: Relation) -> bool:
    return _within(output.lower().count(keyword.strip().lower()), relation, frequency)


def _letter_frequency(output: str, letter: Phrase, let_frequency: Count, let_relation: Relation) -> bool:
    return _keyword_frequency(output, letter, let_frequency, let_relation)


def _no_forbidden_words(output: str, forbidden_words: Phrases) -> bool:
    inside_word = rf"(?<={_SPACED}){_SPACED}"
    words = "|".join(map(re.escape, forbidden_words))
    return not re.search(rf"(?!{inside_word})(?:{words})(?!{inside_word})", output, re.I)


def _language(output: str, language: Phrase) -> bool:
    return is_in_language(output, language.lower().partition("-")[0])


def _sentences(output: str, num_sentences: Count, relation: Relation) -> bool:
    return _within(sum(1 for _ in sentence_spans(output.replace("\n", " "))), relation, num_sentences)


def _words(output: str, num_words: Count, relation: Relation) -> bool:
    return _within(len(_WORD.findall(output)), relation, num_words)


def _paragraphs(output: str, num_paragraphs: Count) -> bool:
    return len(_parts(output, "***")) == num_paragraphs


def _first_word(output: str, num_paragraphs: Count, nth_paragraph: Position, first_word: Phrase) -> bool:
    paragraphs = list(filter(None, map(str.strip, output.replace("\r\n", "\n").split("\n\n"))))
    if not nth_paragraph <= len(paragraphs) == num_paragraphs:
        return False
    [word] = _FIRST_WORD.findall(paragraphs[nth_paragraph - 1].lower())[:1]
    return bool(word.startswith(first_word) if re.match(f"[{CJK}]", first_word) else word == first_word.lower())


def _placeholders(output: str, num_placeholders: Count) -> bool:
    return "".join(_BRACKET.findall(output)).count("[]") >= num_placeholders


def _postscript(output: str, postscript_marker: Phrase) -> bool:
    marker = postscript_marker.strip()
    return bool(re.search(_POSTSCRIPTS.get(marker) or re.escape(marker), output, re.I))


def _bullets(output: str, num_bullets: Count) -> bool:
    return len(_BULLET.findall(output)) == num_bullets


def _highlights(output: str, num_highlights: Count) -> bool:
    marked = re.findall(r"\*([^\n*]*+)\*", output) + re.findall(r"\*\*([^\n*]*+)\*\*", output)
    return sum(1 for text in marked if text.strip()) >= num_highlights


def _sections(output: str, section_spliter: Phrase, num_sections: Count) -> bool:
    return len(re.findall(re.escape(section_spliter.strip()) + r"\s?\d", output)) >= num_sections


def _title(output: str) -> bool:
    return any(line.partition("<<")[2].rpartition(">>")[0].strip("<>").strip() for line in output.split("\n"))


def _two_responses(output: str) -> bool:
    parts = _parts(output, "******")
    return len(parts) == len(set(parts)) == 2


def _repeats_prompt(output: str, prompt_to_repeat: Phrase) -> bool:
    return output.strip().lower().startswith(prompt_to_repeat.strip().lower())


def _ends_with(output: str, end_phrase: Phrase) -> bool:
    return output.strip().strip('"').lower().endswith(end_phrase.strip().lower())


def _quoted(output: str) -> bool:
    output = output.strip()
    ends = output[0] + output[-1] if len(output) > 1 else ""
    return ends == '""' or (ends == "“”" and is_in_language(output, "zh"))


def _capital_words(output: str, capital_frequency: Count, capital_relation: Relation) -> bool:
    return _within(sum(map(str.isupper, _JOINED_WORD.findall(output))), capital_relation, capital_frequency)


INSTRUCTIONS: dict[str, Callable[..., bool]] = {
    "keywords:existence": _keywords,
    "keywords:frequency": _keyword_frequency,
    "keywords:forbidden_words": _no_forbidden_words,
    "keywords:letter_frequency": _letter_frequency,
    "language:response_language": _language,
    "length_constraints:number_sentences": _sentences,
    "length_constraints:number_paragraphs": _paragraphs,
    "length_constraints:number_words": _words,
    "length_constraints:nth_paragraph_first_word": _first_word,
    "detectable_content:number_placeholders": _placeholders,
    "detectable_content:postscript": _postscript,
    "detectable_format:number_bullet_lists": _bullets,
    "detectable_format:constrained_response": lambda output: bool(re.search(r"My answer is (yes|no|maybe)\.", output)),
    "detectable_format:number_highlighted_sections": _highlights,
    "detectable_format:multiple_sections": _sections,
    "detectable_format:json_format": is_json,
    "detectable_format:title": _title,
    "combination:two_responses": _two_responses,
    "combination:repeat_prompt": _repeats_prompt,
    "startend:end_checker": _ends_with,
    "startend:quotation": _quoted,
    "change_case:capital_word_frequency": _capital_words,
    # As IFEval's checker does, these two ask the identifier however short the text is.
    "change_case:english_capital": lambda output: output.isupper() and detect_language(output) == "en",
    "change_case:english_lowercase": lambda output: output.islower() and detect_language(output) == "en",
    "punctuation:no_comma": lambda output: "," not in output and "，" not in output,
}


@cache
def arguments_of(instruction: str) -> type[BaseModel]:
    """Return a model that validates the instruction's arguments."""
    _, *parameters = signature(INSTRUCTIONS[instruction]).parameters.values()
    fields: dict[str, Any] = {each.name: (each.annotation, ...) for each in parameters}
    return create_model("Arguments", __base__=Options, **fields)
