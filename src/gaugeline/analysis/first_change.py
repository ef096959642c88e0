"""Where a regressed answer first parts from the baseline's: in what was retrieved, called, said, or only how."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from gaugeline.analysis.explanation_shapes import Example, Layer, LayerGroup
from gaugeline.analysis.shapes import CaseChange
from gaugeline.core.answer import Answer
from gaugeline.core.run import Run
from gaugeline.store import Store

SCORERS_OF_FORM = ("json", "length", "instructions")
QUESTION_LENGTH = 40
MAX_EXAMPLES = 3  # of each layer
EXAMPLE_LENGTH, LEAD = 100, 20  # characters in all, and before the first difference

# A number with its sign and decimals, Chinese characters, a word, or a symbol that is no punctuation or markup.
_WORD = re.compile(r"(?:-(?<![^\s:=(]-))?\d+(?:\.\d+)?|[\u3400-\u9fff]+|[^\W\d_\u3400-\u9fff]+|[+<=>%$¥€£✓✗]")
_SPACE_IN_CHINESE = re.compile(r" (?<=[\u3400-\u9fff] )(?=[\u3400-\u9fff])")
_WORD_OR_CHARACTER = re.compile(r"[\u3400-\u9fff]|[^ ]+")


def group_by_layer(store: Store, base: Run, candidate: Run, regressions: Sequence[CaseChange]) -> list[LayerGroup]:
    """Sets the layer and the question of each. Answers are read a page at a time."""
    of_form = {name for name, spec in candidate.suite.metrics.items() if spec.scorer in SCORERS_OF_FORM}
    olds = store.results.answers(base, (change.base_slot for change in regressions))
    news = store.results.records(candidate, (change.candidate_slot for change in regressions), signatures={})
    counts: Counter[Layer] = Counter()
    examples: defaultdict[Layer, list[Example]] = defaultdict(list)
    for change, old, new in zip(regressions, olds, news, strict=True):
        before, after = _answers(base, old), _answers(candidate, new.answers)
        asked = new.case.input
        change.question = " ".join(asked[:QUESTION_LENGTH].split()) + "…" * (len(asked) > QUESTION_LENGTH)
        change.layer = layer = first_changed(before, after, only_form_failed=of_form.issuperset(change.reasons))
        counts[layer] += 1
        if counts[layer] <= MAX_EXAMPLES:
            examples[layer].append(_example(change.case_id, layer, before[0], after[0]))
    return [LayerGroup(layer=layer, cases=cases, examples=examples[layer]) for layer, cases in counts.most_common()]


def first_changed(before: Sequence[Answer], after: Sequence[Answer], *, only_form_failed: bool) -> Layer:
    """Each side has a case's repeats. What merely varies between repeats has not changed."""

    def changed(trait: Callable[[Answer], object]) -> bool:
        return set(map(trait, before)).isdisjoint(map(trait, after))

    if all(answer.documents is not None for answer in (*before, *after)) and changed(_retrieved):
        return "retrieval"
    if changed(_called):
        return "tools"
    if not changed(_said):
        return "scoring"
    if not changed(_wording):
        return "format"
    if not only_form_failed:
        return "generation"
    old, new = (set(_WORD_OR_CHARACTER.findall(_wording(side[0]))) for side in (before, after))
    return "format" if 2 * len(old & new) >= len(old) else "generation"


def call_text(name: str, arguments: object) -> str:
    """With its keys in order, so that only a real change differs."""
    return f"{name}({json.dumps(arguments, ensure_ascii=False, sort_keys=True)})"


def _answers(run: Run, by_repeat: dict[int, Answer]) -> list[Answer]:
    return [answer for repeat, answer in by_repeat.items() if repeat <= run.repeats and not answer.error]


def _retrieved(answer: Answer) -> object:
    return tuple(document for turn in (*answer.turns, answer) for document in turn.documents or ())


def _called(answer: Answer) -> object:
    return tuple((call_text(call.name, call.arguments), call.result) for call in answer.tool_calls)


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
            lambda answer: " | ".join(each.text for turn in (answer, *answer.turns) for each in turn.documents or ()),
        ],
        "tools": [
            lambda answer: ", ".join(call_text(call.name, call.arguments) for call in answer.tool_calls),
            lambda answer: " | ".join(str(call.result) for call in answer.tool_calls),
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
