"""Finds people's names in Chinese and English, in running text and in the fields of structured data."""

import re
from functools import lru_cache

from gaugeline.lib.text.chinese_names import find_chinese_names, is_chinese_name
from gaugeline.lib.text.english_names import find_english_names, is_english_name
from gaugeline.lib.text.leaks import to_half_width
from gaugeline.lib.text.patterns import lazy_re

_PEOPLE = (
    "applicant|author|beneficiary|buyer|(?:account|card)?_?holder|client|consignee|contact|customer|employee|enduser"
    "|guest|member|owner|passenger|patient|payee|payer|person|receiver|recipient|sender|student|travell?er|user"
)
_NAME_FIELD = lazy_re(
    rf"(?:(?<![a-z])(?:(?:first|last|full|given|family|middle|real|nick|sur|(?:{_PEOPLE})s?(?:_\d+)?)_?name"
    r"|(?:account|card)_?holder|beneficiary|consignee|passenger|payee|recipient)s?"
    r"|姓名|昵称|户名|用户名|[收寄发][件货]人|联系人|持卡人|乘[机车]人|[收付]款人)\Z"
)
_MAY_BE_ONE = lazy_re(rf"(?:(?<![a-z])(?:name|by|{_PEOPLE})s?|名字|客户|用户)\Z")
_FIELD_IN_TEXT = lazy_re(r"""(?<![\w.])([\w.]{2,40}+)\\*+["']? ?[:=] ?\\*+["']([^"'\\\n]{1,60}+)\\*+["']""")
_ESCAPED_BREAK = lazy_re(r"\\[nrt]")


def find_names(text: str, field: str = "") -> list[str]:
    """Return the names in a text, as they are written. `field` is the key that the text is the value of.

    A Chinese name of one character, or a compound surname, is a surname that stands before a title.
    """
    text = _ESCAPED_BREAK.sub(" \n", to_half_width(text))
    if _fills_field(text.strip(), field):
        return [text.strip()]
    spans = sorted({*find_english_names(text), *find_chinese_names(text)}, key=lambda span: (span[0], -span[1]))
    names, done = [], 0
    for start, end in spans:
        if start >= done:
            names.append(text[start:end])
            done = end
    if '"' in text or "'" in text:  # JSON that was cut short, or a Python object as it is printed
        names += [value for key, value in _FIELD_IN_TEXT.findall(text) if _fills_field(value, key)]
    return list(dict.fromkeys(names))


def _fills_field(value: str, field: str) -> bool:
    if len(value) > 60 or (certain := _is_for_names(field[-60:])) is None:
        return False
    return is_english_name(value, certain=certain) or is_chinese_name(value, certain=certain)


@lru_cache(maxsize=4096)
def _is_for_names(field: str) -> bool | None:
    """Return True for a key such as `customerName`, False for `name`, which may be a thing's, or else None."""
    plain = re.sub(r"(?<=[a-z])(?=[A-Z])|[ .-]", "_", field).lower()
    return True if _NAME_FIELD.search(plain) else False if _MAY_BE_ONE.search(plain) else None
