"""Sets what was given against what was expected."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from gaugeline.lib.text.normalize import normalize, without_full_stop
from gaugeline.lib.text.patterns import lazy_re
from gaugeline.lib.text.values import AmbiguousDate, Amount, read_amount, read_moment

Item = TypeVar("Item")
Other = TypeVar("Other")

_IDENTIFIER_NAME = lazy_re(
    r"(?:(?<!pa)(?<!b)id|(?<![a-z])(?:no|sn|ref|pin|zip|tel)|number|code|version|sku|phone|isbn|account|[号號码碼]|版本)s?\Z",
    re.I,
)
_AMOUNT_NAME = lazy_re(
    "amount|price|total|cost|fee|tax|rate|balance|paid|salary|discount|weight|[额額价價费費税稅率款]|[合总總小][计計]",
    re.I,
)
_LIKE_A_VERSION = lazy_re(r"\d\d?\.[12]0")  # 3.10 may be a release or a section, and then it is not 3.1


def precision_recall_f1(right: float, given: float, expected: float) -> tuple[float, float, float]:
    """From 0 to 1. With nothing right all are 0, as in scikit-learn."""
    return (right / given, right / expected, 2 * right / (given + expected)) if right else (0, 0, 0)


def is_blank(value: Any) -> bool:
    return value is None or value in ([], {}) or (isinstance(value, str) and not value.strip())


def same_value(expected: Any, given: Any, *, ignore_case: bool, name: str = "") -> bool:
    """Compares JSON values: dates and amounts by value, and anything else as text.

    `name` is that of the field or argument. If it names an identifier, even what looks like an amount is text.
    """
    same = partial(same_value, ignore_case=ignore_case)
    if isinstance(expected, dict) and isinstance(given, dict):
        return all(same(expected.get(key), given.get(key), name=key) for key in expected.keys() | given.keys())
    if isinstance(expected, list) and isinstance(given, list):
        pairs = zip(expected, given, strict=True)
        return len(expected) == len(given) and all(same(*pair, name=name) for pair in pairs)
    if is_blank(expected) or is_blank(given):
        return is_blank(expected) and is_blank(given)
    if isinstance(expected, dict | list) or isinstance(given, dict | list):
        return False
    if _lost_digits(expected) != _lost_digits(given):
        return False
    both_texts = isinstance(expected, str) and isinstance(given, str)
    ours, theirs = (_as_text(value, ignore_case or not both_texts) for value in (expected, given))
    if ours == theirs:
        return True
    # A JSON number with a decimal point keeps no spelling to compare.
    if _IDENTIFIER_NAME.search(name) and not (isinstance(expected, float) or isinstance(given, float)):
        return False
    if both_texts and any(map(_LIKE_A_VERSION.fullmatch, (ours, theirs))) and not _AMOUNT_NAME.search(name):
        return False
    if (moment := read_moment(ours)) is not None:
        return moment == read_moment(theirs)
    wanted, said = _as_amount(expected, ours), _as_amount(given, theirs)
    return wanted is not None and said is not None and wanted.equals(said)


def is_ambiguous_date(value: Any) -> bool:
    return isinstance(value, str) and isinstance(read_moment(_as_text(value, fold_case=True)), AmbiguousDate)


def _lost_digits(value: Any) -> bool:
    """Whether it is a float too large to hold every digit, as a long order number is in scientific notation."""
    return isinstance(value, float) and abs(value) >= 2**53


def _as_text(value: Any, fold_case: bool) -> str:
    return without_full_stop(normalize(" ".join(str(value).split()), fold_case=fold_case))


def _as_amount(value: Any, text: str) -> Amount | None:
    return read_amount(text) if isinstance(value, str | bool) else Amount(Decimal(text))


def count_same(expected: list[Any], given: list[Any], *, ignore_case: bool, name: str = "") -> int:
    """How many pairs of the same value there can be. Only like values are compared: a model in a loop gives many."""
    same = partial(same_value, ignore_case=ignore_case, name=name)
    if len(expected) * len(given) < 2:
        return sum(map(same, expected, given))
    alike: defaultdict[Hashable, tuple[list[Any], list[Any]]] = defaultdict(lambda: ([], []))
    for side, values in enumerate((expected, given)):
        for value in values:
            alike[_likeness(value)][side].append(value)
    return sum(len(pair_off(wanted, said, same)) for wanted, said in alike.values())


def _likeness(value: Any) -> Hashable:
    """Equal for any two that `same_value` takes for the same."""
    if isinstance(value, dict):
        return frozenset((name, like) for name, each in value.items() if (like := _likeness(each)) is not None) or None
    if isinstance(value, list):
        return tuple(map(_likeness, value)) or None
    if is_blank(value):
        return None
    text = _as_text(value, fold_case=True)
    if (moment := read_moment(text)) is not None:
        return moment
    return text if (amount := _as_amount(value, text)) is None else amount.number


def pair_off(expected: Sequence[Item], given: Sequence[Other], fits: Callable[[Item, Other], bool]) -> dict[int, int]:
    """As many pairs as there can be, as the place of the given item → the place of the expected one."""
    fitting = ((at for at, other in enumerate(given) if fits(item, other)) for item in expected)
    options = [list(islice(places, len(expected))) for places in fitting]  # with so many, one is always free
    pairs: dict[int, int] = {}

    def place(item: int, tried: set[int]) -> bool:
        for at in sorted(options[item], key=pairs.__contains__):
            if at not in tried:
                tried.add(at)
                if at not in pairs or place(pairs[at], tried):
                    pairs[at] = item
                    return True
        return False

    for item in range(len(expected)):
        place(item, set())
    return pairs
