"""What a check is, and those that several forms share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from gaugeline.core.errors import InputError
from gaugeline.lib.text.conclusions import plain
from gaugeline.lib.text.json_answers import NotJsonError, parse_json
from gaugeline.lib.text.languages import is_in_language, is_language
from gaugeline.lib.text.lengths import Unit, measure
from gaugeline.lib.text.markdown import unfenced
from gaugeline.lib.text.normalize import excerpt, listed
from gaugeline.lib.text.phrases import phrase_finder


class Breach(NamedTuple):
    reason: str
    comment: str


@dataclass(frozen=True, slots=True)
class Condition:
    kind: str  # also the reason when it is not met
    demand: str
    is_met: Callable[[str], object]

    def breach(self, answer: str) -> Breach | None:
        return None if self.is_met(answer) else Breach(self.kind, self.demand)


@dataclass(frozen=True, slots=True)
class Length:
    unit: Unit
    least: int | None = None
    most: int | None = None
    kind = "length"

    def __post_init__(self) -> None:
        if self.most is not None and self.most < max(self.least or 0, 1):
            raise InputError(f"no answer has from {self.least or 1} to {self.most} {self.unit}")

    def breach(self, answer: str) -> Breach | None:
        length = measure(answer, self.unit)
        if self.most is not None and length > self.most:
            return Breach("too_long", f"{length:,} {self.unit}, over {self.most:,}")
        if self.least is not None and length < self.least:
            return Breach("too_short", f"{length:,} {self.unit}, under {self.least:,}")
        return None


Check = Condition | Length


def holding(texts: list[str], how_many: Callable[[Iterable[bool]], bool], *, ignore_case: bool) -> Check:
    demand = f"must hold {how_many.__name__} of {listed(texts)}"
    return Condition("missing_text", demand, lambda said: how_many(map(phrase_finder(said, ignore_case), texts)))


def lacking(texts: list[str], *, ignore_case: bool) -> Check:
    demand = f"must not hold {listed(texts)}"
    return Condition("forbidden_text", demand, lambda said: not any(map(phrase_finder(said, ignore_case), texts)))


def placed(kind: str, text: str, *, ignore_case: bool) -> Check:
    """`kind` is `equals`, `starts_with` or `ends_with`. Markdown's bold marks and a closing full stop do not matter."""
    reason, compare = _PLACES[kind]

    def is_met(answer: str) -> bool:
        said, wanted = (answer.casefold(), text.casefold()) if ignore_case else (answer, text)
        if compare(said.strip(), wanted):
            return True
        said, wanted = plain(said), plain(wanted)
        return bool(wanted) and (compare(said, wanted) or (said[-1:] in ".。" and compare(said[:-1], wanted)))

    return Condition(reason, f"{kind.replace('_', ' ')} {excerpt(text)}", is_met)


_PLACES: dict[str, tuple[str, Callable[[str, str], bool]]] = {
    "equals": ("not_equal", str.__eq__),
    "starts_with": ("wrong_start", str.startswith),
    "ends_with": ("wrong_end", str.endswith),
}


def in_language(code: str) -> Condition:
    code = code.lower().partition("-")[0]
    if not is_language(code):
        raise InputError(f"{code!r} is no language that can be told", hint="Give an ISO 639-1 code, such as zh or en.")
    return Condition("wrong_language", f"must be in the language {code!r}", lambda said: is_in_language(said, code))


def is_json(answer: str) -> bool:
    try:
        parse_json(unfenced(answer))
    except NotJsonError:
        return False
    return True


ONLY_JSON = Condition("not_json", "must be JSON and nothing else", is_json)
