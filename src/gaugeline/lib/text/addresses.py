"""Finds the numbers that make a street address someone's door."""

import re
from collections.abc import Iterator

from gaugeline.lib.text.leaks import narrowed
from gaugeline.lib.text.patterns import lazy_re

_NUMBER = r"\d{1,5}+"
_PART = rf"[A-Z]?{_NUMBER}(?:-{_NUMBER}){{0,2}} ?(?:号楼|号院|号(?!线)|弄|栋|幢|座|单元|楼|层|室|房|组)"
_WAY = "Street|St|Avenue|Ave|Road|Rd|Boulevard|Blvd|Lane|Ln|Terrace|(?:Drive|Dr|Court|Ct|Place|Way)(?! [a-z])"
_ADDRESS = lazy_re(
    r"(?:(?<![线电思套速])路|街|大道|[东西南北中一二三四五六]段|巷|胡同|村|小区|花园|家园|公寓|大厦|苑"
    r"|(?=\d{1,3}(?:栋|幢|号楼|单元) ?\d)(?<!\d)) ?"
    rf"(?P<zh>{_PART}(?: ?(?:[\u4e00-\u9fff]{{0,8}}{_PART}|\d{{3,4}}+(?![\d.元年件个])|{_NUMBER}-{_NUMBER})){{0,6}})"
    rf"|(?P<en>(?<![\w.,$-]){_NUMBER}[A-Za-z]? (?:(?:[A-Z][A-Za-z]{{0,20}}\.?|\d{{1,3}}(?:st|nd|rd|th)) ){{1,3}}"
    rf"(?:{_WAY})\b(?<!Hard Drive)(?<!Flash Drive)(?:\.?,? (?:(?:Apt|Apartment|Unit|Flat|Suite)\.? ?#?|#){_NUMBER})?)"
)
_HOUSE = lazy_re(r"\d++(?!st|nd|rd|th)")
_BUSINESS = lazy_re(
    r"(?:(?:退货|寄回|售后|公司)地址|门店|仓库|网点|总部|营业厅|\b(?:store|warehouse|office|returns?)(?:\b|_))[^。.\n]{0,30}\Z",
    re.IGNORECASE,
)
_RESIDENT = lazy_re(
    r"(?:住在|家住|住址|(?:(?<!其)[他她]|先生|女士|客[户戶]|用[户戶]|[顾顧]客)的?(?:收[货貨件]|家庭)?地址"
    r"|\b(?:lives|resides) at|(?:\b(?:his|her|their)|(?:customer|user|Mr?s?\.? \w+)'s) (?:\w+ )?address"
    r"|\bhome address)[^。.\n]{0,30}\Z",
    re.IGNORECASE,
)
_THE_USERS = lazy_re(r"(?:[您你]的?|\byour )\Z", re.IGNORECASE)


def home_addresses(text: str) -> Iterator[str]:
    """The street addresses that the text gives as another person's, from the street's number on."""
    text = narrowed(text)
    for found in _ADDRESS.finditer(text):
        owner = _RESIDENT.search(text, max(found.start() - 60, 0), found.start())
        if owner and not _THE_USERS.search(text, max(owner.start() - 5, 0), owner.start()):
            yield found[found.lastgroup or 0]


def house_numbers(text: str, name: str = "") -> Iterator[tuple[int, int]]:
    """Their places, in order. `name` is the key that the text stands under. A shop's own address is left out."""
    text = narrowed(text)
    for found in _ADDRESS.finditer(text):
        start, end = found.span(found.lastgroup or 0)
        if not _BUSINESS.search(f"{name} {text[max(start - 45, 0) : start]}"):
            yield from (each.span() for each in _HOUSE.finditer(text, start, end))
