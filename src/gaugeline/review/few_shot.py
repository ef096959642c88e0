"""Adds answers that a judge got wrong to its rubric file, as few-shot examples."""

import json
import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.nodes import Node

from gaugeline.core.errors import InputError, Location
from gaugeline.core.files import read_text
from gaugeline.core.label import Consensus, ScoreRef
from gaugeline.core.messages import msg
from gaugeline.core.run import CaseRecord, Run
from gaugeline.db.store import Store
from gaugeline.lib.tables.writing import atomic_write
from gaugeline.review.models import ExamplesAdded
from gaugeline.review.validation import is_own_verdict, labelled_answers
from gaugeline.runs.queries.labels import LabelQueries
from gaugeline.scorers.base import documents_for
from gaugeline.scorers.judging.rubric import Example, Rubric, read_rubric
from gaugeline.verdicts.arrays import NO_REASON
from gaugeline.verdicts.labels import label_comment

MAX_EXAMPLE_LENGTH = 4_000  # characters in an example, which every later call to the judge pays for
_NOT_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


def add_examples(store: Store, run: Run, metric: str, path: Path, case_ids: list[str], limit: int) -> ExamplesAdded:
    """Append the misjudged answers of `case_ids` to the rubric, or else the `limit` most useful ones."""
    rubric = read_rubric(path)
    wrong = list(_misjudged(store, run, metric))
    if unknown := [each for each in case_ids if each not in {record.case.id for record, _, _ in wrong}]:
        hint = msg("`gaugeline judge audit {run}` lists the cases on which it does.", run=run.id)
        message = "the judge of {metric!r} does not disagree with a human label on case {case!r}"
        raise InputError(message, code="case_not_misjudged", metric=metric, case=unknown[0], hint=hint)
    usable: dict[str, tuple[Example, Consensus]] = {}
    unfit = []
    for record, ref, label in wrong:
        case, answer = record.case, record.answers[ref.repeat]
        if (case_ids and case.id not in case_ids) or rubric.has_example(case.input, answer.output):
            continue
        example = _example(rubric, record, ref, label)
        unsupported = case.history or case.followups or case.images or answer.tool_calls or not answer.output.strip()
        if unsupported or sum(map(len, (example.input, example.answer, *example.evidence))) > MAX_EXAMPLE_LENGTH:
            unfit.append(case.id)
        else:
            usable.setdefault(case.id, (example, label))
    chosen = _most_useful(usable)[: len(case_ids) or limit]
    if chosen:
        _append(path, rubric, [usable[case_id][0] for case_id in chosen])
    return ExamplesAdded(
        rubric=str(path), added=chosen, left=len(usable) - len(chosen), unfit=list(dict.fromkeys(unfit))
    )


def _misjudged(store: Store, run: Run, metric: str) -> Iterator[tuple[CaseRecord, ScoreRef, Consensus]]:
    consensus = {ref: label for ref, label in LabelQueries.of(store).consensus(run).items() if ref.metric == metric}
    for record, ref, label, score in labelled_answers(store, run, consensus):
        if score and is_own_verdict(score) and score.passed != label.passed:
            yield record, ref, label


def _most_useful(usable: dict[str, tuple[Example, Consensus]]) -> list[str]:
    """Alternate failures and passes. Random labels come last, because judge validation needs them more."""
    ordered = sorted(
        usable, key=lambda each: (usable[each][1].probability is not None, not usable[each][0].reason, each)
    )
    sides = ([each for each in ordered if usable[each][1].passed is passed] for passed in (False, True))
    return [each for pair in zip_longest(*sides) for each in pair if each is not None]


def _example(rubric: Rubric, record: CaseRecord, ref: ScoreRef, label: Consensus) -> Example:
    case, answer = record.case, record.answers[ref.repeat]
    evidence = [f"[{each.id}] {each.text}" for each in documents_for(case, answer)]
    grades = [each for each in rubric.scale.labels if each.passed is label.passed]
    # A label says only pass or fail, so use the grade that is nearest to the threshold.
    nearest = (min if label.passed else max)(grades, key=lambda each: each.value or 0)
    return Example(
        input=case.input,
        answer=answer.output,
        evidence=evidence + (list(case.references) if rubric.shows_reference else []),
        label=nearest.name,
        reason=label_comment(label)
        or rubric.reasons.get(label.reason)
        or ("" if label.reason == NO_REASON else label.reason),
    )


def _append(path: Path, rubric: Rubric, examples: list[Example]) -> None:
    """Insert the examples as text, so that the file's comments and layout are preserved."""
    text = read_text(path)
    ending = "\r\n" if "\r\n" in text else "\n"
    text = _with_examples(text.replace("\r\n", "\n").removesuffix("\n") + "\n", examples)
    with atomic_write(path.resolve()) as temporary:
        temporary.write_text(text, encoding="utf-8", newline=ending)
        try:
            intact = read_rubric(temporary).model_dump() == rubric.model_dump() | {
                "examples": [each.model_dump() for each in (*rubric.examples, *examples)]
            }
        except InputError:
            intact = False
        if not intact:
            hint = "Write it with one `key: value` to a line, as `gaugeline rubric copy` does."
            message = "examples cannot be added to a rubric in this layout"
            raise InputError(message, code="rubric_layout_unsupported", where=Location(path), hint=hint)


def _with_examples(text: str, examples: list[Example]) -> str:
    entries = [[f"{key}: {_quoted(value)}" for key, value in each if value or key == "answer"] for each in examples]

    def block(indent: int) -> str:
        margin = " " * indent
        return "".join(f"{margin}- " + f"\n{margin}  ".join(entry) + "\n" for entry in entries)

    root = YAML(typ="safe", pure=True).compose(text)
    key, listed = next(((key, value) for key, value in root.value if key.value == "examples"), (None, None))
    if key is None or listed is None:
        return f"{text}{' ' * root.start_mark.column}examples:\n{block(root.start_mark.column + 2)}"
    if not (isinstance(listed.value, list) and listed.value):  # nothing yet, `null` or `[]`
        start, end = (
            (listed.start_mark.index, listed.end_mark.index) if listed.value != "" else (key.end_mark.index,) * 2
        )
        text = text[:start] + text[end:]
        at, new = text.index("\n", key.end_mark.index) + 1, block(key.start_mark.column + 2)
    elif listed.flow_style:
        at, new = listed.value[-1].end_mark.index, "".join(", {" + ", ".join(entry) + "}" for entry in entries)
    else:
        at, new = text.index("\n", _end_of(listed) - 1) + 1, block(listed.start_mark.column)
    return text[:at] + new + text[at:]


def _end_of(node: Node) -> int:
    """Return where a node's last value ends. Its own end mark would include any comment on the next key."""
    if isinstance(node.value, list) and node.value and not getattr(node, "flow_style", None):
        last = node.value[-1]
        return _end_of(last[1] if isinstance(last, tuple) else last)
    return int(node.end_mark.index)


def _quoted(value: object) -> str:
    return _NOT_IN_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))
