"""Sets what was given against what was expected."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from decimal import Decimal
from functools import partial
from itertools import islice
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


def count_same(expected: list[Any], given: list[Any], *, ignore_case: bool) -> int:
    """How many pairs of the same value there can be. Only like values are compared: a model in a loop gives many."""
    same = partial(same_value, ignore_case=ignore_case)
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
    return text if (number := _as_number(value, text)) is None else number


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
