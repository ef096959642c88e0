"""Answers that are known to be right or wrong, on which a judge can be tried."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gaugeline.core.answer import Answer
from gaugeline.core.case import Case
from gaugeline.lib.text.phrases import normalize_for_search
from gaugeline.scorers.judging.panel import JudgeScorer
from gaugeline.scorers.judging.rubric import Rubric, language_of

# For a case whose reference all the others share.
OFF_TOPIC = {"en": "Penguins live in the southern hemisphere.", "zh": "企鹅主要生活在南半球。"}


class Known(NamedTuple):
    case: Case
    answer: Answer
    right: bool


def from_references(cases: Sequence[Case]) -> Iterator[Known]:
    """A case's own reference is right, and an unrelated one of another case is wrong."""
    for place, case in enumerate(cases):
        others = (other.references[0] for other in (*cases[place + 1 :], *cases[:place]))
        wrong = next((text for text in others if _unrelated(text, case.references)), None)
        yield Known(case, Answer(case.references[0]), right=True)
        yield Known(case, Answer(wrong or OFF_TOPIC[language_of(case.input)]), right=False)


def from_examples(rubric: Rubric) -> Iterator[Known]:
    for example in rubric.examples:
        label = rubric.scale.find(example.label)
        if label and label.value is not None and example.answer.strip():
            evidence = {"reference" if rubric.shows_reference else "context": example.evidence}
            fields = {"id": "example", "input": example.input, **(evidence if example.evidence else {})}
            yield Known(Case(fields), Answer(example.answer), right=bool(label.passed))


def with_plain_reference(panel: JudgeScorer, case: Case) -> bool:
    """Whether the case's reference can stand as its whole answer."""
    simple = case.kind != "negative" and not (case.followups or case.expected_calls)
    return simple and bool(case.references and case.references[0].strip()) and panel.applies(case)


def _unrelated(text: str, references: Sequence[str]) -> bool:
    said, *accepted = (normalize_for_search(each, fold_case=True) for each in (text, *references))
    return not any(said in each or each in said for each in accepted)
