"""Finds the options of a multiple-choice question, and those that an answer picks, by letter or by text."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from string import ascii_uppercase

from gaugeline.lib.text.expressions import TEXT_COMMAND, boxes
from gaugeline.lib.text.extraction import (
    ANNOUNCES,
    LabelSet,
    Mention,
    bold_text,
    find_conclusion,
    is_announced,
    is_confirmed,
    is_denied,
    is_rejected,
    label_key,
    prefer_bold,
    strip_markup,
)
from gaugeline.lib.text.final_number import final_number
from gaugeline.lib.text.normalize import fold_width, to_simplified
from gaugeline.lib.text.patterns import lazy_re
from gaugeline.lib.text.quantities import normalize_numbers

LETTERS = ascii_uppercase[:10]
SHORT = 200  # characters; in a longer answer, an option's text counts only in the last sentence or when announced

_JOINT = r"""(?:[\s,;、&+/|·和与及跟()\[\]【】"'$]|(?<=\n)[-*]|以及|还有|选项|\b(?:and|options?)\b){1,12}"""
_ONLY_LETTERS = lazy_re(
    rf"[\s\"'(\[【$]*+(?:选项?|options? )?((?:[a-j](?:[-.]?{_JOINT}|[-.])?){{1,10}})[\s\"')\]】.。$]*+", re.I
)
_LETTERS = lazy_re(
    r"(?<![A-Za-z0-9_°\\∠△^])(?<![A-Za-z][.'-])[A-J]{1,10}+(?![A-Za-z0-9_#^]|\+(?![A-J]\b)|'[a-z]|\.[A-Z]\.|-\w)"
)
_LOWER = lazy_re(
    rf"(?:{ANNOUNCES}|option|选项?)[ :(]{{0,4}}([a-j](?:(?:[ ,;、]|and){{1,6}}[a-j]){{0,9}})(?=[).。,}}]|$)",
    re.I | re.M,
)
_JOINS = lazy_re(_JOINT, re.I)
_BREAK = lazy_re(r"[,;\n]")
_LIST_ENDS = lazy_re(r"""[)\]】"'$} ]*+(?:[.。,;!<(]|\n|\Z|because|since|as\b|因为|[两三四]?个?选?项(?:[.。,]|$))""")
_SINGULAR = lazy_re(r"\)? (?:is|isn't|does|seems)\b|选?项?[也才]")
_ALONE_ON_LINE = lazy_re(r"[)\]】.。;, ]*+$", re.M)
# The article and the pronoun: "A good guess", "I think".
_IS_A_WORD = lazy_re(r"[AI] (?!(?:is|and|or|nor|because|since|as|seems|was|does|isn't|would be)\b)[a-z]")
# After these words a letter is a name, as in "vitamin C" and 点A.
_NAMES = lazy_re(
    r"(?:\b(?:vitamins?|hepatitis|plan|type|group|class|grade|point|vertex|angle|set|matrix|part|phase|series|model"
    r"|room|team|company|person|figure|table|section|appendix|protein|compound)"
    r"|维生素|维他命|[点角]|集合|方案|公司) ?\Z",
    re.I,
)
_IS_NAMED = lazy_re(r"[型族股点级类座]|语言|公司")
# In a long answer it is a name after every word but these.
_MAY_PRECEDE = lazy_re(
    r"(?:\A|[^\w\s]|\n|\b(?:is|are|be|it's|so|thus|hence|therefore|then|but|and|or|nor|not|only|both|either"
    r"|neither|also|maybe|perhaps|probably|likely|definitely|clearly|obviously|think|guess|say|pick|choose|select"
    r"|with|for|leaves|leaving|options?|choices?|answers?|letter|statement|to|than|out|eliminate"
    r"|while|because|since|as|that)|[是为选择项案和与及跟或者而但故即有以此除非的能许该合于应])[ \t]*\Z",
    re.I,
)
_MARKED = lazy_re(r"(?:\n|(?<!\w)\(|\b(?:options?|choices?|is|be|so)|[项是为]|####)[ :(]*\Z", re.I)
_IN_A_FORMULA = lazy_re(r"\$?(?: ?[=<>≤≥] ?(?![/a-z]{2})|\(-?\d)")
_OPTION = lazy_re(r"(?<![A-Za-z0-9])\(?([A-J])[.):、] ?")
_TAGGED = lazy_re(r"<(answer|final_answer|choice|答案)>([^<]{1,500})</\1>|\[(answer)\]([^\[]{1,500})\[/\3\]", re.I)
_STYLED = lazy_re(rf"{TEXT_COMMAND} ?\{{([^{{}}]{{0,200}}+)\}}")
_ANNOUNCEMENT = lazy_re(r"(?:\banswer(?: is|:)|答案[是为:】])[\s:]*+([^\n]{0,500}(?:\n ?[-*] [^\n]{1,200}){0,9})", re.I)
_NONE_OF_THEM = lazy_re(r"none\b|not (?:among|listed|one of|in the)|无|没有|都不|以上都不", re.I)
_RECONSIDERS = lazy_re(
    r"\b(?:wait|actually|but|however|hmm|sorry|correct\w*|final\w*|so|therefore|thus|hence|instead|if|best|my|i)\b"
    r"|boxed|[但再最正因所综故我如若不【]",
    re.I,
)
_SENTENCE_END = lazy_re(r"[!?。\n]|(?<!\b[A-J])\.\s")
_SUMS_UP = lazy_re(
    r"(?:\b(?:so|therefore|thus|hence)\b|所以|因此|综上|故).*(?:\b(?:is|are|be|options?|choice)|[是为项])[ :($]*\Z"
    r"|^#### \Z|\b(?:leaves|leaving)(?: only)?(?: option)? \(?\Z",
    re.I,
)
_WORDED = lazy_re(r"(?<!\\)\b[A-Za-z]{4}|[^\x00-\u2fff]{4}|\d [a-z]{2,3} \d")


def as_letters(text: str) -> str | None:
    """Return the letters in order, if the whole text is only letters such as `b`, `(B).`, `ACD` or `A; C`."""
    if len(text) < 100 and (found := _ONLY_LETTERS.fullmatch(to_simplified(strip_markup(text)))):
        runs = re.findall("[A-J]+", re.sub(r"\b(?:AND|OPTIONS?)\b", "", found[1].upper()))
        if all(map(_is_ascending, runs)) or _is_shuffled(found[1]):  # "bad" is a word
            return "".join(sorted(set("".join(runs))))
    return None


def parse_options(question: str) -> dict[str, str]:
    """Return the text of each option by its letter, from the question's last list that runs A, B, and so on."""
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


def find_choice(answer: str, options: Mapping[str, str], offered: str, *, several: bool = False) -> list[str]:
    """Return the one group of `offered` letters that the answer picks, or else none or all that it leaves open.

    With `several`, the question has several right options, so those that are confirmed one by one make a group.
    """
    if tagged := _TAGGED.findall(answer):
        answer = tagged[-1][1] or tagged[-1][3]
    letters, by_text = as_letters(answer), _option_with_text(answer, options)
    if letters or by_text:  # "A and B" may itself be the text of option D, but "A" is always a letter
        return [letters] if letters and (len(letters) == 1 or not by_text) else by_text
    text = _prose(answer, options)
    mentions = _mentions(text, offered)
    announced = [each for each in mentions if is_announced(text, each.start)]
    if not announced and (named := _announced_by_text(answer, options)):
        return named
    if (last := _last_announcement(text)) and _NONE_OF_THEM.match(last[1]):
        return [each.name for each in announced[-1:] if each.start > last.start()]
    if contradicting := _contradicting(text, announced):
        return contradicting
    found = prefer_bold(lambda part: _concluded(_prose(part, options), offered), answer)
    confirmed = {each.name for each in mentions if is_confirmed(text, each.end)}
    if not found:
        found = list(filter(None, [as_letters(bold_text(answer))])) or _mentioned_by_text(answer, options)
        confirmed = set(found) if len(text) < SHORT else set()
    if several and found and confirmed == set(found) and not re.search(r"\bor\b|或|还是", text):
        return ["".join(sorted(set("".join(found))))]
    return found


def _prose(answer: str, options: Mapping[str, str]) -> str:
    """Remove what only looks like a pick: an option's text after its letter, and letters within an option's text."""
    text = _STYLED.sub(r"\1", strip_markup(answer))
    for letter, option in sorted(options.items(), key=lambda item: -len(item[1])):
        option = _STYLED.sub(r"\1", strip_markup(option)).rstrip(".。")
        if option and option in text and not (len(option) == 1 and option in LETTERS):
            with_letter = rf"\(?(?<![A-Za-z]){letter}(?:\)\.?|[.:、]) ?{re.escape(option)}(?![\w/])"
            text = re.sub(with_letter, f"({letter})", text)
            if not as_letters(option):
                text = text.replace(option, option.lower())
    return to_simplified(text)


def _concluded(text: str, offered: str) -> list[str]:
    mentions = _mentions(text, offered)
    found = find_conclusion(text, mentions)
    if len(found) > 1 and not any(is_announced(text, each.start) for each in mentions):
        start = _last_sentence(text)
        closing = [each for each in mentions if each.start >= start and not is_denied(text, each.start)]
        sums_up = [each for each in closing[-3:] if _SUMS_UP.search(text[start : each.start][-SHORT:])]
        if sums_up and all(each.name == sums_up[0].name for each in closing if each.start > sums_up[0].start):
            return found if is_rejected(text, sums_up[0].end) else [sums_up[0].name]
    if len(found) == 1 and len(text) > SHORT:  # in a long working, a letter in passing is a variable
        return found if any(_is_marked(text, each) for each in mentions if each.name == found[0]) else []
    return found


def _is_marked(text: str, mention: Mention) -> bool:
    before = text[max(0, mention.start - 15) : mention.start]
    marked = _MARKED.search(before) or mention.start < 3
    return bool(marked or is_announced(text, mention.start) or is_confirmed(text, mention.end))


def _contradicting(text: str, announced: list[Mention]) -> list[str]:
    """Return the last two announced picks, if the last is new and nothing marks it as a correction."""
    if len(announced) < 2 or announced[-1].name in (announced[0].name, announced[-2].name):
        return []
    first, second = announced[-2:]
    return [] if _RECONSIDERS.search(text, first.end, second.start) else [first.name, second.name]


def _mentions(text: str, offered: str) -> list[Mention]:
    mentions = [group for chain in _chains(text, offered) for group in _groups(text, chain)]
    for found in _LOWER.finditer(text):
        if found[1].islower() and (letters := as_letters(found[1])):
            mentions.append(Mention(*found.span(1), letters))
    return sorted(mentions)


def _chains(text: str, offered: str) -> Iterator[list[re.Match[str]]]:
    """Yield each series of letters that only separators part, such as `A, B and D`."""
    chain: list[re.Match[str]] = []
    for found in _LETTERS.finditer(text):
        start, end = found.span()
        if _IS_A_WORD.match(text, start) or _IN_A_FORMULA.match(text, end):
            continue
        is_offered = _is_ascending(found[0]) and set(found[0]) <= set(offered)
        if not (is_offered or (_is_shuffled(found[0]) and is_announced(text, start) and _LIST_ENDS.match(text, end))):
            continue
        joint = chain and _JOINS.fullmatch(text, chain[-1].end(), start)
        if joint and ("\n" not in joint[0] or (found[0] > chain[-1][0] and _ALONE_ON_LINE.match(text, end))):
            chain.append(found)
            continue
        if chain:
            yield chain
        chain = [] if _is_a_name(text, start, end) else [found]
    if chain:
        yield chain


def _is_a_name(text: str, start: int, end: int) -> bool:
    before = text[max(0, start - 15) : start]
    if is_announced(text, start) or is_confirmed(text, end):
        return False
    if _NAMES.search(before) or _IS_NAMED.match(text, end):
        return True
    return len(text) > SHORT and not _MAY_PRECEDE.search(before)


def _groups(text: str, chain: list[re.Match[str]]) -> Iterator[Mention]:
    """Yield a chain of letters as one mention, or as two if a comma starts another clause, as in 选A,B和C不对."""
    cut = next((at for at in range(1, len(chain)) if _BREAK.search(text, chain[at - 1].end(), chain[at].start())), 0)
    end = chain[-1].end()
    if cut and not _SINGULAR.match(text, end):
        goes_on = not (_LIST_ENDS.match(text, end) or is_confirmed(text, end))
        cut = cut if goes_on and is_announced(text, chain[0].start()) else 0
    for part in filter(None, (chain[:cut], chain[cut:])):
        yield Mention(part[0].start(), part[-1].end(), "".join(sorted({*"".join(found[0] for found in part)})))


def _option_with_text(text: str, options: Mapping[str, str]) -> list[str]:
    """Return the letter of the one option that has exactly this text, as a list of one or none."""
    if len(text) > 2 * max(map(len, options.values()), default=0) + 100 or not (key := _key(text)):
        return []
    letters = [letter for letter, option in options.items() if key in (_key(option), _key(f"{letter}. {option}"))]
    return letters if len(letters) == 1 else []


def _key(text: str) -> str:
    if "\\" in text or "$" in text:
        text = normalize_numbers(text).replace("·", "")
    return re.sub(r"[\s$]", "", label_key(text))


def _announced_by_text(answer: str, options: Mapping[str, str]) -> list[str]:
    if found := list(boxes(answer)):
        return _option_with_text(f"${found[-1].content}$", options)
    last = _last_announcement(to_simplified(strip_markup(answer)))
    return _option_with_text(strip_markup(answer)[slice(*last.span(1))], options) if last else []


def _mentioned_by_text(answer: str, options: Mapping[str, str]) -> list[str]:
    text = strip_markup(answer)
    last = _last_announcement(to_simplified(text))
    if len(text) > SHORT or (last and "\n" in last[1]):
        text = text[slice(*last.span(1))] if last else text[_last_sentence(text) :]
    # A number must be matched whole: the option 3 is not in √3.
    if options and all(re.search(r"\d", option) and not _WORDED.search(option) for option in options.values()):
        final = final_number(text)
        if not final or final.others:
            return []
        digits = final.quantity.decimal if final.quantity else ""
        return _option_with_text(final.written, options) or (_option_with_text(digits, options) if digits else [])
    with suppress(ValueError):  # two options read alike, so only a letter can tell them apart
        letters = {option: letter for letter, option in options.items()}
        if len(letters) == len(options):
            return [letters[option] for option in LabelSet(dict.fromkeys(letters, ())).found_in(text)]
    return []


def _last_announcement(text: str) -> re.Match[str] | None:
    return next(reversed(list(_ANNOUNCEMENT.finditer(text))), None)


def _last_sentence(text: str) -> int:
    """Return where the last sentence begins, ignoring a closing tag or punctuation."""
    end = len(re.sub(r"(?:<[a-z/]{1,9}>|[\s.。!]){1,20}\Z", "", text[-200:])) + max(0, len(text) - 200)
    return max((found.end() for found in _SENTENCE_END.finditer(text, 0, end)), default=0)


def _is_ascending(letters: str) -> bool:
    return list(letters) == sorted(set(letters))


def _is_shuffled(letters: str) -> bool:
    """Return whether the letters are capitals that each occur once, such as `DBA`."""
    return letters.isupper() and len(set(letters)) == len(letters)
