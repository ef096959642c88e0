"""Parsing times, as people type them and as logs write them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import partial
from typing import Literal
from unicodedata import normalize

from gaugeline.core.errors import InputError
from gaugeline.core.messages import msg
from gaugeline.lib.text.patterns import rewrite

DateOrder = Literal["dmy", "mdy", "ymd"]

_MINUTES = {
    **dict.fromkeys(("m", "min", "minute", "分钟"), 1),
    **dict.fromkeys(("h", "hour", "小时"), 60),
    **dict.fromkeys(("d", "day", "天"), 1440),
    **dict.fromkeys(("w", "week", "周"), 10080),
}
_DAYS_BACK = {"today": 0, "今天": 0, "yesterday": 1, "昨天": 1}
_AGO = re.compile(rf"(\d{{1,5}}(?:\.\d+)?) ?({'|'.join(_MINUTES)})s? ?(?:ago|前)?")
_EPOCH = re.compile(r"(\d{10})(?:\.(\d+)|((?:\d{3}){0,3})(?:\.0*)?)")  # seconds, or milli-, micro- or nanoseconds
_YEAR_FIRST = re.compile(r"(\d{4})[/.年-](\d\d?)[/.月-](\d\d?)日?(?: (\d\d?):(\d\d)(?::(\d\d))?)?")
_YEAR_UNCLEAR = re.compile(r"\d\d?[/.-]\d\d?[/.-](\d{4}|\d\d)\b")
_REWRITES = {
    r"\(.*\)$|(?:星期|周)[一二三四五六日天]|(?<=[+-]\d{4}) [A-Z]{3,4}$": " ",
    r"(?:GMT|UTC) ?(?=[+-]\d)": "",  # dateutil would read GMT+8 as eight hours behind
    r"(?<=\d) ?[年月] ?": "-",
    r"(?<=\d) ?[时点分](?=\d)": ":",
    r"(?<=\d)分|[日号秒]": " ",
    r"上午 ?([\d:.]+)": r" \1 AM",
    r"下午 ?([\d:.]+)": r" \1 PM",
    r"^(\d\d?/\w{3}/\d{4}):": r"\1 ",  # a web server's log
}


def parse_relative_time(text: str, zone: tzinfo | None = None) -> datetime:
    """Parse a time, or an age such as "2h" or "yesterday"."""
    words, now = normalize("NFKC", text).strip().lower(), datetime.now(zone).astimezone(zone)
    if ago := _AGO.fullmatch(words):
        return now - timedelta(minutes=float(ago[1]) * _MINUTES[ago[2]])
    if words in _DAYS_BACK:
        return parse_time(str(now.date() - timedelta(days=_DAYS_BACK[words])), zone)
    try:
        return parse_time(text, zone)
    except InputError as error:
        error.hint = msg("For example: 2h, 7d, yesterday, 2027-01-02 or '2027-01-02 09:00'.")
        raise


def parse_time(text: str, zone: tzinfo | None = None, order: DateOrder | None = None) -> datetime:
    """Parse a time and return it in UTC. One with no zone is taken to be in `zone`, by default this computer's."""
    text = normalize("NFKC", text[:100]).strip()
    if epoch := _EPOCH.fullmatch(text):
        return datetime.fromtimestamp(int(epoch[1]), UTC) + timedelta(seconds=float(f"0.{epoch[2] or epoch[3]}"))
    with suppress(ValueError, OverflowError, OSError):
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = _parse_free_form(text, order)
        if 1970 <= moment.year < 2200:
            return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)
    message = "cannot read {text!r} as a time"
    raise InputError(message, code="invalid_time", text=text, hint="Write it as 2027-01-02 09:00:00.")


def parse_zone(name: str) -> tzinfo:
    """Parse a time zone, such as Asia/Shanghai, UTC or +08:00."""
    from zoneinfo import ZoneInfo

    if offset := re.fullmatch(r"(?:UTC|GMT)?([+-])(1[0-4]|0?\d):?([0-5]\d)?", name.strip().upper()):
        return timezone(int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
    try:
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = "For example: Asia/Shanghai, UTC or +08:00."
        raise InputError("there is no time zone {name!r}", code="unknown_time_zone", name=name, hint=hint) from None


def _parse_free_form(text: str, order: DateOrder | None) -> datetime:
    def offset_of(name: str | None, seconds: int | None) -> int | None:
        if name and seconds is None:  # CST is Beijing's as well as Chicago's
            hint = "Write it as an offset, such as +08:00."
            raise InputError("the zone of {text!r} is unclear", code="ambiguous_time_zone", text=text, hint=hint)
        return seconds

    if re.fullmatch(r"[3-6]\d{4}(\.\d+)?", text):  # a spreadsheet's count of days
        return datetime(1899, 12, 30) + timedelta(seconds=round(float(text) * 86400))
    if usual := _YEAR_FIRST.fullmatch(text):  # ten times quicker than dateutil
        year, month, day, hour, minute, second = (int(part or 0) for part in usual.groups())
        return datetime(year, month, day, hour, minute, second)
    from dateutil.parser import parse

    plain = rewrite(text, _REWRITES)
    orders: list[DateOrder] = ["ymd" if plain[:4].isdigit() else "mdy"]
    if unclear := _YEAR_UNCLEAR.match(plain):
        orders = [order] if order else ["dmy", "mdy"] if len(unclear[1]) == 4 else ["dmy", "mdy", "ymd"]
    read = partial(parse, plain, default=datetime(1, 1, 1), tzinfos=offset_of)
    readings: set[datetime] = {read(dayfirst=each == "dmy", yearfirst=each == "ymd") for each in orders}
    if any(each.day == 1 for each in readings) and read() != read(default=datetime(1, 1, 2)):
        raise ValueError("it names no day")
    if len(readings) > 1:
        message = "the order of day and month in {text!r} is unclear"
        raise InputError(message, code="ambiguous_date", text=text, hint="Set {option.dates} to dmy, mdy or ymd.")
    return readings.pop()
