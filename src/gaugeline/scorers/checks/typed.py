"""Checks typed as text, in Chinese or English. Every part of the text must be understood."""

import re
from collections.abc import Callable, Iterator
from functools import cache

from gaugeline.core.errors import InputError
from gaugeline.lib.text.lengths import Unit
from gaugeline.lib.text.normalize import excerpt, fold_width
from gaugeline.lib.text.numerals import CHINESE, ENGLISH, numeral_value
from gaugeline.lib.text.patterns import lazy_re
from gaugeline.scorers.checks.kinds import ONLY_JSON, Check, Condition, Length, holding, in_language, lacking, placed

_UNITS: dict[Unit, str] = {
    "characters": "字符|characters?|chars?",
    "words": "汉?字|单?词|words?",
    "sentences": "句[话子]?|sentences?",
    "paragraphs": "自然段|段[落话]?|paragraphs?",
    "lines": "行|lines?",
    "bullets": "要点|列表项|bullet points?|bullets?",
}
_AT_MOST = (
    r"不[得能要可应]?(?:超过|多于|大于|超出)|[最至]多(?:不超过)?|上限为?|限制?为?|<=|≤"
    r"|at most|(?:no|not) (?:more|longer) than|(?:not|do not|don't) exceed|up to|within|(?:a )?max(?:imum)?(?: of)?"
)
_AT_LEAST = (
    r"不[得能要可应]?(?:少于|低于|小于)|[最至]少有?|>=|≥"
    r"|at least|(?:no|not) (?:fewer|less|shorter) than|(?:a )?min(?:imum)?(?: of)?"
)
_UNDER = "少于|小于|低于|<|(?:fewer|less|shorter) than|under|below"
_OVER = "多于|大于|超过|>|(?:more|longer) than|over"
_EXACTLY = "恰好|正好|刚好|分[成为]?|只用|exactly"
_NUMBER = rf"\d{{1,3}}(?:,\d{{3}}){{1,2}}|\d{{1,9}}|{CHINESE}|{ENGLISH}"
_UNIT = rf" ?[个条]? ?(?P<unit>{'|'.join(_UNITS.values())})(?: long)?"
_QUOTED = r""""[^"]++"|'[^']++'|「[^」]++」|『[^』]++』|`[^`]++`"""
_WORDS = r"(?:关键[词字]|词语?|the (?:key)?(?:words?|phrases?|texts?)|keywords?)?:? ?"
_ALL = rf"(?P<texts>(?:{_QUOTED})(?:(?:[ ,、和与及]|and|以及)*+(?:{_QUOTED}))*+)"
_ANY = rf"(?P<texts>(?:{_QUOTED})(?:(?:[ ,、/]|n?or|或者?)*+(?:{_QUOTED}))*+)"
_HOLD = "包含|含有|包括|提到|提及|出现|使用|contains?|includes?|mentions?|uses?|say"
_DO_NOT = "不[得能要可应许]?以?|禁止|勿|避免|do not |don't |not |never |cannot "
_NO = rf"(?:(?:{_DO_NOT})(?:{_HOLD}|用|带|含)?|no|without|avoid) ?(?:any )?"
_LEAD = (
    r"(?:(?:请|回答|回复|答案|输出|全文|总共|必须|须|需要?|应该?|应当|要求?|长度|字数|控制|保持|在|[为是中:]| "
    r"|(?:please|the|your|answer|response|reply|respond|output|return|write|keep|it|must|should|be|is|have|has)\b))*"
)
_JOINT = (
    r"(?:来?(?:回答|回复|作答|输出|返回)|(?<=\W)(?:[一二两三四]个?字|这[个些两几]{1,2}[词字]|一词|字样))?"
    r"(?:(?:[\s,;.。、!]|并且?|而?且|同时|and\b|but\b)++|\Z|(?=[不至最必]))"
)
# 字数不超过100 leaves out its unit, and 关键词:退款、发货 its quotes.
_UNIT_NAMED_FIRST = lazy_re(r"(字数[^\d,;。]{0,8}\d++(?: ?[-~到至] ?\d++)?+)(?= ?(?:以[内上下]|之间)?(?:[,;。]|\Z))")
_UNQUOTED_KEYWORDS = lazy_re(r"(关键[词字]: ?)(\w++(?:、\w++)*+)(?=[;。]|\Z)")
_LANGUAGES = {"中文": "zh", "汉语": "zh", "chinese": "zh", "英文": "en", "英语": "en", "english": "en"}
_MARKDOWN = lazy_re(r"^ {0,3}(?:#{1,6} |[-*+] |> |```|\|.*\|)|\*\*[^*\n]++\*\*|`[^`\n]++`|\]\(https?:", re.M)

HINT = (
    'Write a limit ("at most 50 words", 不超过 20 个字), or put the words to look for in quotes (必须包含“退款”). '
    "What only a reader can verify needs the scorer `judge`."
)
Found = re.Match[str]


def read_typed(text: str) -> Iterator[Check]:
    rest = _UNIT_NAMED_FIRST.sub(r"\1字", fold_width(text).strip())
    rest = _UNQUOTED_KEYWORDS.sub(lambda found: found[1] + re.sub(r"\w+", r'"\g<0>"', found[2]), rest)
    while rest:
        for pattern, make in _forms():
            if found := pattern.match(rest):
                yield make(found)
                rest = rest[found.end() :]
                break
        else:
            raise InputError(f"the check {excerpt(rest)} is not understood", hint=HINT)


def _number(found: Found, name: str = "n") -> int:
    return int(numeral_value(found[name].replace(",", "")))


def _length(found: Found, least: int | None, most: int | None) -> Check:
    unit = next(unit for unit, names in _UNITS.items() if re.fullmatch(names, found["unit"], re.I))
    return Length(unit, least, most)


def _bare_length(found: Found) -> Check:
    """ "In 50 words" is a limit, and "in 3 sentences" a count."""
    is_limit = re.fullmatch(f"{_UNITS['words']}|{_UNITS['characters']}", found["unit"], re.I)
    return _length(found, None if is_limit else _number(found), _number(found))


def _texts(found: Found) -> list[str]:
    texts = [quoted[1:-1] for quoted in re.findall(_QUOTED, found["texts"])]
    if not all(map(str.strip, texts)):
        raise InputError(f"the check {excerpt(found[0])} quotes an empty text")
    return texts


@cache
def _forms() -> list[tuple[re.Pattern[str], Callable[[Found], Check]]]:
    count, one = rf" ?(?P<n>{_NUMBER})", rf"(?P<texts>{_QUOTED})"
    verb = rf"(?:(?:{_HOLD}|用|in|with) ?)?"
    up_to = rf" ?(?:[-–~到至]|to|and(?: at most)?) ?(?P<m>{_NUMBER})"
    forms: dict[str, Callable[[Found], Check]] = {
        rf"{verb}(?:between|from|{_AT_LEAST})?{count}{up_to}{_UNIT}(?:之间)?":
            lambda found: _length(found, _number(found), _number(found, "m")),
        rf"{verb}(?:{_AT_MOST}){count}{_UNIT}(?:以?内)?": lambda found: _length(found, None, _number(found)),
        rf"{verb}(?:{_AT_LEAST}){verb}{count}{_UNIT}(?:以上)?": lambda found: _length(found, _number(found), None),
        rf"{verb}(?:{_UNDER}){count}{_UNIT}": lambda found: _length(found, None, _number(found) - 1),
        rf"{verb}(?:{_OVER}){count}{_UNIT}": lambda found: _length(found, _number(found) + 1, None),
        rf"{verb}(?:{_EXACTLY}){count}{_UNIT}": lambda found: _length(found, _number(found), _number(found)),
        rf"{verb}{count}{_UNIT} ?(?:[以之]?内|及?以下|or (?:fewer|less)|max(?:imum)?|at most)":
            lambda found: _length(found, None, _number(found)),
        rf"{verb}{count}{_UNIT} ?(?:及?以上|or more|min(?:imum)?|at least)":
            lambda found: _length(found, _number(found), None),
        rf"{verb}{count}\+{_UNIT}": lambda found: _length(found, _number(found), None),
        rf"{verb}{count}{_UNIT}(?! (?:or|at|max|min))": _bare_length,
        rf"{_NO}{_WORDS}{_ALL}(?! ?(?:n?or|或))": lambda found: lacking(_texts(found), ignore_case=True),
        rf"{_NO}{_WORDS}{_ANY}": lambda found: lacking(_texts(found), ignore_case=True),
        rf"(?:{_HOLD}) ?{_WORDS}{_ALL}(?!,? ?(?:or|或))": lambda found: holding(_texts(found), all, ignore_case=True),
        rf"(?:{_HOLD}) ?(?:(?:one|any) of |either )?{_WORDS}{_ANY}(?:之一|中的?任意?一个)?":
            lambda found: holding(_texts(found), any, ignore_case=True),
        rf"以 ?{one} ?(?:开头|开始)": lambda found: placed("starts_with", _texts(found)[0], ignore_case=True),
        rf"以 ?{one} ?(?:结尾|结束)": lambda found: placed("ends_with", _texts(found)[0], ignore_case=True),
        rf"(?:start|begin)s? with {one}": lambda found: placed("starts_with", _texts(found)[0], ignore_case=True),
        rf"(?:ends?|finish) with {one}": lambda found: placed("ends_with", _texts(found)[0], ignore_case=True),
        rf"(?:只?使?用|(?:only )?in )?(?P<name>{'|'.join(_LANGUAGES)})(?: only)?":
            lambda found: in_language(_LANGUAGES[found["name"].lower()]),
        r"(?:只?(?:使?用|以|输出|返回)|in |as |only |use )?(?:合法的?|有效的?|valid )? ?json(?: ?格式| format| only)?":
            lambda _: ONLY_JSON,
        rf"{_NO}(?:逗号|commas?)": lambda _: Condition("comma", "no commas", lambda said: "," not in fold_width(said)),
        rf"{_NO}markdown(?: ?格式| formatting)?|(?:使?用|in )?(?:纯文本|plain text)":
            lambda _: Condition("markdown", "no Markdown", lambda said: not _MARKDOWN.search(said)),
        r"全部?(?:使?用)?小写(?:字母)?|(?:in )?(?:all )?lower ?case(?: letters| only)?":
            lambda _: Condition("wrong_case", "must be in lower case", str.islower),
        r"全部?(?:使?用)?大写(?:字母)?|(?:in )?(?:all )?(?:upper ?case|caps|capitals?)(?: letters| only)?":
            lambda _: Condition("wrong_case", "must be in capitals", str.isupper),
    }  # fmt: skip
    return [(re.compile(f"{_LEAD}(?:{form}){_JOINT}", re.I), make) for form, make in forms.items()]
