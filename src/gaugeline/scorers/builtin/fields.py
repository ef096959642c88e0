from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import Field

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import Json, dumps
from gaugeline.core.messages import msg
from gaugeline.core.options import Texts
from gaugeline.lib.text.forms import flattened, read_form
from gaugeline.lib.text.json_answers import NotJsonError
from gaugeline.lib.text.labels import label_key
from gaugeline.lib.text.normalize import excerpt, listed
from gaugeline.scorers.base import SetLevelScorer, scorer
from gaugeline.scorers.comparing import ReferenceScorer
from gaugeline.scorers.matching import count_same, is_ambiguous_date, is_blank, precision_recall_f1

MAX_ITEMS = 500  # in a list of the reference
_FAILURES = ("wrong_value", "ambiguous_date", "missing_field", "extra_field")
_UNKNOWN = {"null", "n/a", "unknown", "not provided", "未知", "未提供", "未提及", "none", "无", "-"}


@scorer("fields")
class Fields(ReferenceScorer, SetLevelScorer):
    """Compares the answer's fields with the reference's. The value is their F1, and it passes with no field amiss."""

    version: ClassVar[int] = 2
    needs: ClassVar[str] = msg("fields as its reference")
    detail_names: ClassVar[tuple[str, ...]] = ("completeness", "key_accuracy", "precision", "recall", "f1")

    key_fields: Texts = Field(default_factory=list)
    """Only these must be right for a pass. By default all."""
    ignore_fields: Texts = Field(default_factory=list)
    allow_extra: bool = False
    """Fields that the reference does not name do not count."""
    ignore_case: bool = True
    only: Literal["filled", "empty"] | None = None
    """Compare only the fields that the reference fills in, or only those that it leaves empty or out."""

    def check(self, case: Case) -> None:
        for text in self.expected(case):
            self._reference(text)

    def _reference(self, text: str) -> Json:
        try:
            form = read_form(text)
        except NotJsonError as error:
            raise InputError(f"the reference is not valid JSON: {error}") from None
        if not form and text.strip() != "{}":
            raise InputError(f"the reference {excerpt(text)} has no fields", hint='Write it as {"name": "value"}.')
        if any(isinstance(value, list) and len(value) > MAX_ITEMS for value in form.values()):
            raise InputError(f"a list in the reference has over {MAX_ITEMS} items")
        return self._by_key(form)

    def _by_key(self, form: Json) -> Json:
        keyed = {label_key(name): value for name, value in form.items()}
        return {name: value for name, value in keyed.items() if not _is_among(name, self.ignore_fields)}

    def score(self, case: Case, answer: Answer) -> Score:
        scores = [self._against(self._reference(text), answer) for text in self.expected(case)]
        return max(scores, key=lambda score: (score.passed, score.value))

    def _against(self, expected: Json, answer: Answer) -> Score:
        unread = None
        try:
            form = self._by_key(_form_of(answer, expected))
            if not form and self.only != "empty" and not all(map(is_blank, expected.values())):
                unread = Score.fails("no_fields")
        except NotJsonError as error:
            form, unread = {}, Score.fails(error.reason, str(error))
        names = [*expected, *(name for name in form if name not in expected and not self.allow_extra)]
        if self.only:
            names = [name for name in names if is_blank(expected.get(name)) == (self.only == "empty")]
        counts = dict.fromkeys(("fields", "filled", "keys", "keys_right", "right", "given", "expected"), 0.0)
        faults: dict[str, list[str]] = {reason: [] for reason in _FAILURES}
        for name in names:
            wanted, given = _items(expected.get(name)), _items(form.get(name))
            if not wanted and len(given) == 1 and str(given[0]).strip().casefold() in _UNKNOWN:
                given = []  # a model's way to leave a field empty
            right = count_same(wanted, given, ignore_case=self.ignore_case, name=name)
            is_right = right == len(wanted) == len(given)
            is_key = _is_among(name, self.key_fields) if self.key_fields else name in expected
            tallies = (
                bool(wanted),
                bool(wanted and given),
                is_key,
                is_key and is_right,
                right,
                len(given),
                len(wanted),
            )
            for tally, amount in zip(counts, tallies, strict=True):
                counts[tally] += amount
            if not is_right and (is_key or not self.key_fields):
                reason = "extra_field" if not wanted else "wrong_value" if given else "missing_field"
                if reason == "wrong_value" and sum(map(is_ambiguous_date, wanted + given)) == 1:
                    reason = "ambiguous_date"
                faults[reason].append(f"{name}: {dumps(form[name])}" if given else name)
        value = precision_recall_f1(counts["right"], counts["given"], counts["expected"])[2]
        if unread:
            score = unread
        elif comments := {reason: f"{reason}: {listed(found)}" for reason, found in faults.items() if found}:
            score = Score(value, False, next(iter(comments)), "; ".join(comments.values()))
        else:
            score = Score(value if counts["given"] or counts["expected"] else 1, True, "match")
        score.counts = counts
        return score

    @classmethod
    def details(cls, totals: Mapping[str, float]) -> dict[str, float]:
        shares = {"completeness": ("filled", "fields"), "key_accuracy": ("keys_right", "keys")}
        found = {
            name: totals.get(part, 0) / totals[whole] for name, (part, whole) in shares.items() if totals.get(whole)
        }
        right, given, expected = (totals.get(name, 0) for name in ("right", "given", "expected"))
        if given or expected:
            found |= zip(("precision", "recall", "f1"), precision_recall_f1(right, given, expected), strict=True)
        return {name: 100 * share for name, share in found.items()}


def _form_of(answer: Answer, expected: Json) -> Json:
    """The arguments of its last tool call that has an expected field; else its text."""
    for call in reversed(answer.tool_calls):
        form = dict(flattened(call.arguments)) if isinstance(call.arguments, dict) else {}
        if not expected.keys().isdisjoint(map(label_key, form)):
            return form
    return read_form(answer.output, expected)


def _items(value: Any) -> list[Any]:
    """An empty member of a list is a member all the same."""
    return value if isinstance(value, list) else [] if is_blank(value) else [value]


def _is_among(name: str, fields: list[str]) -> bool:
    return any(f"{name}.".startswith(f"{label_key(field)}.") for field in fields)
