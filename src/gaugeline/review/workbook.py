"""Writes a queue as an Excel workbook to fill in. Like the labelling page, it shows no target and no score."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from xlsxwriter import Workbook
from xlsxwriter.utility import xl_range_abs

from gaugeline.core.jsonio import as_text
from gaugeline.core.run import Run
from gaugeline.review.subjects import Guideline, Subject, item_token
from gaugeline.verdicts.wording import call_text

MAX_CELL_LENGTH = 16_000  # characters, so that it fits even if each takes two units of UTF-16

# The Chinese heading and the width of each column.
_COLUMNS = {
    "case_id": ("编号", 12),
    "metric": ("指标", 14),
    "question": ("问题", 40),
    "answer": ("回答", 56),
    "evidence": ("依据", 56),
    "label": ("标注", 10),
    "reason": ("原因", 26),
    "comment": ("备注", 26),
    "annotator": ("标注人", 12),
    "repeat": ("重复序号", 9),
    "item": ("条目", 16),
}
_INPUT_COLUMNS = ("label", "reason", "comment", "annotator")
_CHINESE = {name: heading for name, (heading, _) in _COLUMNS.items()} | {
    "Labels": "标注",
    "Rubric": "评分标准",
    "Lists": "选项",
    "pass": "通过",
    "fail": "不通过",
    "Reference": "参考答案",
    "Expected calls": "预期调用",
    "Checks": "约束",
    "Compare with": "对比回答",
    "Scope": "范围",
    "Passes if": "通过条件",
    "Fails if": "不通过条件",
    "If in doubt": "拿不准时",
    "Example": "示例",
    "It should be declined.": "这个问题应当拒答。",
    "It passes unless the other answer is better.": "只要不比对比回答差，就算通过。",
    "Judge this turn:": "评判的轮次：",
    "[It has pictures: see the review page.]": "[含图片，请在标注页面查看。]",
    "[Cut short: the review page has the rest.]": "[内容过长，完整内容请在标注页面查看。]",
}
_MARKUP = re.compile(r"\A(?=<r>)")  # the library would write such a text as markup


def write_workbook(path: Path, run: Run, subjects: Iterable[Subject], reviewer: str, language: str) -> None:
    """Write one row for each subject, and a sheet with the rubrics."""
    with Workbook(path, {"constant_memory": True, "tmpdir": path.parent}) as book:
        _Writer(book, language).write(run, subjects, reviewer)


class _Writer:
    def __init__(self, book: Any, language: str) -> None:
        self._translations = _CHINESE if language == "zh" else {}
        self._labels, self._rubric, self._lists = (
            book.add_worksheet(self._translate(n)) for n in ("Labels", "Rubric", "Lists")
        )
        cell = {"num_format": "@", "text_wrap": True, "valign": "top", "border": 1, "border_color": "#E1E4EA"}
        self._plain = book.add_format(cell)
        self._input = book.add_format(cell | {"bg_color": "#FDF4DD"})
        self._heading = book.add_format(cell | {"bold": True, "bg_color": "#F1F3F6"})
        self._choice_ranges: dict[tuple[str, ...], str] = {}

    def write(self, run: Run, subjects: Iterable[Subject], reviewer: str) -> None:
        sheet, guides, columns = self._labels, {}, list(_COLUMNS)
        self._lists.hide()
        sheet.freeze_panes(1, 0)
        for column, (name, (_, width)) in enumerate(_COLUMNS.items()):
            sheet.set_column(column, column, width)
            sheet.write_string(0, column, self._translate(name), self._heading)
        row = 0
        for row, subject in enumerate(subjects, 1):
            ref = subject.ref
            cells = {"case_id": ref.case_id, "metric": ref.metric, "repeat": str(ref.repeat)}
            cells |= {"item": item_token(run, ref), "annotator": reviewer}
            texts = {
                "question": self._question(subject),
                "answer": _answer(subject),
                "evidence": self._evidence(subject),
            }
            cells |= {name: self._cell_text("\n\n".join(filter(None, parts))) for name, parts in texts.items()}
            for column, name in enumerate(columns):
                sheet.write_string(
                    row, column, cells.get(name, ""), self._input if name in _INPUT_COLUMNS else self._plain
                )
            reasons = tuple(
                f"{code}: {meaning}" if meaning else code for code, meaning in subject.guideline.reasons.items()
            )
            choices = {"validate": "list", "source": self._choice_range(reasons), "show_error": False}
            sheet.data_validation(row, columns.index("reason"), row, columns.index("reason"), choices)
            guides[ref.metric, subject.guideline.version] = subject.guideline
        verdicts = {
            "validate": "list",
            "source": [self._translate("pass"), self._translate("fail")],
            "error_type": "warning",
        }
        sheet.data_validation(1, columns.index("label"), row, columns.index("label"), verdicts)
        self._rubric.set_column(0, 0, 18)
        self._rubric.set_column(1, 1, 110)
        lines = (line for (metric, _), guideline in guides.items() for line in self._rules(metric, guideline))
        for row, (title, text) in enumerate(lines):
            self._rubric.write_string(row, 0, self._translate(title), self._heading)
            self._rubric.write_string(row, 1, self._cell_text(text), self._plain if title else self._heading)

    def _choice_range(self, choices: tuple[str, ...]) -> str:
        """Store a drop-down list in the hidden sheet. An inline list allows no commas and only 255 characters."""
        if choices not in self._choice_ranges:
            row = len(self._choice_ranges)
            for column, choice in enumerate(choices):
                self._lists.write_string(row, column, self._cell_text(choice))
            self._choice_ranges[choices] = f"='{self._lists.name}'!{xl_range_abs(row, 0, row, len(choices) - 1)}"
        return self._choice_ranges[choices]

    def _rules(self, metric: str, guideline: Guideline) -> Iterator[tuple[str, str]]:
        yield "", f"■ {metric}"  # the mark keeps a name such as `label` from being read as a heading
        if guideline.pairwise:
            yield "Passes if", self._translate("It passes unless the other answer is better.")
        if rubric := guideline.rubric:
            parts = {"Scope": rubric.scope, "Passes if": rubric.pass_rule, "Fails if": rubric.fail_rule}
            for title, rules in (parts | {"If in doubt": rubric.tie_breaker}).items():
                yield from ((title, rule) for rule in rules)
            for each in rubric.examples:
                yield "Example", "\n".join(filter(None, (each.input, *each.evidence, each.answer, f"→ {each.label}")))

    def _question(self, subject: Subject) -> Iterator[str]:
        case = subject.case
        yield from (f"[{turn.get('role')}] {turn.get('content') or ''}" for turn in case.history)
        yield case.input
        yield from (f"{name}: {as_text(value)}" for name, value in subject.columns.items())
        if case.images:
            yield self._translate("[It has pictures: see the review page.]")

    def _evidence(self, subject: Subject) -> Iterator[str]:
        case = subject.case
        if case.followups and isinstance(subject.turn, int):
            yield f"{self._translate('Judge this turn:')} {subject.turn}"
        if case.kind == "negative":
            yield self._translate("It should be declined.")
        titled = {
            "Compare with": [subject.other_answer] if subject.other_answer else [],
            "Reference": subject.references,
            "Expected calls": [call_text(str(c.get("name")), c.get("arguments", {})) for c in case.expected_calls],
            "Checks": list(map(as_text, case.checks)),
        }
        yield from (f"[{self._translate(title)}] {text}" for title, texts in titled.items() for text in texts)
        yield from (f"[{document.id}] {document.text}" for document in subject.documents)

    def _cell_text(self, text: str) -> str:
        """Shorten and escape a text so that a cell can hold it."""
        if len(text) > MAX_CELL_LENGTH:
            text = f"{text[:MAX_CELL_LENGTH]}\n{self._translate('[Cut short: the review page has the rest.]')}"
        return _MARKUP.sub(" ", text)

    def _translate(self, text: str) -> str:
        return self._translations.get(text, text)


def _answer(subject: Subject) -> Iterator[str]:
    for number, turn in enumerate(subject.answer.turns or [subject.answer]):
        if number:
            yield f"[user] {turn.asked}"
        for call in turn.tool_calls:
            yield call_text(call.name, call.arguments) + (f" → {call.result}" if call.result else "")
        yield turn.output
