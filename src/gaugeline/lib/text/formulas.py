"""Finds the final formula of a mathematical answer, written in LaTeX, plain notation or Chinese."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from gaugeline.lib.text.expressions import MATH, SPACING, TEXT_COMMAND, boxes, math_content, strip_workings
from gaugeline.lib.text.extraction import CORRECTS, is_denied
from gaugeline.lib.text.normalize import CJK, fold_width, to_simplified
from gaugeline.lib.text.patterns import Rewrites, lazy_re, rewrite
from gaugeline.lib.text.quantities import LAST_FEW, find_quantities
from gaugeline.lib.text.values import CHINESE, UNIT, Unit, compounds_in_digits, in_digits, parse_unit

MAX_STATEMENT = 2_000  # characters of the sentence or box that states the answer
CLOSING_SENTENCES = 3  # where an answer that marks nothing may state its result

_FUNCTIONS = "arcsin|arccos|arctan|sinh|cosh|tanh|sin|cos|tan|cot|sec|csc|log|ln|lg|exp|sqrt|pi"
_SIGNS = {"π": r"\pi ", "×": r"\times ", "·": r"\cdot ", "⋅": r"\cdot ", "÷": "/", "±": r"\pm ", "∞": r"\infty "}
_SIGNS |= dict.fromkeys("≤⩽≦", r"\le ") | dict.fromkeys("≥⩾≧", r"\ge ") | {"≠": r"\ne ", "≈": r"\approx "}
_SIGNS |= {"∪": r"\cup ", "∈": r"\in ", "∅": r"\emptyset ", "°": r"^\circ ", "–": "-", "、": ",", "∠": r"\angle "}
_SIGNS |= {"½": r"\frac{1}{2}", "¼": r"\frac{1}{4}", "¾": r"\frac{3}{4}", "⅓": r"\frac{1}{3}", "⅔": r"\frac{2}{3}"}
_SIGNS |= {chr(ord("①") + index): f"{index + 1}," for index in range(9)}
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻ⁿ", "0123456789-n")
_PARENTHESES = r"\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+\)"
_SCALE = "(?:千(?![克米瓦卡])|[百万亿](?!分)|hundred|thousand|[mb]illion)"
_OPERAND = r"\d*(?:\\sqrt\{\w+\}|\\pi |[a-z])|\d+(?:\.\d+)?"

_NOTATION: Rewrites = {
    r"\{,\}|,\\! *|(?<=\d)\\[ ,](?=\d{3}(?!\d))": "",
    rf"(?<!\\)(?:{SPACING})|~|\\?\$|[¥€`]": " ",
    r"\\[dtc]frac": r"\\frac",
    r"\\(le|ge)(?:qslant|q)(?![a-z])": r"\\\1 ",
    r"\\varnothing|空集": r"\\emptyset ",
    r"<=": r"\\le ",
    r">=": r"\\ge ",
    r"\+/-": r"\\pm ",
    r"(?<=[\w)])\*\*(?=[\w(-])": "^",
    r"[⁰¹²³⁴⁵⁶⁷⁸⁹⁻ⁿ]+": lambda it: f"^{{{it[0].translate(_SUPERSCRIPTS)}}}",
    r"[₀-₉]": lambda it: f"_{ord(it[0]) - ord('₀')}",
    r"(?<=\d) ?(?:°|\^ ?\{?\\circ ?\}?) ?([CF])\b": lambda it: " celsius" if it[1] == "C" else " fahrenheit",
    "℃": " celsius",
    f"[{''.join(_SIGNS)}]": lambda it: _SIGNS[it[0]],
    r"\^ ?\{ ?\\circ ?\}|(?<=\d) ?(?:\\degree|度|degrees?\b)": r"^\\circ ",
    r"(?<=\d) ?percent\b|(?<!\\)%": r"\\%",
    rf"(?:(?<=分之)|(?<=根号)|(?<=根号下)|(?<=负)){CHINESE}|{CHINESE}(?=分之|倍?根号|又|个半|\\pi)": in_digits,
    rf"(?<![\d.])\d{{1,20}}(?:\.\d{{1,20}})?(?: {{0,3}}{_SCALE}(?:(?<=[千万亿])\d{{1,4}})?){{1,4}}": in_digits,
    rf"(?:倍?根号下?|√|square root of|(?<![a-z\\])sqrt) ?(?:({_PARENTHESES})|\{{(\w+)\}}|(\d+(?:\.\d+)?|[a-z]))":
        r"\\sqrt{\1\2\3}",
    r"百分之(\d+(?:\.\d+)?)": r"\1\\%",
    rf"(\d+)分之({_OPERAND})": r"\\frac{\2}{\1}",
    r"(?<![\d./^])(\d+)(?:又| )(\d+)/(\d+)": r"\1\\frac{\2}{\3}",
    r"(?<=\d)又(?=\\frac)": "",
    r"(?<=\d)个半": ".5 ",
    r"(?<![\d.])[1-9]\d{0,2}(?: \d{3})++(?!\d)": lambda it: it[0].replace(" ", ""),
    # Two numbers side by side, or at the ends of a range, are a list and no product or difference.
    rf"(?<![\w^.])(?<!frac )(?<!sqrt )(?<!binom )(\d++)(?: ++(?=\d)|-(?=\d++[{CJK}]))|(?<=\d)[到至](?=\d)": r"\1, ",
    r"\b((?:is|be|takes?) (?:about )?\d++) to (?=\d)": r"\1, ",
    r"正负": r"\\pm ",
    r"正?无穷大?|(?<!\\)\binf(?:inity)?\b": r"\\infty ",
    r"(?:负|零下|\b(?:minus|negative) )(?=[\d\\])": "-",
    r"的平方(?!根)|(?<=\d) squared\b": "^2",
    r"的(\d+)次方": r"^{\1}",
    rf"(?<![A-Za-z\\{{])({_FUNCTIONS})(?![A-Za-z])(?<!\d sec)": r"\\\1 ",
    rf"\^ ?({_PARENTHESES}|-?\d+(?:\.\d+)?)": lambda it: f"^{{{it[1]}}}",
}  # fmt: skip

_OPENS, _CLOSES = "\x02", "\x03"  # stand around words that were in `\text{…}`
_TEXT = lazy_re(rf"{TEXT_COMMAND} ?\{{([^{{}}]*+)\}}")
_ORDINAL = lazy_re(rf"(?<=\d)\^ ?\{{(?:{TEXT_COMMAND} ?\{{(?:st|nd|rd|th)\}}|st|nd|rd|th)\}}")
_TOKEN = lazy_re(
    rf"(?P<words>{_OPENS}[^{_CLOSES}]*+{_CLOSES}(?:\^\{{\d\}})?|[{CJK}。]++"
    rf"|(?<=[\d}} ])(?:(?<=\d )|(?=[a-z]{{2}}))(?i:{UNIT})(?:\^\{{\d\}})?"
    r"(?:/[a-z]{1,3}(?:\^\{\d\})?)?(?= *+(?:[.,。]|$|[A-Za-z]{2})))"
    r"|\\(?:begin|end)\{\w+\*?\}|\\[A-Za-z]++|\\.|_\{[^{}]*+\}|(?P<letters>[A-Za-z]++(?:'[a-z]++)?)|.",
    re.S,
)
_SHORT_WORD = lazy_re("is|be|or|of|to|so|we|in|it|as|at|by|on|an|if|no|my|up|am|pm|st|nd|rd|th|and", re.I)
_ANNOUNCED = lazy_re(
    r"""(?<!to )\b(?:answer|final result)"?(?: ?[:=\n]| (?:is|are|(?:\w+ )?be)\b:?)|<(?:final_)?answer>"""
    r"""|(?:答案|最终结果)"?(?:应该?|就)?[是为:】\n]:?|答:|^A(?:ns)?: (?=.*\Z)|^#### (?=.{1,40}$)(?![A-Za-z]{3})"""
    rf"|(?:{CORRECTS})(?=[-$\d\\]\S{{0,40}}+\Z)",
    re.I | re.M,
)
_STATEMENT_ENDS = lazy_re(r"</?[a-z_]{3,}>|I hope|\n\s*\n|\"\s*[,}]")
_SENTENCE_END = lazy_re(r"[。\n?]|(?<!\b[a-z]\.[a-z])\.(?=\s|\Z)|(?<=[a-z]{2})!")
_LINKS = lazy_re(r"(?:\b(?:is|are|be|equals?|to|get|have|gives|approximately|about)|[为是得有于即]|^)[\s:]*+\Z")
_CONDITION = lazy_re(r"\b(?:when|where|which|if|since|because|for)\b|其中|此时|因为|当且仅当", re.I)
_CONCLUDES = lazy_re(r"\b(?:so|therefore|thus|hence)\b|所以|因此|故|综上", re.I)
_IS_SUBJECT = lazy_re(r"^[^,;]*[的为是]|^ *(?:is|are)\b")
_REMARK = lazy_re(rf"(?<=[\w$}}]) ?\([{CJK}]{{2}}[^()]*\)[\s.。]*\Z")
_JOINT = lazy_re(rf"[\s,{_OPENS}]*+(?:or(?: maybe| perhaps)?|或者?|还是|and|和|与|及|且)?[\s{_CLOSES}]*+")
_BETWEEN_BOXES = lazy_re(rf"(?:[\s$,;、{{}}]|\\[\[\]()]|{SPACING}|\\text|\b(?:and|or)\b|[或和与]|\w+ ?=)*+")
# Words that change the meaning of the formula that they follow or precede.
_CHANGES_AFTER = lazy_re(
    r"\W*(?:or (?:more|less|fewer|above|below)|以[上下内]|的(?:倒数|相反数|绝对值|[平立]方根|一半|倍数))"
)
_CHANGES_BEFORE = lazy_re(r"(?:\b(?:more|less|fewer|greater) than|[大小]于|超过|不到) *\Z")
_CLAUSE = lazy_re(r"\b(?:is|are|not|no|for|where|if|when|[ap]\.?m)\b|[不是为]", re.I)
_EXCLAIMED = lazy_re(r"((?:\b[a-z]{2,20}:? |[是为])\d{1,20})[!！](?=\s*+\Z|\s++[A-Z])")
_PART_LABEL = lazy_re(r"(?:^|(?<=[;, ]))\([1-9]\)\.? *+(?=[^\s(,;])")


class Formula(NamedTuple):
    """What an answer states: the box or sentence as `written`, and its formula, which is empty if it is only words."""

    written: str
    latex: str
    unit: Unit | None = None

    @property
    def is_list(self) -> bool:
        """Whether it has several values. An interval or a point is one value."""
        return "," in re.sub(r"[(\[][^()\[\]]*[)\]]", "", self.latex)


class _Part(NamedTuple):
    before: str  # the words since the part before it
    latex: str
    after: str = ""


def final_formula(answer: str, question: str = "", *, several: bool = False) -> Formula | None:
    """Return what is boxed or announced last, else the last formula that the closing sentences state.

    With `several`, a sentence such as "the maximum is 3 and the minimum is 1" gives the list of its values.
    """
    text = _plain(answer)
    if marked := _marked(text, several):
        return marked
    sentences = _sentences(text[-10 * MAX_STATEMENT :])
    for index, sentence in enumerate(reversed(sentences[-CLOSING_SENTENCES:])):
        sure = index > 0 and len(sentences) > CLOSING_SENTENCES and not _CONCLUDES.search(sentence)
        if (formula := _stated(sentence, question, several=several, sure=sure)).latex:
            return formula if index == 0 else formula._replace(written=f"{sentence}\n{sentences[-1]}")
    return Formula(sentences[-1][-MAX_STATEMENT:], "") if sentences else None


def reference_formula(reference: str) -> Formula:
    """Return the whole reference, or the marked answer of a worked solution."""
    text = _plain(reference)
    return _marked(text, several=True) or _whole(_REMARK.sub("", text))


def without_exclamations(answer: str) -> str:
    """Read the mark of "the answer is 7!" as a full stop. Inside LaTeX or a calculation it is always a factorial."""
    return _EXCLAIMED.sub(r"\1.", answer)


def word_key(text: str) -> str:
    """Return a form in which `\\text{(C)}` and `C`, or "Even." and "even", are the same."""
    text = re.sub(rf"{TEXT_COMMAND}|{SPACING}|[\s${{}}]", "", to_simplified(fold_width(text))).strip(".。\"'")
    return re.sub(r"^\((\w+)\)$", r"\1", text).casefold()


def _plain(text: str) -> str:
    text = re.sub(r"(?<![\w)])\*\*|\*\*(?![\w(-])|(?<=[^\x00-\u2fff])\*\*|\*\*(?=[^\x00-\u2fff])", "", text)
    return strip_workings(compounds_in_digits(to_simplified(fold_width(text)))).strip()


def _marked(text: str, several: bool) -> Formula | None:
    found = [box for box in boxes(text) if box.content]
    for announcement in reversed(list(_ANNOUNCED.finditer(text))[-LAST_FEW:]):
        if found and found[-1].end > announcement.start():
            break
        rest = text[announcement.end() : announcement.end() + MAX_STATEMENT].lstrip(' \n"')
        statement = _STATEMENT_ENDS.split(rest)[0]
        sentences = _sentences(statement)
        if not sentences:
            continue
        first = _stated(sentences[0], "", several=several, announced=True)
        is_working = len(sentences) > 1 and (not first.latex or _is_prose(sentences[0])) and "=" in sentences[-1]
        if (first.latex or (not found and len(first.written) < 40)) and not is_working:
            return first
    if not found:
        return None
    contents = [found[-1].content]
    for earlier, later in reversed(list(pairwise(found[-LAST_FEW:]))):
        between = text[earlier.end : later.start]
        if not (_BETWEEN_BOXES.fullmatch(between) and re.search(r"[,;、或和与]|and|or", between)):
            break
        contents.insert(0, earlier.content)
    return _whole(", ".join(dict.fromkeys(contents)))


def _sentences(text: str) -> list[str]:
    """Split at full stops and line ends outside formulas. A line that ends in a colon goes on in the next."""
    text = MATH.sub(lambda it: f"${' '.join(math_content(it).rstrip('.').split())}$", text)
    text = re.sub(r"(:|\bis|\bare|[为是])\s*\n\s*", r"\1 ", text)
    return [sentence.strip() for sentence in _SENTENCE_END.split(text) if sentence.strip()]


def _is_prose(sentence: str) -> bool:
    parts = _parts(sentence)
    return not parts or bool(parts[0].before.strip())


def _whole(text: str) -> Formula:
    """Read a box or a reference. If words change what its formula means, it counts as words."""
    parts = _parts(text, is_formula=True) if len(text) <= MAX_STATEMENT else []
    linked = all(_LINKS.search(part.before) for part in parts) and (len(parts) < 2 or parts[0].before.strip())
    if not parts or not linked or _is_changed(parts[-1]) or _CLAUSE.search(parts[-1].after):
        return Formula(text, "")
    return Formula(text, ", ".join(part.latex for part in parts), _unit(parts[-1].after))


def _stated(sentence: str, question: str, *, several: bool, announced: bool = False, sure: bool = False) -> Formula:
    """Read a sentence. With `sure`, a formula counts only if it follows "is" or the like, or is an equation."""
    parts = _parts(sentence[-MAX_STATEMENT:])
    parts = [part for part in parts if not is_denied(f"{part.before.rstrip()} ", len(part.before.rstrip()) + 1)]
    parts = [part for part in parts[:-1] if not re.match("[^,]*时,", part.after)] + parts[-1:]  # a condition
    linked = [part for part in parts if (part.before.strip() and _LINKS.search(part.before)) or "=" in part.latex]
    if announced and parts and not parts[0].before.strip() and not _IS_SUBJECT.search(parts[0].after):
        linked = parts[:1]
    for index, part in enumerate(linked[:-1]):
        if _CONDITION.search(part.after) and not _LINKS.search(linked[-1].before):
            linked = linked[: index + 1]
            break
    if not (linked or sure):  # what the question gave, or a variable in passing, is no answer
        own = [part for part in parts if not (part.before.strip() and re.fullmatch("[A-Za-z]", part.latex))]
        linked = [part for part in own if word_key(part.latex) not in word_key(question)][-1:] or own[-1:]
    chosen = linked if several else linked[-1:]
    if not chosen or _is_changed(chosen[-1]):
        return Formula(sentence, "")
    latex = ", ".join(part.latex.lstrip("= ") for part in chosen)
    return Formula(sentence, latex, _unit(chosen[-1].after))


def _is_changed(part: _Part) -> bool:
    return bool(_CHANGES_BEFORE.search(part.before) or _CHANGES_AFTER.match(part.after))


def _unit(words: str) -> Unit | None:
    name = re.match(UNIT, re.sub(rf"[{_OPENS}{_CLOSES}{{}}]", "", words).strip(), re.I)
    return parse_unit(name[0]) if name else None


def _parts(text: str, *, is_formula: bool = False) -> list[_Part]:
    """Split a sentence into formulas, each with the words around it. "1 or 2" and "1 和 2" are one formula."""
    parts: list[_Part] = []
    before = ""
    for is_words, piece in _pieces(text, is_formula):
        latex = _trimmed(piece)
        if is_words or not re.search(r"[\w\\]", latex):
            before += piece
            continue
        if parts and (joint := re.sub(rf"^\W*(?:{UNIT})", "", before).strip()) and _JOINT.fullmatch(joint):
            parts[-1] = parts[-1]._replace(latex=f"{parts[-1].latex}{_joint(before, parts[-1].latex)}{latex}")
        else:
            if parts:
                parts[-1] = parts[-1]._replace(after=before)
            parts.append(_Part(before, latex))
        before = ""
    return [*parts[:-1], parts[-1]._replace(after=before)] if parts else []


def _joint(words: str, earlier: str) -> str:
    """Return the LaTeX between two formulas: a conjunction for inequalities joined by "and", or else a comma."""
    return r" \land " if re.search("and|且", words) and re.search(r"[<>]|\\[lgn]e", earlier) else ", "


def _trimmed(piece: str) -> str:
    piece = _PART_LABEL.sub("", piece) if len(_PART_LABEL.findall(piece)) > 1 else piece
    piece = re.sub(r"^[\s,;:.)*#]*(?<!\.(?=\d))|[\s,;:.*/(\"]+$", "", piece)
    return re.sub(r"^\((\d)\)((?: ?\(\d\))+)$", lambda it: ",".join(re.findall(r"\d", it[0])), piece)


def _pieces(text: str, is_formula: bool) -> Iterator[tuple[bool, str]]:
    """Yield runs of words and runs of notation. Outside a formula, short groups of letters are words too."""
    spans, position = [], 0
    for found in MATH.finditer(text):
        spans += [(text[position : found.start()], is_formula), (math_content(found), True)]
        position = found.end()
    spans.append((text[position:], is_formula))
    run = ""
    for span, inside in spans:
        span = as_latex(span, count_words=not re.search(r"\d", text))
        for token in _TOKEN.finditer(span):
            if token["words"] or (token["letters"] and _is_a_word(token, inside)):
                yield False, run
                yield True, token[0]
                run = ""
            else:
                run += token[0]
    yield False, run


def _is_a_word(token: re.Match[str], inside: bool) -> bool:
    start, end = token.span()
    letters, before, after = token[0], token.string[max(0, start - 2) : start], token.string[end : end + 9]
    if _SHORT_WORD.fullmatch(letters):
        return not inside or letters in ("or", "and", "is") or bool(re.match(" [a-z]{3}", after))
    if len(letters) == 1:  # the article and the pronoun
        return not inside and letters in "aAI" and bool(re.match(r" (?!is\b|or\b|and\b)[a-z]{2}", after))
    if letters.isupper() or set(letters) <= set("abcxyz") or re.match(r"[\^_]", after):
        return False
    return len(letters) > 3 or not ((inside and not after.startswith(" ")) or re.search(r"(?:[\d{]|[+=] ?)\Z", before))


def as_latex(text: str, *, count_words: bool = False) -> str:
    """Rewrite plain and Chinese notation as LaTeX. Other words stay."""
    text = rewrite(_TEXT.sub(_from_text, _ORDINAL.sub(" ", text)), _NOTATION)
    if count_words:  # "five" and 十二 are numbers only where there are no digits
        for each in reversed(find_quantities(text, in_words=True)):
            if not each.in_digits:
                start, end = each.found.start(), each.found.end("number")
                text = f"{text[:start]} {each.own_value} {text[end:]}"
    return text


def _from_text(found: re.Match[str]) -> str:
    """Unwrap a LaTeX text command. A constant or a number becomes notation; words and units are marked as words."""
    content = found[1].strip(" ~")
    follows_a_number = re.search(r"[\d}](?: |\\[,; ])*\Z", found.string[: found.start()][-9:])
    is_unit = follows_a_number and content.isalpha() and content not in ("e", "i")
    if re.search(r"\d", content) or re.fullmatch(f"{_FUNCTIONS}|hundred|thousand|[mb]illion|[万亿]|degrees?", content):
        return f" {content} "
    return f"{_OPENS} {content} {_CLOSES}" if is_unit or len(content) > 1 else content
