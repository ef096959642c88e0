"""Tells which of the things that an answer mentions it settles on."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from gaugeline.lib.text.normalize import normalize
from gaugeline.lib.text.patterns import lazy_re
from gaugeline.lib.text.traditional import simplified

REACH = 60  # characters that are read on each side of a mention
DENIAL_REACH = 25

ANNOUNCES = (
    r"\b(?<!incorrect )(?<!wrong )(?<!</)"
    r"(?:answer|result|label|category|class|classification|intent|sentiment|verdict|conclusion|choice"
    r"|(?:correct|best|right) (?:option|one))(?: (?:here|therefore|then|of (?:the|this) \w+))?"
    r"\"?(?: ?[:=>\n]| (?:is|are|(?:\w+ )?be)\b)"
    r"|\bi(?:'d|'ll| would| will)? (?:pick|choose|select|go with|say)\b|\bclassif\w+ (?:\w+ ){0,2}as\b|\\boxed\{"
    r"|\bi (?:think|believe) it(?:'s| is)|我(?:认为|觉得)(?:应该)?是"
    r"|(?:答案|结果|结论|标签|类别|分类|意图|情感|倾向|正确的?选项|正确的)\"?(?:应该?|就)?[是为:】\n]|答:|归类?为|判定为"
)
# "Actually, it is" takes back what was announced, if all that follows is another answer.
CORRECTS = (
    r"(?:(?<=[,.;!\n] )|(?<=\n)|(?<=but ))(?:actually|wait|sorry|correction|i mean)[,:]?(?: no,)?"
    r" (?:it(?:'s| is| should be) |(?=\S*+\Z))|(?:不对|更正|抱歉|等等)[,:](?:其实|应该?)?[是为]"
)
_OPENERS = r"""[\s:"'(\[{【「《<$#>-]*+"""
_CLOSERS = r"""["')\]}】」》>$]*+"""
_OPTION = rf"{_OPENERS}(?:(?:option|选项|\\text\{{){_OPENERS})?\Z"
_ANNOUNCED = lazy_re(rf"(?:{ANNOUNCES}|[故应我以此]选择?|(?<!\w)选择?){_OPTION}", re.I)
_CORRECTED = lazy_re(rf"(?:{CORRECTS}){_OPTION}", re.I)
_TEXT_ENDS = lazy_re(r"[^\w?]*+\Z")
_DENIED_BEFORE = lazy_re(
    r"(?:(?:\bnot|n't|\bneither|\bnor|\brather than|\binstead of|\brules? out|\beliminate)"
    r"(?: (?:an?|the|be|about|really|very|pick|choose))*"
    rf"|[不没](?:[是太够很算选有]|属于|怎么|(?:应该?|可?能)?(?:是|选择?)?)|(?<!是)非|排除){_OPTION}"
    r"|\bno(?:thing)? \Z",
    re.I,
)
_DENIED_AFTER = lazy_re(
    rf"{_CLOSERS} ?(?:(?:is|are|seems?) (?:\w+ly |also |both )?(?:wrong|incorrect|false|not\b)|(?:is|are|does)n't"
    r"|(?:选?项)?[也都均是显然明的说法]{0,4}(?:不对|不正确|错|不符|不是|不成立|不合适|有误))",
    re.I,
)
_UPHELD = lazy_re(
    rf"{_CLOSERS} ?(?:(?:is|are) (?:the )?(?:correct|right|best|answer|most (?:appropriate|accurate|likely|suitable))"
    r"|(?:选?项)?[才是都均最]{0,2}(?:对的|正确|符合题意))",
    re.I,
)
_OR = lazy_re(rf"{_CLOSERS},? ?(?:(?:or )?(?:maybe|perhaps)|or|/|或者?是?|还是|也可能是){_OPTION}", re.I)
_LINE_OPENS = lazy_re(r"""(?:\A|\n)[ "'(\[【「#>-]{0,9}\Z""")
_LINE_ENDS = lazy_re(rf"{_CLOSERS}[.。! ]{{0,9}}(?:\n|\Z)")
_CLAUSE_ENDS = lazy_re(rf"\) |{_CLOSERS}(?:[.。,;:!(、]| [-–—(])")
_BOLD = lazy_re(r"\*\*([^*\n]{1,200}+)\*\*")
_MARKS = lazy_re(r"`{3,}+\w*+|`|\*\*|__")


class Mention(NamedTuple):
    start: int
    end: int
    name: str


def plain(answer: str) -> str:
    """Normalised, without Markdown's bold and code marks. Lines stay."""
    return normalize(_MARKS.sub("", answer))


def in_bold(answer: str) -> str:
    """The parts in bold, one a line. One that ends in a colon is a heading."""
    return "\n".join(part for part in _BOLD.findall(answer) if not part.endswith((":", "：")))


def narrowed_by_bold(find: Callable[[str], list[str]], answer: str) -> list[str]:
    """What `find` finds in the answer. Of several, the one that alone is in bold."""
    found = find(answer)
    stressed = find(in_bold(answer)) if len(found) > 1 else []
    return stressed if len(stressed) == 1 and stressed[0] in found else found


def is_denied(text: str, start: int) -> bool:
    """Whether "not" or the like comes just before this place."""
    return bool(_DENIED_BEFORE.search(text, max(0, start - DENIAL_REACH), start))


def is_rejected(text: str, end: int) -> bool:
    """Whether "is wrong" or the like comes just after this place."""
    return bool(_DENIED_AFTER.match(text, end, end + REACH))


def is_upheld(text: str, end: int) -> bool:
    """Whether "is correct" or the like comes just after this place."""
    return bool(_UPHELD.match(text, end, end + REACH))


def is_announced(text: str, start: int) -> bool:
    """Whether "the answer is" or the like comes just before this place."""
    return bool(_ANNOUNCED.search(text, max(0, start - REACH), start))


def concluded(text: str, mentions: Iterable[Mention]) -> list[str]:
    """The one that is announced last, or upheld, or stands alone; else all that are not denied."""
    text = simplified(text)
    kept = [each for each in mentions if not is_denied(text, each.start)]
    for last in kept[-1:]:
        if _TEXT_ENDS.match(text, last.end) and _CORRECTED.search(text, max(0, last.start - REACH), last.start):
            return [last.name]
    for index in reversed(range(len(kept))):
        if is_announced(text, (last := kept[index]).start):
            hedged = index + 1 < len(kept) and _OR.match(text, last.end, kept[index + 1].start)
            return _names(kept[index : index + 1 + bool(hedged)])
    kept = [each for each in kept if not is_rejected(text, each.end)]
    if len(names := _names(kept)) < 2:
        return names
    if upheld := [each for each in kept if is_upheld(text, each.end)]:
        return _names(upheld)
    opening = [each for each in kept if _LINE_OPENS.search(text, max(0, each.start - REACH), each.start)]
    if alone := [each for each in opening if _LINE_ENDS.match(text, each.end)]:
        return _names(alone)
    # "Yes, there is no fee" settles on its first word; "yes, no" and a list of options do not.
    first = kept[0]
    heads = [each for each in opening if _CLAUSE_ENDS.match(text, each.end)]
    goes_on = kept[1].start - first.end > 4 and not _OR.match(text, first.end, kept[1].start)
    return [first.name] if heads == [first] and first.start < 3 and goes_on else names


def _names(mentions: list[Mention]) -> list[str]:
    return list(dict.fromkeys(each.name for each in mentions))
