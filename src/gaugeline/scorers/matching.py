"""Sets what was given against what was expected."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, TypeVar

from gaugeline.text.normalize import normalize, without_full_stop

Item = TypeVar("Item")
Other = TypeVar("Other")

_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*)(?:\.\d+)?")  # not 007, which is a code


def precision_recall_f1(right: float, given: float, expected: float) -> tuple[float, float, float]:
    """From 0 to 1. With nothing right all are 0, as in scikit-learn."""
    return (right / given, right / expected, 2 * right / (given + expected)) if right else (0, 0, 0)


def is_blank(value: Any) -> bool:
    return value is None or value in ([], {}) or (isinstance(value, str) and not value.strip())


def same_value(expected: Any, given: Any, *, ignore_case: bool) -> bool:
    """For JSON values. `"7"` is 7, but two texts are compared as texts, so the version `1.10` is not `1.1`."""
    if isinstance(expected, dict) and isinstance(given, dict):
        keys = expected.keys() | given.keys()
        return all(same_value(expected.get(key), given.get(key), ignore_case=ignore_case) for key in keys)
    if isinstance(expected, list) and isinstance(given, list):
        pairs = zip(expected, given, strict=True)
        return len(expected) == len(given) and all(same_value(*pair, ignore_case=ignore_case) for pair in pairs)
    if is_blank(expected) or is_blank(given):
        return is_blank(expected) and is_blank(given)
    if isinstance(expected, dict | list) or isinstance(given, dict | list):
        return False
    both_texts = isinstance(expected, str) and isinstance(given, str)
    ours, theirs = (_as_text(value, ignore_case or not both_texts) for value in (expected, given))
    if not both_texts and (numbers := (_as_number(expected, ours), _as_number(given, theirs)))[0] is not None:
        return numbers[0] == numbers[1]
    return ours == theirs


def _as_text(value: Any, fold_case: bool) -> str:
    return without_full_stop(normalize(" ".join(str(value).split()), fold_case=fold_case))


def _as_number(value: Any, text: str) -> Decimal | None:
    is_number = _NUMBER.fullmatch(text) if isinstance(value, str | bool) else True
    return Decimal(text.replace(",", "")) if is_number else None


def pair_off(expected: Sequence[Item], given: Sequence[Other], fits: Callable[[Item, Other], bool]) -> dict[int, int]:
    """As many pairs as there can be, as the place of the given item → the place of the expected one."""
    options = [[at for at, other in enumerate(given) if fits(item, other)] for item in expected]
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
