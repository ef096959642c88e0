"""The units that numbers are converted between."""

import re
from fractions import Fraction
from typing import NamedTuple

from gaugeline.lib.text.patterns import lazy_re

PERCENT = "percent"
CURRENCIES = ("yuan", "dollars", "euros")


class Unit(NamedTuple):
    measures: str
    size: Fraction


_NAMES = {
    PERCENT: {"% percent 个百分点": "1/100", "‰": "1/1000"},
    "mass": {"mg 毫克": "1/1000", "g gram 克": "1", "斤": "500", "kg kilogram 千克 公斤": "1000", "tonne 吨": "1e6"},
    "length": {
        "mm millimeter millimetre 毫米": "1/1000",
        "cm centimeter centimetre 厘米": "1/100",
        "dm 分米": "1/10",
        "m meter metre 米": "1",
        "km kilometer kilometre 千米 公里": "1000",
        "inch inches 英寸": "0.0254",
        "ft foot feet 英尺": "0.3048",
        "mile 英里": "1609.344",
    },
    "volume": {"ml milliliter millilitre 毫升": "1/1000", "l liter litre 升": "1"},
    "time": {
        "ms millisecond 毫秒": "1/1000",
        "sec second 秒": "1",
        "min minute 分钟": "60",
        "h hr hour 小时 个小时": "3600",
        "day 天": "86400",
        "week 周 星期 个星期": "604800",
    },
    "celsius": {"°c ℃ celsius 摄氏度": "1"},
    "fahrenheit": {"°f ℉ fahrenheit 华氏度": "1"},
    "months": {"month 个月": "1", "year 年": "12"},
    "yuan": {"¥ 元 块 yuan rmb cny": "1", "角 毛": "1/10"},
    "dollars": {"$ 美元 dollar usd": "1", "cent 美分": "1/100"},
    "euros": {"€ 欧元 euro eur": "1"},
}
_UNITS = {
    name: Unit(measures, Fraction(size))
    for measures, sizes in _NAMES.items()
    for names, size in sizes.items()
    for name in names.split()
}
_NAME = "|".join(
    re.escape(name) + ("s?(?![a-z])" if name.isascii() and name.isalpha() else "")
    for name in sorted(_UNITS.keys() - set("$¥€"), key=len, reverse=True)
)
_POWERS = {2: lazy_re(r"square |平方| ?(?:²|\^2)"), 3: lazy_re(r"cubic |立方| ?(?:³|\^3)")}

UNIT = rf"(?:square |cubic |平方|立方)?(?:{_NAME})(?: ?(?:[²³]|\^[23](?!\d)))?"
"""A pattern for the name of a unit that follows a number."""

MEASURE_WORD = (
    "[个只件位名人次岁本张条台辆份种项颗根支瓶杯盒箱袋包页层楼间家门题道棵朵片倍度折分日月号票组队套双对场趟遍枚粒头匹]"
)
"""A pattern for the Chinese words that show the numeral before them to be a count."""


def unit_named(name: str) -> Unit | None:
    """Return the unit of `kg`, `Hours`, `m²` or 平方米."""
    name = name.lower()
    for power, pattern in _POWERS.items():
        if pattern.search(name) and (base := unit_named(pattern.sub("", name))):
            return Unit(f"{base.measures}^{power}", base.size**power)
    return _UNITS.get(name) or _UNITS.get(name.removesuffix("s"))


def converted(value: Fraction, ours: Unit | None, theirs: Unit | None) -> list[Fraction]:
    """Return the readings of a value in another unit. A missing unit is the other's, and 15% is also 0.15."""
    if ours and theirs:
        return [value * ours.size / theirs.size] if ours.measures == theirs.measures else []
    if (unit := ours or theirs) and unit.measures == PERCENT:
        return [value, value * unit.size if ours else value / unit.size]
    return [value]
