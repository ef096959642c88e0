"""Finds the layer at which each regressed case went wrong. A layer is blamed only on evidence that it got worse."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gaugeline.core.answer import Answer
from gaugeline.core.run import Run
from gaugeline.db.store import Store
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.verdicts.explanation_shapes import Example, Layer, LayerGroup
from gaugeline.verdicts.figures import ECHO
from gaugeline.verdicts.shapes import CaseChange

if TYPE_CHECKING:  # views import this module, and need not load NumPy
    from gaugeline.verdicts.evidence import Evidence

SCORERS_OF_FORM = ("json", "length", "instructions")
LAYER_OF_SCORER: dict[str, Layer] = {"retrieval": "retrieval", "tool_calls": "tools"}
REFUSALS = ("over_refusal", "missed_refusal", "content_filtered")  # reason codes
QUESTION_LENGTH = 40
MAX_EXAMPLES = 3  # of each layer
EXAMPLE_LENGTH, LEAD = 100, 20  # characters in all, and before the first difference

# A number with its sign and decimals, Chinese characters, a word, or a symbol that is no punctuation or markup.
_WORD = re.compile(r"(?:-(?<![^\s:=(]-))?\d+(?:\.\d+)?|[\u3400-\u9fff]+|[^\W\d_\u3400-\u9fff]+|[+<=>%$¥€£✓✗]")
_SPACE_IN_CHINESE = re.compile(r" (?<=[\u3400-\u9fff] )(?=[\u3400-\u9fff])")
_WORD_OR_CHARACTER = re.compile(r"[\u3400-\u9fff]|[^ ]+")


@dataclass
class Regression:
    """One regressed case. Each run has an answer for each repeat."""

    before: Sequence[Answer]
    after: Sequence[Answer]
    references: Sequence[str]
    reasons: set[str]  # the reason codes of the metrics that it now fails
    scorers: set[str]  # the scorers of those metrics
    only_judged: bool  # a judge scores each of those metrics
    fell: dict[Layer, bool]  # for each layer that has a metric of its own on this case: whether its score fell

    def changed(self, trait: Callable[[Answer], object]) -> bool:
        """What merely varies between repeats has not changed."""
        return set(map(trait, self.before)).isdisjoint(map(trait, self.after))

    @property
    def documents_changed(self) -> bool:
        return all(each.documents is not None for each in (*self.before, *self.after)) and self.changed(_retrieved)

    def lost_reference(self, source: Callable[[Answer], str]) -> bool:
        """Whether that source held a reference in every repeat of the baseline, and in none of the candidate."""
        wanted = [text.casefold() for text in map(str.strip, self.references) if len(text) > 1]

        def holds(answer: Answer) -> bool:
            found = source(answer).casefold()
            return any(text in found for text in wanted)

        return all(map(holds, self.before)) and not any(map(holds, self.after))


def group_by_layer(
    store: Store, base: Run, candidate: Run, evidence: "Evidence", changes: Sequence[CaseChange]
) -> list[LayerGroup]:
    """Sets the layer and the question of each change. Answers are read a page at a time."""
    specs = candidate.suite.metrics
    olds = ResultQueries.of(store).answers(base, (change.base_slot for change in changes))
    news = ResultQueries.of(store).records(candidate, (change.candidate_slot for change in changes), signatures={})
    groups: dict[Layer, LayerGroup] = {}
    reasons: defaultdict[Layer, Counter[str]] = defaultdict(Counter)
    for change, old, new in zip(changes, olds, news, strict=True):
        case = Regression(
            before=_answers(base, old),
            after=_answers(candidate, new.answers),
            references=new.case.references,
            reasons=set(change.reasons.values()),
            scorers={specs[name].scorer if name in specs else "" for name in change.reasons},
            only_judged=all(name in candidate.judged for name in change.reasons),
            fell=_layer_scores_fell(evidence, change.candidate_slot),
        )
        change.question = _opening(new.case.input)
        change.layer = layer = layer_of(case)
        group = groups.setdefault(layer, LayerGroup(layer=layer, cases=0, examples=[]))
        group.cases += 1
        reasons[layer].update(case.reasons)
        group.documents_changed += layer != "retrieval" and case.documents_changed
        group.calls_changed += layer != "tools" and case.changed(_called)
        if group.cases <= MAX_EXAMPLES:
            group.examples.append(_example(change.case_id, layer, case.before[0], case.after[0]))
    for layer, group in groups.items():
        group.reasons = dict(sorted(reasons[layer].items(), key=lambda item: (-item[1], item[0])))
    return sorted(groups.values(), key=lambda group: -group.cases)


def add_questions(store: Store, candidate: Run, changes: Sequence[CaseChange]) -> None:
    """Sets the question of each change, for those that `group_by_layer` does not read."""
    records = ResultQueries.of(store).records(candidate, (change.candidate_slot for change in changes), signatures={})
    for change, record in zip(changes, records, strict=True):
        change.question = _opening(record.case.input)


def layer_of(case: Regression) -> Layer:
    refused = not case.reasons.isdisjoint(REFUSALS)
    # A filter that declines a question at once retrieves and calls nothing, which is no fault of those layers.
    declined_at_once = refused and not any(_retrieved(each) or each.tool_calls for each in case.after)
    same_answer = not case.changed(_said)
    if not declined_at_once and (layer := next(_layers_at_fault(case, same_answer=same_answer), None)):
        return layer
    if same_answer:
        return "scoring"
    if refused:
        return "refusal"
    if not case.changed(_wording):
        return "format"
    if not case.scorers.issubset(SCORERS_OF_FORM):
        return "generation"
    old, new = (set(_WORD_OR_CHARACTER.findall(_wording(side[0]))) for side in (case.before, case.after))
    return "format" if 2 * len(old & new) >= len(old) else "generation"


def _layers_at_fault(case: Regression, *, same_answer: bool) -> Iterator[Layer]:
    """The layers before the answer that the evidence points to. That one merely changed is no evidence."""
    # If the answer is the same and a rule now fails it, only what came with the answer can have moved the score.
    moved_the_score = same_answer and not case.only_judged
    only_retrieval_failed = case.scorers == {"retrieval"}
    unmeasured_loss = case.documents_changed and (moved_the_score or case.lost_reference(_document_texts))
    if only_retrieval_failed or case.fell.get("retrieval", unmeasured_loss):
        yield "retrieval"
    # A metric of tool calls sees the calls, but not their results.
    if case.fell.get("tools") or (case.changed(_called) and (moved_the_score or case.lost_reference(_tool_results))):
        yield "tools"


def _layer_scores_fell(evidence: "Evidence", row: int) -> dict[Layer, bool]:
    layout, base, candidate = evidence.layout, evidence.base, evidence.candidate
    fell: dict[Layer, bool] = {}
    for column, name in enumerate(layout.metrics):
        spec = layout.suite.metrics.get(name)
        # Precision falls whenever more documents are retrieved, even if the right ones are all still there.
        if not spec or spec.scorer not in LAYER_OF_SCORER or spec.options.get("measure") == "precision":
            continue
        echoes = candidate.failed[row, column].any() and candidate.reason(row, column) == ECHO
        if base.scored[row, column].any() and candidate.scored[row, column].any() and not echoes:
            layer = LAYER_OF_SCORER[spec.scorer]
            fell[layer] = fell.get(layer, False) or bool(candidate.means[row, column] < base.means[row, column])
    return fell


def _opening(question: str) -> str:
    return " ".join(question[:QUESTION_LENGTH].split()) + "…" * (len(question) > QUESTION_LENGTH)


def call_text(name: str, arguments: object) -> str:
    """With its keys in order, so that only a real change differs."""
    return f"{name}({json.dumps(arguments, ensure_ascii=False, sort_keys=True)})"


def _answers(run: Run, by_repeat: dict[int, Answer]) -> list[Answer]:
    return [answer for repeat, answer in by_repeat.items() if repeat <= run.repeats and not answer.error]


def _retrieved(answer: Answer) -> object:
    return tuple(document for turn in (*answer.turns, answer) for document in turn.documents or ())


def _called(answer: Answer) -> object:
    return tuple((call_text(call.name, call.arguments), call.result) for call in answer.tool_calls)


def _document_texts(answer: Answer) -> str:
    return " | ".join(each.text for turn in (answer, *answer.turns) for each in turn.documents or ())


def _tool_results(answer: Answer) -> str:
    return " | ".join(str(call.result) for call in answer.tool_calls if call.result is not None)


def _said(answer: Answer) -> str:
    return "\n".join(turn.output for turn in answer.turns) if answer.turns else answer.output


def _wording(answer: Answer) -> str:
    # This is NFKC, which in one step is many times slower on Chinese.
    plain = unicodedata.normalize("NFC", unicodedata.normalize("NFKD", _said(answer)))
    return _SPACE_IN_CHINESE.sub("", " ".join(_WORD.findall(plain.casefold())))


def _example(case_id: str, layer: Layer, old: Answer, new: Answer) -> Example:
    ways: dict[Layer, list[Callable[[Answer], str]]] = {
        "retrieval": [
            lambda answer: ", ".join(document.id for document in answer.documents or ()),
            _document_texts,
        ],
        "tools": [
            lambda answer: ", ".join(call_text(call.name, call.arguments) for call in answer.tool_calls),
            _tool_results,
        ],
    }
    shown = next((way for way in ways.get(layer, ()) if way(old) != way(new)), _said)
    before, after = around_difference(shown(old), shown(new), EXAMPLE_LENGTH)
    return Example(case_id=case_id, before=before, after=after)


def around_difference(old: str, new: str, most: int) -> tuple[str, str]:
    """At most that many characters of each, from shortly before they part."""
    from rapidfuzz.distance import Prefix  # slow to import, and a run with no baseline needs none of it

    shared = Prefix.similarity(old, new) if old != new and max(len(old), len(new)) > most else 0
    start = shared - LEAD if shared > 2 * LEAD else 0
    before, after = (
        "…" * (start > 0) + text[start : start + most] + "…" * (len(text) > start + most) for text in (old, new)
    )
    return before, after
