"""Finds citation markers, such as `[1]` or `(Source: doc-3)`, in an answer."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass

from gaugeline.lib.text.normalize import fold_width
from gaugeline.lib.text.patterns import lazy_re

_LABELS = (
    "sources?|documents?|docs?|references?|refs?|citations?|cite|passages?|context|id"
    "|资料来源|参考文档|参考资料|来源|出处|引用|参考|文档|资料|文献|段落|片段"
)
_MARKER = lazy_re(
    r"[\[［]([^\[\]［］\n]{1,300}+)[\]］]|[【〔]([^【】〔〕\n]{1,300}+)[】〕]"
    rf"|[(（](?:see |[参详]?见)?((?:{_LABELS})(?: ?[:：][^()（）\[【\n]{{1,200}}+| ?\d{{1,3}}))[)）]",
    re.I,
)
_LABEL = lazy_re(rf"(?:{_LABELS})(?: ?id)?(?: ?(?P<colon>:) ?|\.? ?#?(?=\d)| (?=\S*[\d_-]))", re.I)
_SEPARATOR = lazy_re(r"[,;、]| and | & |(?<=\d)[和与及]")
_LOCATOR = lazy_re(r"(?:pp?\.|pages?|section|§) ?\d[\d.–-]*|第\w{1,6}[页条章节段]")
_RANGE = lazy_re(r"(\d{1,3}) ?[-–~] ?(\d{1,3})")
_NUMBER = lazy_re(r"\d{1,3}")
_LOOKS_LIKE_ID = lazy_re(r"(?=[\d_.:/#-]*+[^\W\d_])(?=.*(?:[a-z_#-]\d|\w[_-]\w|\.[a-z]{2,4}$))[\w.:/#-]+")
_LINK_TARGET = lazy_re(r"\([^\s()]{0,2000}+(?:[()]| \")|: ?<?https?://")
_NAME_BEFORE = lazy_re(r"[A-Za-z_][A-Za-z0-9_.]*\Z")
_VARIABLE = lazy_re(r"[a-z]|arr|array|list|lst|nums|args|argv|matrix|vec|buf|dp|df|.*(?:_|[a-z][A-Z]|\w\w\.\w).*")
_NUMBERS = lazy_re(r"\d++(?:[,，] ?\d++)++")
_LEADS_TO_DATA = lazy_re(
    r"(?:\b(?:is|are|be|becomes?|equals?|returns|gives|get|yields|prints|the (?:list|array|vector|range|interval|pair))"
    r"|\b(?:output|result|answer|input)[:：]|=|->|→"
    r"|(?<![认行作因])为|是|等于|得到|返回|输出|数组|列表|区间|向量)[:：]?[ *]*+\Z",
    re.I,
)
_LEADS_TO_SOURCES = lazy_re(rf"(?:{_LABELS}|依据)[^.。\n]{{0,15}}\Z", re.I)
_CLAUSE_ENDS = lazy_re(r"(?:\[[^\[\]\n]{1,40}\])*+(?:[.,;:!?)](?!\w)|[ \t\r]*+(?:\n|\Z)|[^\x00-\x7f])")


@dataclass(frozen=True, slots=True)
class Citation:
    """The position of a marker, and the documents that it names."""

    start: int
    end: int
    names: list[str]  # as `document_key` gives them


def document_key(name: str) -> str:
    """Return the form in which the ids of documents are compared."""
    return fold_width(name).strip().casefold()


def find_citations(prose: str, known: Container[str]) -> Iterator[Citation]:
    """Yield the markers in a text. Words in brackets count if they are `known` keys or look like ids."""
    subscript_end = -1
    for marker in _MARKER.finditer(prose):
        start, end = marker.span()
        names = _names(document_key(marker[1] or marker[2] or marker[3]), known)
        if marker[1] and (start == subscript_end or _is_subscript(prose, marker, known) or _is_data(prose, marker)):
            subscript_end = end
        elif names and not (marker[1] and _LINK_TARGET.match(prose, end)):
            yield Citation(start, end, names)
        elif marker[1]:
            subscript_end = end  # what follows at once is the label of a link, as in [text][1]


def _is_subscript(prose: str, marker: re.Match[str], known: Container[str]) -> bool:
    """Return whether the brackets index a variable, as in `items[1] is` and `arr[1].` but not `days[1].`."""
    start, inside = marker.start(), marker[1]
    name = _NAME_BEFORE.search(prose, max(0, start - 30), start)
    if not name or name[0].endswith(".") or inside.startswith("^"):
        return False
    if not inside[0].isdigit():
        key = document_key(inside)
        return not (key in known or _LABEL.match(key) or (key[:1].isalpha() and "-" in key[2:]))
    return inside == "0" or bool(_VARIABLE.fullmatch(name[0])) or not _CLAUSE_ENDS.match(prose, marker.end())


def _is_data(prose: str, marker: re.Match[str]) -> bool:
    """Return whether the brackets hold a list that the sentence is about, as in "the result is [7, 8]"."""
    before = prose[max(0, marker.start() - 40) : marker.start()]
    return bool(
        _NUMBERS.fullmatch(marker[1]) and _LEADS_TO_DATA.search(before) and not _LEADS_TO_SOURCES.search(before)
    )


def _names(inside: str, known: Container[str]) -> list[str]:
    """Return the documents that a marker names, or none if the brackets hold a heading or a placeholder."""
    if inside in known:
        return [inside]
    names: list[str] = []
    labelled = False
    for part in _SEPARATOR.split(inside.partition("†")[0]):
        name = part.strip(" ^#*\"'《》")
        if name not in known and (label := _LABEL.match(name)):
            labelled = labelled or bool(label["colon"])
            name = name[label.end() :].strip("\"'《》")
        if name in known:
            names.append(name)
        elif (span := _RANGE.fullmatch(name)) and 0 < int(span[2]) - int(span[1]) < 50:
            names += map(str, range(int(span[1]), int(span[2]) + 1))
        elif not name or _LOCATOR.fullmatch(name):
            continue
        elif labelled or _NUMBER.fullmatch(name) or _LOOKS_LIKE_ID.fullmatch(name):
            names.append(name)
        else:
            return []
    is_interval = len(names) > 1 and "0" in names and "0" not in known
    return [] if is_interval else names
