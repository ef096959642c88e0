"""A rubric's labels and what each is worth. Judges and people may give them in either language."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gaugeline.core.options import as_written
from gaugeline.lib.text.normalize import normalize
from gaugeline.lib.text.patterns import lazy_re

MAX_LABELS = 101

_WORDS: dict[float | None, str] = {
    1.0: "pass passed yes true correct 通过 合格 是 正确 符合",
    0.5: "partial partly partial_pass 部分通过 部分正确 部分符合",
    0.0: "fail failed no false incorrect not_pass 不通过 未通过 不合格 否 错误 不正确 不符合",
    None: "unsure uncertain unknown n/a 不确定 无法判断 不适用",
}
_NUMBER = lazy_re(r"-?\d{1,6}(?:\.\d{1,6})?")


def label_key(label: str) -> str:
    """Equal for labels that differ only in case, width, spacing, emphasis or a number's spelling."""
    key = re.sub(r"[\s_]+", "", normalize(label, fold_case=True)).strip("*`\"'「」【】[]").rstrip(".。!*")
    key = key.strip("✅❌✓✗*") or key
    return str(float(number)) if _NUMBER.fullmatch(number := key.removesuffix("分")) else key


_WORTH = {label_key(word): value for value, words in _WORDS.items() for word in words.split()}


@dataclass(frozen=True, slots=True)
class Label:
    name: str
    value: float | None  # from 0 to 1; None for a label that declines to decide
    passed: bool | None
    meaning: str = ""


class Scale:
    def __init__(self, labels: list[Label], aliases: Mapping[str, Label]) -> None:
        self.labels = labels
        self.spellings = {label_key(name): label for name, label in aliases.items()}
        self.spellings |= {label_key(label.name): label for label in labels}

    def find(self, text: str) -> Label | None:
        return self.spellings.get(label_key(text))

    @property
    def graded(self) -> bool:
        return len({label.value for label in self.labels} - {None}) > 2

    @classmethod
    def of(cls, written: list[Any] | dict[str, Any], pass_at: str | None) -> "Scale":
        """From a rubric's `label_values`. Raises ValueError."""
        given = written if isinstance(written, dict) else {str(as_written(name)): "" for name in written}
        if len(set(map(label_key, given))) < len(written) or not all(map(label_key, given)):
            raise ValueError("a label is empty or stands twice")
        if len(given) > MAX_LABELS:
            raise ValueError(f"there are more than {MAX_LABELS} labels")
        values = _values(given)
        decided = {value for value in values.values() if value is not None}
        least = min((value for value in decided if value > 0.5), default=1)
        if pass_at is not None:
            named = [value for name, value in values.items() if label_key(name) == label_key(pass_at)]
            if not named or named[0] is None:
                raise ValueError(f"`pass_at` is {pass_at!r}, which is not one of these labels")
            least = named[0]
        if {value >= least for value in decided} != {True, False}:
            raise ValueError("at least one label must pass and one must fail, as in [pass, fail]")
        labels = [
            Label(name, value, None if value is None else value >= least, said if isinstance(said, str) else "")
            for (name, value), said in zip(values.items(), given.values(), strict=True)
        ]
        # On a graded scale, `pass` does not say which grade is meant.
        worded = len(decided) == 2 or all(label_key(name) in _WORTH for name in given)
        by_value = {label.value: label for label in labels if worded}
        return cls(labels, {word: by_value[value] for word, value in _WORTH.items() if value in by_value})


def _values(given: dict[str, Any]) -> dict[str, float | None]:
    numbers = {name: float(key) for name in given if _NUMBER.fullmatch(key := label_key(name))}
    low, high = min(numbers.values(), default=0), max(numbers.values(), default=0)
    values: dict[str, float | None] = {}
    for name, said in given.items():
        if isinstance(said, int | float):
            if not 0 <= said <= 1:
                raise ValueError(f"the label {name!r} should be worth from 0 to 1")
            values[name] = float(said)
        elif not isinstance(said, str | None):
            raise ValueError(f"after the label {name!r} write what it is worth, or what it means")
        elif name in numbers:
            values[name] = (numbers[name] - low) / (high - low or 1)
        elif label_key(name) in _WORTH:
            values[name] = _WORTH[label_key(name)]
        else:
            raise ValueError(f"say what {name!r} is worth, from 0 to 1, as in {{good: 1, fair: 0.5, poor: 0}}")
    return values
