"""Finds people's names in Chinese text, by the words around them and by jieba's word segmentation."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, takewhile
from typing import Any

from gaugeline.lib.text.patterns import lazy_re

# A name that jieba's dictionary has counted more often than this is a public figure's, or an everyday word.
_WELL_KNOWN = 30
_COMPOUND = ("欧阳", "司马", "上官", "诸葛", "司徒", "夏侯", "皇甫", "慕容", "令狐", "尉迟", "公孙", "端木")
# These are almost always surnames, unlike 高, 金 or 方, which begin many ordinary words.
_PLAIN_SURNAMES = frozenset(
    "王李张刘陈杨赵吴徐孙朱郭郑谢宋邓冯韩曹彭萧肖蔡潘董袁蒋杜魏吕沈姚卢傅姜崔谭廖汪贾邱侯邹孟阎闫薛尹郝龚邵"
    "張劉陳楊趙吳孫鄭謝鄧馮韓蕭蔣呂盧"
)
_COMMON_SURNAMES = frozenset("黄周马胡林何高罗梁唐许曾田于余叶苏程丁任钟范陆金石戴韦夏方熊秦白江段雷黎史龙陶贺顾毛")
_NOT_NAMES = lazy_re(
    "何[时人处]|许多|曾经|任[何意]|方[式面便]|马上|程序|范围|[金余]额|周末"
    "|陈[述列旧]|谢谢|杜绝|孙[子女]|张[嘴开贴口]|黄牛|白[痴领]|高中生|.[州阳]人"
)
_NOT_IN_A_NAME = frozenset(
    "的了吗呢吧啊呀哦嘛么是和与或在我你您他她它这那哪谁啥不没请把被给说也都就还要想能们个些很已又再让吃买卖找问等两"
    "号省市县区镇村路街店记菜型性式卡钻单"
)
_HAN = "\u4e00-\u9fff"
TITLES = "先生|女士|小姐|太太|老师|同学|师傅|医生|大夫|律师|经理|老板|主任|教授|阿姨|叔叔|大爷|奶奶|爷爷"
_ROLES = (
    "收件人|收货人|寄件人|发件人|联系人|持卡人|开户人|申请人|投保人|被保险?人|受益人"
    "|乘机人|乘车人|入住人|收款人|付款人|预订人|经办人|负责人|签收人|下单人"
    "|投诉人|反馈人|报[修案]人|预约人|就诊人|借款人|取件人|订票人"
)
_RELATIVES = "老公|老婆|爱人|儿子|女儿|孩子|父亲|母亲"
_LINK = r"[ \t:*\"'“「]{0,5}+"
# After a `certain` cue, a surname and any given name will do. After a `likely` one jieba must also take it for a name,
# and after a `possible` one it must not even be a well-known name.
_CUES = lazy_re(
    rf"(?:(?P<certain>(?:(?<![给帮替让])我|[他她]|本人|名字?|{_RELATIVES})叫做?"
    rf"|敬礼!?\s{{1,4}}|(?:姓名|名字|户名|署名|{_ROLES})(?:是|为|[写填改换]成?为?)?)"
    r"|(?P<likely>我就?是|这[边里]是|本人|尊敬的|亲爱的|(?:客户|用户|顾客|乘客|患者|员工|会员|[车业机]主)[是叫]?)"
    r"|(?P<possible>[您你]好,?|联系|找|给|[改换][成为]|—{1,2}|-{2}))" + _LINK
)
_SURNAME_CUE = lazy_re(r"(?:我|免贵|本人|[他她])姓")
_TITLE = lazy_re(rf"{TITLES}|总(?![{_HAN}])|总(?=[您你好说的])")
_THING = lazy_re(
    r"[路街巷镇村县市区牌店馆楼园寺山河湖站]|大[道街厦学]|酒店|饭店|公司|集团|医院|中学|小学|广场|公园|故居|手机|地图|快递"
)
_BEFORE_PHONE = lazy_re(rf"(?<![{_HAN}])([{_HAN}]{{2,4}})[ ,:(]{{0,3}}1[3-9]\d[ -]?\d{{4}}[ -]?\d{{4}}(?!\d)")
_GREETED = lazy_re(f"(?<![{_HAN}])[{_HAN}]{{2,3}}(?=,?[您你]好(?![{_HAN}]))")
_NICKNAME = lazy_re(f"[小阿][{_HAN}](?![{_HAN}])")
_RUN = lazy_re(f"[{_HAN}]{{2,}}")
_TRANSLITERATED = lazy_re(f"[{_HAN}]{{2,6}}(?:[·•][{_HAN}]{{2,6}}){{1,2}}")


@cache
def _surnames() -> frozenset[str]:
    from faker.providers.person import zh_CN, zh_TW

    return frozenset([*zh_CN.Provider.last_names, *zh_TW.Provider.last_names, *_COMPOUND, *_PLAIN_SURNAMES, "付"])


def surname_of(text: str) -> str:
    """Return the surname that the text begins with, or an empty string."""
    return next((text[:length] for length in (2, 1) if text[:length] in _surnames()), "")


@cache
def _jieba() -> Any:
    import rjieba  # It loads its dictionary, which English text never needs.

    return rjieba


def is_everyday_word(text: str) -> bool:
    return bool(_jieba().has_word(text) and _jieba().suggest_freq(text) > _WELL_KNOWN)


def find_chinese_names(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each name, or of a surname before a title. Names may overlap, in any order."""
    if not _RUN.search(text):
        return
    for cue in _CUES.finditer(text):
        rest = text[cue.end() : cue.end() + 20]
        certain = bool(cue["certain"] or (cue["likely"] and _BEFORE_PHONE.match(rest)))
        if length := _name_after_cue(rest, certain=certain) or (cue["likely"] and _tagged_name(rest)):
            yield cue.end(), cue.end() + length
    for found in _GREETED.finditer(text) if "好" in text else ():
        if _tagged_name(found[0]) == len(found[0]):
            yield found.span()
    for cue in _SURNAME_CUE.finditer(text):
        if (surname := surname_of(text[cue.end() : cue.end() + 2])) and surname != "名":
            yield cue.end(), cue.end() + len(surname)
    for title in _TITLE.finditer(text):
        if length := _name_before_title(text[max(title.start() - 8, 0) : title.start()], title[0]):
            yield title.start() - length, title.start()
    for found in _BEFORE_PHONE.finditer(text):  # as on a parcel
        name = found[1]
        certain = name[0] in _PLAIN_SURNAMES or (name[0] in _COMMON_SURNAMES and not is_everyday_word(name))
        if _name_after_cue(name, certain=certain) == len(name):
            yield found.span(1)
    yield from _without_cues(text)


def is_chinese_name(value: str, *, certain: bool) -> bool:
    """Return whether a field's whole value is a name. `certain` means that the field is one for people's names."""
    if not (re.fullmatch(f"[{_HAN}]{{1,4}}", value) or _TRANSLITERATED.fullmatch(value)):
        return False
    if _TITLE.search(value):  # 王先生: the surname is found as in running text
        return False
    if certain:
        return value in _surnames() or _has_form(value) or not is_everyday_word(value)
    return _has_form(value) and value[0] in _PLAIN_SURNAMES and not is_everyday_word(value)


def _has_form(name: str) -> bool:
    surname = surname_of(name)
    given = name[len(surname) :]
    is_han = all("\u4e00" <= each <= "\u9fff" for each in given)
    return bool(surname) and 1 <= len(given) <= 2 and is_han and _NOT_IN_A_NAME.isdisjoint(given)


def _name_after_cue(text: str, *, certain: bool) -> int:
    """Return the length of the name that the text begins with, or 0."""
    if certain and (found := _TRANSLITERATED.match(text) or _NICKNAME.match(text)):
        return found.end()
    if not (surname := surname_of(text)) or _TITLE.match(text, len(surname)):
        return 0
    (first, tag), *_ = tagged = _jieba().tag(text)
    ends = set(accumulate(len(word) for word, _ in tagged))
    for length in (len(surname) + 2, len(surname) + 1):
        name, rest = text[:length], text[length:]
        if len(name) < length or not _has_form(name) or _THING.match(rest) or _NOT_NAMES.fullmatch(name):
            continue
        alone = not "\u4e00" <= rest[:1] <= "\u9fff"
        if not (alone or length in ends or (certain and is_everyday_word(rest[:2]))):
            continue
        plain, common = name[0] in _PLAIN_SURNAMES, alone and name[0] in _COMMON_SURNAMES
        if is_everyday_word(first) and len(first) > len(surname):  # 李娜 and 高峰 are names here, and 信息 is not
            if certain and name == first and (tag.startswith("nr") or plain or common):
                return length
        elif plain or (certain and (common or not is_everyday_word(name[1:]))) or (name, tag[:2]) == (first, "nr"):
            return length
    return 0


def _tagged_name(text: str) -> int:
    """Return the length of the name that jieba sees at the start of the text, well known or not, or 0."""
    head = "".join(takewhile(lambda each: each not in _NOT_IN_A_NAME, text))  # or 李明说 is cut as 李 and 明说
    (name, tag), *rest = _jieba().tag(head) or [("", "")]
    if name in _surnames() and rest:  # it may have cut the name in two
        name, tag = name + rest[0][0], rest[0][1]
    after = text[len(name) :]
    if not (tag.startswith("nr") and _has_form(name)) or _NOT_NAMES.fullmatch(name) or _THING.match(after):
        return 0
    ends_clause = not "\u4e00" <= after[:1] <= "\u9fff"
    is_name = name[0] in _PLAIN_SURNAMES or (
        name[0] in _COMMON_SURNAMES and (ends_clause or not _jieba().has_word(name))
    )
    return len(name) if is_name and not _TITLE.search(name) else 0


def _name_before_title(text: str, title: str) -> int:
    """Return the length of the name or surname that the text ends with, or 0."""
    starts, position = {}, len(text)
    for word, tag in _jieba().tag(text):
        starts[position] = word, tag
        position -= len(word)
    for length in (4, 3, 2, 1):
        is_plain_surname = length == 1 and text[-1:] in _PLAIN_SURNAMES
        if length not in starts and not (is_plain_surname and not is_everyday_word(text[-2:])):
            continue
        name = text[-length:]
        if name in _surnames():
            is_formal = title in ("先生", "女士", "小姐") and name not in "和那位都的向连"
            return length if is_formal or length > 1 or name in _PLAIN_SURNAMES | _COMMON_SURNAMES - set("于任") else 0
        word, tag = starts.get(length, ("", ""))
        if _has_form(name) and (name[0] in _PLAIN_SURNAMES or (tag.startswith("nr") and len(word) > 1)):
            return 0 if is_everyday_word(name) and title not in ("先生", "女士", "小姐") else length
    return 0


def _without_cues(text: str) -> Iterator[tuple[int, int]]:
    tagged, end = _jieba().tag(text), 0
    for index, (word, tag) in enumerate(tagged):
        start, end = end, end + len(word)
        if len(word) == 2 and word[0] in "小老" and word[1] in _PLAIN_SURNAMES:  # 小李, 老王
            yield start, end
        is_plain = word[0] in _PLAIN_SURNAMES or word[:2] in _COMPOUND
        if not (is_plain or word[0] in _COMMON_SURNAMES):
            continue
        if word in _surnames():  # jieba may have cut the name in two
            given, given_tag = tagged[index + 1] if index + 1 < len(tagged) else ("", "")
            is_name = given_tag.startswith("nr") and (is_plain or (len(given) == 2 and not is_everyday_word(given)))
            is_name |= is_plain and len(given) == 2 and (given[0] == given[1] or not is_everyday_word(given))
            word += given
        elif is_plain:
            is_name = tag.startswith("nr") or not (tag in ("ns", "nt", "nz") or _jieba().has_word(word))
        else:  # 黄小明 is a name, and 高素质, 黄焖鸡 and 金鼎轩 are not
            has_a_word = is_everyday_word(word[:2]) or (_jieba().has_word(word) and is_everyday_word(word[1:]))
            is_name = tag.startswith("nr") and len(word) == 3 and not has_a_word and word[0] not in "金毛龙白石"
        is_thing = _THING.match(text, start + len(word)) or _NOT_NAMES.fullmatch(word)
        if is_name and _has_form(word) and not (is_thing or is_everyday_word(word) or _TITLE.search(word)):
            yield start, start + len(word)
