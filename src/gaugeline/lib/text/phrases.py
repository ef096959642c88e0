"""Searches text for a phrase in its usual spellings, and decides whether the text affirms or negates it."""

import re
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from fractions import Fraction

from gaugeline.lib.text.normalize import CJK, fold_width, normalize, strip_full_stop, to_simplified
from gaugeline.lib.text.patterns import lazy_re
from gaugeline.lib.text.values import CHINESE, ENGLISH, find_date, numeral_value

_EMPHASIS = lazy_re(r"`|\*\*(?:(?<!\d\*\*)|(?!\d))")
_NUMERALS = "〇零一二两三四五六七八九十百千万亿"
# Of a script that puts spaces between words. One class that leaves out all the others is slow to compile.
_LETTER = r"(?:(?=[\x00-\u0dff])[^\W\d_])"
_IS_LETTER = lazy_re(_LETTER)

_WORD_BEFORE = lazy_re(rf"(?<={_LETTER})|(?<=(?:{_LETTER}|\d)_)")
_WORD_AFTER = lazy_re(rf"{_LETTER}|_(?:{_LETTER}|\d)|'t\b")
_ENDING = lazy_re(rf"(?:s|es|ed|ing|(?<=e)d)(?!{_LETTER}|_\w)")
_SHORTEST_INFLECTED = 3
_FEW_PHRASES = 200  # up to here it is quicker to search for each
# A hyphen is a minus sign unless it joins a range or a code: 10-18, 3天-5天, A-18.
_NUMBER_BEFORE = lazy_re(r"(?<=\d)|(?<=\d\.)|(?<=\s\.)|(?<=-)(?<![0-9A-Za-z%-]-)(?<!\d\w-)|(?<=\d,)(?=\d{3}(?!\d))")
_NUMBER_AFTER = lazy_re(r"\d|\.0*[1-9]|,\d{3}(?!\d)")


def normalize_for_search(text: str, *, fold_case: bool) -> str:
    """Normalise the text, remove Markdown's bold and code marks, and collapse white space."""
    return normalize(" ".join(_EMPHASIS.sub("", text).split()), fold_case=fold_case)


def phrase_finder(text: str, ignore_case: bool, whole_words: bool = True) -> Callable[[str], bool]:
    """Return a function that says whether the text contains a phrase, however either was typed."""
    searched = normalize_for_search(text, fold_case=ignore_case)

    def found(wanted: str) -> bool:
        phrase = strip_full_stop(normalize_for_search(wanted, fold_case=ignore_case))
        if not phrase or _has_markdown(wanted):
            return normalize(wanted, fold_case=ignore_case) in normalize(text, fold_case=ignore_case)
        return contains_phrase(searched, phrase) if whole_words else phrase in searched

    return found


def _has_markdown(phrase: str) -> bool:
    """Return whether the phrase has bold or code marks of its own, which must then be found too."""
    return "`" in phrase or "**" in phrase


class PhraseList:
    """Searches for many phrases at once, ignoring case. With very many, it tries only those whose start occurs."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self._by_start: dict[str, list[str]] = {}
        for phrase in dict.fromkeys(filter(None, (normalize_for_search(each, fold_case=True) for each in phrases))):
            self._by_start.setdefault(phrase[:3], []).append(phrase)

    def __bool__(self) -> bool:
        return bool(self._by_start)

    def found_in(self, text: str) -> list[str]:
        searched = normalize_for_search(text, fold_case=True) if self else ""
        starts: Iterable[str] = self._by_start
        if len(self._by_start) > _FEW_PHRASES:
            in_text = {searched[at : at + size] for size in (1, 2, 3) for at in range(len(searched))}
            starts = self._by_start.keys() & in_text
        phrases = (phrase for start in starts for phrase in self._by_start[start])
        return sorted(phrase for phrase in phrases if contains_phrase(searched, phrase))


def contains_phrase(text: str, phrase: str) -> bool:
    """Search for whole words: `18` is not in `118` or `18.5`, nor `no` in `know`, but `refund` is in `refunded`."""
    return any(_occurrences(text, phrase))


def _occurrences(text: str, phrase: str, whole_words: bool = True) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each occurrence of the phrase, including an English ending such as -ed."""
    start = text.find(phrase)
    while start >= 0:
        end = start + len(phrase)
        if not whole_words or not (_runs_on_before(text, start) or _runs_on_after(text, end, phrase)):
            ending = _ENDING.match(text, end)
            yield start, ending.end() if ending else end
        start = text.find(phrase, start + 1)


def _runs_on_before(text: str, start: int) -> bool:
    first = text[start]
    if first.isdecimal():
        return bool(_NUMBER_BEFORE.match(text, start))
    if first in _NUMERALS:
        return start > 0 and text[start - 1] in _NUMERALS
    return bool(_IS_LETTER.match(first) and _WORD_BEFORE.match(text, start))


def _runs_on_after(text: str, end: int, phrase: str) -> bool:
    last = phrase[-1]
    if last.isdecimal():
        return bool(_NUMBER_AFTER.match(text, end))
    if last in _NUMERALS:
        return end < len(text) and text[end] in _NUMERALS
    if not (_IS_LETTER.match(last) and _WORD_AFTER.match(text, end)):
        return False
    return len(phrase) < _SHORTEST_INFLECTED or not _ENDING.match(text, end)


_HYPHEN = lazy_re(r"-(?<=[a-z\d]-)(?=[a-z])(?!free\b)", re.I)
_GROUPING = lazy_re(r",(?<=\d,)(?=\d{3}(?!\d))")
_RANGE = lazy_re(r"(?<=\d) ?(?:[-–~至到]|to) ?(?=\d)")
# Only a number before its unit is read, since a lone "one" or 一 mostly counts nothing. Nor do 十分 and 一点.
_IN_WORDS = rf"(?!十分(?![钟鐘])|一[点點])(?<![\d.])(?:{CHINESE})(?=[{CJK}])|(?:{ENGLISH})(?= [a-z])"
_NUMBER_IN_WORDS = lazy_re(_IN_WORDS, re.I)
_HAS_UNIT = lazy_re(rf"\d ?[a-z{CJK}]", re.I)
_LAST_WORD = lazy_re(r"(?<![^\W\d])[a-z]{3,}\Z", re.I)
_NO_PLURAL = lazy_re(r"(?:ss|us|is|ics|\b(?:new|good|mean|arm|custom|glasse|saving|work|yes|alway|ha|wa|it)s)\Z")


def _unify_spelling(text: str, phrase: str) -> tuple[str, str]:
    """Return the text and the phrase with hyphens, ranges and thousands spelled alike.

    If the phrase has a quantity, numbers in words also become digits.
    """
    text, phrase = (_RANGE.sub("-", _GROUPING.sub("", _HYPHEN.sub(" ", each))) for each in (text, phrase))
    in_digits = _with_digits(phrase)
    return (_with_digits(text), in_digits) if _HAS_UNIT.search(in_digits) else (text, phrase)


def _with_digits(text: str) -> str:
    def digits(number: re.Match[str]) -> str:
        value = numeral_value(number[0])
        return str(value.numerator if value.denominator == 1 else float(value))

    return _NUMBER_IN_WORDS.sub(digits, text.replace("兩", "两").replace("萬", "万"))


def _inflections(phrase: str, reference: str) -> list[str]:
    """Return the phrase and its forms that need more than an added ending. `reference` is the phrase as written.

    A tense is never taken off, as "shipped" is not "will ship". A name keeps its form, as Williams is not William.
    """
    last = _LAST_WORD.search(phrase)
    if not last:
        return [phrase]
    head, word = phrase[: last.start()], last[0]
    if word not in reference and not re.search(r"\d ?\Z", head):
        return [phrase]
    forms = [word]
    if word.endswith("s") and not _NO_PLURAL.search(word):
        forms.append(re.sub(r"(?<=ss|ch|sh)es\Z|(?<=x)es\Z|s\Z", "", word))
        forms += [f"{word[:-3]}y"] * word.endswith("ies")
    elif re.search(r"[^aeiou]y\Z", word):
        forms += [f"{word[:-1]}ies", f"{word[:-1]}ied"]
    elif word.endswith("e"):
        forms.append(f"{word[:-1]}ing")
    elif re.search(r"[^aeiou][aeiou][bdglmnprt]\Z", word):
        forms += [f"{word}{word[-1]}ed", f"{word}{word[-1]}ing"]
    return [head + form for form in forms]


WINDOW = 60  # characters that are read on each side of the phrase


class Stance(Enum):
    """How a text treats a phrase that it mentions."""

    AFFIRMED = auto()
    NEGATED = auto()
    LACKING = auto()  # negated as missing or unavailable, which may be the very cause that a question asks for
    GUESSED = auto()  # one of several guesses, as in "it could be Paris or Rome"
    ASKED = auto()  # or supposed, as in "whether it is refundable" and "if you do not have a receipt"


# Only a closed set of words may stand between a negation and the phrase. So "not be refunded" and 不能退款 negate,
# while "not only", "no later than", 不仅, 非常, 无论 and 未来 do not, without any of them being listed.
_MARKS = r"""[*_"'「『《【]{0,3}"""
_EN_LINK = (
    "be|been|being|an?|the|any|yet|in|on|at|considered|eligible for|entitled to|able to|allowed to|possible to"
    "|(?:current|actual|real|usual|general|typical|normal|official|technical|present|direct|ful)ly"
    "|(?:offer|provide|support|accept|allow|include|issue|give|get|have|need|require|cover)(?:s|e?d)?|for|you"
    "|(?:ship|deliver|apply) to|(?:think|believe)(?: that)? (?:it|this|that|they)(?:'s| is| are)"
)
_EN_NOT = (
    r"(?:(?:\b(?<!why )(?<!if )(?<! or )not|n't|\bcannot|\bnever|\bno longer|\bneither|\bnor|\bunable to"
    r"|\bby no means|\brather than|\binstead of)"
    rf"[*_]? (?:(?:{_EN_LINK}) ){{0,4}}|\bno |\bnon[ -]?|\bun-?)"
)
# Each of these characters also ends ordinary words, such as 南非, 特别 and 淹没.
_ZH_NOT = (
    r"(?<![要何])不|(?<![淹沉埋出吞覆湮隐辱])没|(?<![乙丁己辛癸])未|(?<![虚有])无|勿|禁止"
    r"|(?<![南北东西中亚是除无莫若岂韩])非|(?<=[而但并也却])非|(?<![^\W请万可你您先就也但])别"
)
_ZH_LINK = (
    r"(?:支持|提供|享[受有])(?:[\d七]{1,2}天)?|对此|"
    "可以|可能|能够|允许|接受|包[含括]|属于|位于|需要|存在|具[备有]|予以|办法|进行|办理|申请|应该|任何"
    "|[为给帮替][你您]|收取?|完全|[是给能可会予再在有法需须用要必得应该太算含被曾经]"
)
_NEGATION = lazy_re(rf"(?:{_EN_NOT}|(?:{_ZH_NOT})(?:{_ZH_LINK}){{0,3}}){_MARKS}\Z")
# Most phrases have none of these nearby, which spares them the slower patterns.
_HAS_NEGATION = lazy_re(r"no[tnr ]|n't|never|neither|unable|rather|instead|un-?\Z|[不没未无勿禁非别]")
_HAS_QUESTION = lazy_re("whether|[否无不没]")
# A "no" that lacks its comma, or that stands for "number".
_ONLY_LOOKS_NEGATED = lazy_re(r"no no[t ]|不不|no \d++(?![ -](?:day|week|month|year|hour|minute))")
_NEGATED_AFTER = lazy_re(
    r"""不了(?!解)|-free\b|["']? ?[:?|] ?["']?(?:no|false|否|不是?|不可以|不行)["']?(?: ?[.,;!。}|]|\Z)"""
)
_UNAVAILABLE = lazy_re(
    r"(?: (?:is|are)(?: currently)?(?: not|n't| no longer)(?: currently| yet)?"
    r" (?:available|supported|offered|accepted|allowed|included|covered|possible)"
    r"|(?:暂时?|目前|是|还){0,2}不(?:支持|可用|提供|可以|行)[的哦]?)(?:[.,;!。]|\Z)"
)
_LACKS = lazy_re(r"(?:没有?|未|(?:\bnot|n't) have (?:(?:an?|the|any) )?)\Z")
_SUPPOSES = lazy_re(r"(?:\bif\b|如果|假如|要是|若|(?<![例比])如)[^,.;:!?。]{0,20}\Z")
_DOUBTS = lazy_re(
    r"(?:(?:not|n't) (?:sure|know|confirm|say|tell) (?:if|whether)(?: [\w']+){1,3} "
    r"|(?:不|无法)(?:确[定认]|清楚|知道)\w{0,6}[是能]否)\Z"
)
# 非退款不可 insists on a refund, and 没有发票不能退 says that an invoice is needed.
_INSISTED = lazy_re(
    r"非\0(?:不[可行]|莫属)|(?:没有?|无)\0(?:的话)?,?[就则是将]?(?:不能|不可|不予|无法|没法)|no \0, no "
)

_A_NOT_A = r"(?P<verb>\w)\w?[不没](?P=verb)"
_ASKS_BEFORE = lazy_re(rf"(?:[是能可]否|有无|{_A_NOT_A}\w?|\bwhether\b[^,.;:!?]*)(?:{_ZH_LINK}){{0,3}}\Z")
_ASKS_AFTER = lazy_re(r"[吗么]|与否")
_GUESSES = lazy_re(
    r"(?:\b(?:it|that|this|answer) (?:(?:could|might) be|is either)|\bmaybe|\bperhaps|(?:可能|也许|或许)是)"
    r"[^.;!?。()]*\Z"
)
_OR_BEFORE = (" or ", "或", "或者", "或是", "或者是")
_OR_AFTER = lazy_re(r"(?:[,、][^.;!?。]*?)?(?: or |或)")

_CLAUSE_END = lazy_re(r"[,.;!?。\n]")
_ASKS_WHICH = lazy_re(r"\b(?:what|which|who|where|when|why|name|list)\b|哪|[什甚]么|啥|谁|为何|何[种时]")
_ASKS_WHY = lazy_re(
    r"\b(?:why|reason|cause|problem|wrong|happened)\b|为[什甚]么|为何|为啥|原因|怎么(?:回事|了)|什么(?:情况|问题)"
)
_IS_NEGATIVE = lazy_re(
    r"\b(?:not|no|cannot|never|except|lack\w*|missing|without|exclud\w+|ban\w*|prohibit\w*|forbid\w*|un\w+(?:ed|ble))\b"
    r"|\b(?:out of|sold out)\b|n't|不(?![同过少仅但管论久错断])|[没禁缺]|无(?!论)|未(?!来)"
)


def _stance_at(text: str, start: int, end: int) -> Stance:
    """Return how the text treats the phrase at this position. The text must be normalised and on one line."""
    before = to_simplified(text[max(start - WINDOW, 0) : start]).lower()
    phrase, after = to_simplified(text[start:end]).lower(), to_simplified(text[end : end + WINDOW]).lower()
    if _NEGATED_AFTER.match(after) or (_HAS_NEGATION.search(before) and _DOUBTS.search(before)):
        return Stance.NEGATED
    if _is_asked(before, phrase, after):
        return Stance.ASKED
    is_negated = _is_negated(before, phrase) and not _INSISTED.search(f"{before[-3:]}\0{after}")
    if is_negated and not _LACKS.search(before):
        return Stance.NEGATED
    if is_negated or _UNAVAILABLE.match(after):
        return Stance.ASKED if _SUPPOSES.search(before) else Stance.LACKING
    is_alternative = (before.endswith(_OR_BEFORE) or _OR_AFTER.match(after)) and _GUESSES.search(before)
    return Stance.GUESSED if is_alternative and not phrase.endswith("ed") else Stance.AFFIRMED


def _overall_stance(stances: Iterable[Stance]) -> Stance | None:
    """Combine stances: one affirmation is enough, and a question counts only if there is nothing else."""
    seen = set()
    for each in stances:
        if each is Stance.AFFIRMED:
            return each
        seen.add(each)
    return next((each for each in Stance if each in seen), None)


def _asks_for_a_negative(question: str) -> bool:
    """Return whether the question is like "Which cards do you not accept?", whose answer repeats the negation."""
    clauses = _CLAUSE_END.split(re.sub(_A_NOT_A, "", to_simplified(question).lower()))
    return any(_ASKS_WHICH.search(clause) and _IS_NEGATIVE.search(clause) for clause in clauses)


def _asks_for_a_cause(question: str) -> bool:
    return bool(_ASKS_WHY.search(to_simplified(question).lower()))


def _is_negated(before: str, phrase: str) -> bool:
    """Return whether the phrase is negated. Two negations cancel out, as in 不得不 and "not non-refundable"."""
    negated = False
    while _HAS_NEGATION.search(before) and (found := _NEGATION.search(before)):
        if _ONLY_LOOKS_NEGATED.match(found[0] + phrase):
            break
        negated, before, phrase = not negated, before[: found.start()], found[0]
    return negated


def _is_asked(before: str, phrase: str, after: str) -> bool:
    if _ASKS_AFTER.match(after) or (_HAS_QUESTION.search(before) and _ASKS_BEFORE.search(before)):
        return True
    first = phrase[0]  # 支不支持 and 支持不支持 repeat the verb around the negation
    repeated = before.endswith((f"{first}不", f"{first}没", f"{phrase[:2]}不"))
    return repeated or after.startswith(f"不{phrase[:2]}")


class StanceReader:
    """Decides whether one answer affirms a reference, in any ordinary spelling."""

    def __init__(self, answer: str, question: str, *, ignore_case: bool, whole_words: bool) -> None:
        self._answer, self._question = answer, question
        self._ignore_case, self._whole_words = ignore_case, whole_words
        self._searched = normalize_for_search(answer, fold_case=ignore_case)

    def stance_on(self, reference: str) -> Stance | None:
        """Return how the answer treats the reference, or None if it does not mention it."""
        phrase = strip_full_stop(normalize_for_search(reference, fold_case=self._ignore_case))
        if not phrase or _has_markdown(reference):
            return Stance.AFFIRMED if phrase_finder(self._answer, self._ignore_case)(reference) else None
        found = _overall_stance(self._stances(self._searched, phrase, reference))
        if found in (Stance.NEGATED, Stance.LACKING):
            return Stance.AFFIRMED if self._negation_is_no_denial(found, phrase, reference) else Stance.NEGATED
        return found

    def _stances(self, searched: str, phrase: str, reference: str) -> Iterator[Stance]:
        """Yield the stance of each mention. The exact spelling comes first, since it usually decides."""
        for span in _occurrences(searched, phrase, self._whole_words):
            yield _stance_at(searched, *span)
        yield from (_stance_at(searched, *span) for span in find_date(searched, phrase))
        text, wanted = _unify_spelling(searched, phrase)
        for form in _inflections(wanted, reference):
            if (text, form) != (searched, phrase):
                yield from (_stance_at(text, *span) for span in _occurrences(text, form))

    def _negation_is_no_denial(self, found: Stance, phrase: str, reference: str) -> bool:
        """Return whether the negation is harmless.

        It may repeat the question's negation, be the cause that was asked for, or be a "No" on the line above.
        """
        question = normalize(self._question, fold_case=self._ignore_case)
        is_expected = _asks_for_a_negative(question) or (found is Stance.LACKING and _asks_for_a_cause(question))
        if is_expected and phrase not in question:
            return True
        if "\n" not in self._answer:
            return False
        by_line = normalize_for_search(self._answer.replace("\n", " ¶ "), fold_case=self._ignore_case)
        return Stance.AFFIRMED in self._stances(by_line, phrase, reference)


_NUMBER = lazy_re(rf"((?<![\w)])-)?(\d{{1,40}}(?:,\d{{3}})*(?:\.\d{{1,40}})?)|{CHINESE}|{ENGLISH}")
_ANY_NEGATION = lazy_re(r"\b(?:not|never|except|incorrect|false|wrong|least|cannot)\b|n't|[不没无非错误]|除了", re.I)


def numbers_in(text: str) -> set[Fraction]:
    """Return the numbers in a text. The words "one" and 一 are left out, since they rarely count anything."""
    values = set()
    for found in _NUMBER.finditer(fold_width(text).lower()):
        if found[2]:
            values.add(Fraction((found[1] or "") + found[2].replace(",", "")))
        elif (value := numeral_value(found[0])) != 1:
            values.add(value)
    return values


def has_negation(text: str) -> bool:
    """Return whether the text has any word of negation."""
    return bool(_ANY_NEGATION.search(text))
