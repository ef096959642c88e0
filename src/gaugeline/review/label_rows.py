"""The columns of a label file, and the words that people write for pass and fail."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gaugeline.core.errors import InputError, Location, Problems
from gaugeline.lib.tables.reading import open_table
from gaugeline.review.instructions import Guide
from gaugeline.scorers.judging.rubric import Scale, normalize_label

MAX_ROWS = 200_000

_NAMES = {
    "item": "条目",
    "case_id": "sample_id id 编号 用例编号 样本编号",
    "metric": "指标 评测维度 维度",
    "annotator": "reviewer rater 标注人 标注员 评审人 审核人",
    "label": "verdict 标注 标注结果 结论 判定",
    "repeat": "重复 重复序号",
    "reason": "reason_code 原因 原因代码",
    "comment": "comments note notes 备注 说明",
    "dataset": "数据集",
}
_COLUMNS = {normalize_label(name): column for column, others in _NAMES.items() for name in (column, *others.split())}
_PASS_OR_FAIL = Scale.of(["pass", "fail", "unsure"], None)
_SHORT = {normalize_label(word): True for word in "1 y ok p ✓ ✔ √ ✅ 对".split()}  # noqa: SIM905
_SHORT |= {normalize_label(word): False for word in "0 n f x ✗ ✘ × ❌ 错".split()}  # noqa: SIM905


class Row(NamedTuple):
    where: Location
    cells: defaultdict[str, str]


def _column(heading: str) -> str | None:
    """A remark in brackets does not count, as in `label (pass/fail)`."""
    return _COLUMNS.get(normalize_label(re.split(r"[(（]", heading)[0].replace("-", "")))


def label_rows(path: Path, by: str | None, problems: Problems) -> Iterator[Row]:
    with open_table(path, lambda heading: bool(_column(heading)), problems) as table:
        columns: dict[tuple[str, ...], dict[str, str]] = {}
        if table.header:
            _headings(table.header, Location(path, table.header_line), complete=True, by=by)
        for count, (line, values) in enumerate(table.rows):
            where = Location(path, line)
            if count >= MAX_ROWS:
                raise InputError(f"a label file can have at most {MAX_ROWS:,} rows", where=where)
            if (names := tuple(values)) not in columns:
                columns[names] = _headings(names, where, complete=False, by=by)
            cells = {column: values[heading] for column, heading in columns[names].items()}
            texts = {column: str(cell).strip() for column, cell in cells.items() if cell is not None}
            if any(texts.values()):
                yield Row(where, defaultdict(str, texts))


def _headings(headings: Sequence[str], where: Location, *, complete: bool, by: str | None) -> dict[str, str]:
    """By column. Its own name wins over another."""
    found: defaultdict[str | None, list[str]] = defaultdict(list)
    for heading in headings:
        found[_column(heading)].append(heading)
    chosen = {}
    for column in _NAMES.keys() & found.keys():
        best = [each for each in found[column] if normalize_label(each) == normalize_label(column)] or found[column]
        if len(best) > 1:
            raise InputError(f"both {best[0]!r} and {best[1]!r} could be the column `{column}`", where=where)
        chosen[column] = best[0]
    needed = ["label", *(() if "item" in chosen else ("case_id",)), *(() if by else ("annotator",))]
    if complete and (missing := [column for column in needed if column not in chosen]):
        hint = "A label file has the columns case_id, metric, annotator (or give --by NAME) and label."
        raise InputError(f"the file has no column `{missing[0]}`", where=where, hint=hint)
    return chosen


def verdict_of(text: str, guide: Guide) -> bool | None:
    """None for a label that declines to decide."""
    scales = [guide.rubric.scale] if guide.rubric and not guide.pairwise else []
    for scale in (*scales, _PASS_OR_FAIL):
        if found := scale.find(text):
            return found.passed
    if (key := normalize_label(text)) not in _SHORT:
        raise InputError(f"{text[:80]!r} is not a label", hint="Write pass or fail, or 通过 or 不通过.")
    return _SHORT[key]
