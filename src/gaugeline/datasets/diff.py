"""Compares two datasets case by case, matching cases by id, without holding their text in memory."""

from collections import Counter
from tempfile import TemporaryFile
from typing import Any, Literal

from gaugeline.core.jsonio import Json, digest, dumps, loads
from gaugeline.datasets.models import CaseChange, DatasetDiff, FieldChange
from gaugeline.datasets.sources import OpenDataset


def compare_datasets(before: OpenDataset, after: OpenDataset, limit: int) -> DatasetDiff:
    """Count all added, removed and changed cases, and list up to `limit` of each."""
    known = {case.id: (position, _quick_hash(case.fields)) for position, case in enumerate(before.cases())}
    shown: list[CaseChange] = []
    counts: Counter[str] = Counter()
    fields: Counter[str] = Counter()

    def note(change: Literal["added", "removed", "changed"], old: Json, new: Json) -> None:
        names = changed_fields(old, new) if change == "changed" else []
        if change == "changed" and not names:
            return
        fields.update(names)
        counts[change] += 1
        if counts[change] <= limit:
            values = {name: FieldChange(before=old.get(name), after=new.get(name)) for name in names}
            case = new or old
            shown.append(CaseChange(id=case["id"], change=change, input=case.get("input", ""), fields=values))

    with TemporaryFile() as changed:
        offsets: dict[str, int] = {}
        reordered, last = False, -1
        for case in after.cases():
            if not (match := known.pop(case.id, None)):
                note("added", {}, case.fields)
                continue
            reordered, last = reordered or match[0] < last, match[0]
            if match[1] != _quick_hash(case.fields):
                offsets[case.id] = changed.tell()
                changed.write(dumps(case.fields).encode() + b"\n")
        for case in before.cases() if known or offsets else ():
            if case.id in known:
                note("removed", case.fields, {})
            elif case.id in offsets:
                changed.seek(offsets[case.id])
                note("changed", case.fields, loads(changed.readline().decode()))
    return DatasetDiff(
        before=str(before),
        after=str(after),
        added=counts["added"],
        removed=counts["removed"],
        changed=counts["changed"],
        unchanged=before.count - counts["removed"] - counts["changed"],
        reordered=reordered,
        fields=dict(fields.most_common()),
        cases=sorted(shown, key=lambda each: each.change),
    )


def _quick_hash(fields: Json) -> int:
    """Hash a case faster than `digest`. Key order can change the hash, so `changed_fields` confirms a difference."""
    return hash(repr(fields))


def changed_fields(old: Json, new: Json) -> list[str]:
    """Return the names of the fields whose values differ."""
    return [name for name in old | new if not _values_equal(old.get(name), new.get(name))]


def _values_equal(old: Any, new: Any) -> bool:
    """Compare as JSON text does. In Python, 1, 1.0 and True are equal, and NaN differs from itself."""
    return old == new if isinstance(old, str) or old is None else digest(old) == digest(new)
