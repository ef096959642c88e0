"""What a judge is asked. Texts of the case and the answer stand whole, inside fences that they cannot close."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gaugeline.core.answer import Answer, ToolCall
from gaugeline.core.case import TRACE_COMPLAINT, TRACE_OUTPUT, Case
from gaugeline.core.jsonio import as_text, digest, dumps
from gaugeline.scorers.base import documents_for
from gaugeline.scorers.judging.rubric import Rubric
from gaugeline.scorers.judging.wording import WORDING, Wording
from gaugeline.scorers.turns import last_exchange
from gaugeline.targets.models import Question

_OF_A_COMPLAINT = {"earlier": TRACE_OUTPUT, "complaint": TRACE_COMPLAINT}


@dataclass(frozen=True, slots=True)
class Prompt:
    text: str
    material: str  # all that came from the case or an answer, in which a verdict may have been planted
    images: list[str]

    @property
    def question(self) -> Question:
        fields = {"id": "judge", "input": self.text} | ({"images": self.images} if self.images else {})
        return Question(Case(fields), user=self.text)


@dataclass(frozen=True, slots=True)
class _Part:
    kind: str  # a key of Wording.parts; or "note" for a sentence of ours, which needs no fence
    text: str
    side: str = ""  # "A" or "B" in a comparison


def grading(rubric: Rubric, codes: Mapping[str, str], case: Case, answer: Answer) -> Prompt:
    words = WORDING[rubric.written_in]
    parts = [*_asked(words, case, answer, rubric.shows_reference), *_answered(words, case, answer)]
    if "complaint" in rubric.needs:
        parts += [_Part(kind, str(case[column])) for kind, column in _OF_A_COMPLAINT.items() if case.get(column)]
    best_first = sorted(rubric.scale.labels, key=lambda label: -1 if label.value is None else label.value, reverse=True)
    explained = rubric.scale.graded or any(label.meaning for label in best_first)
    sections = [
        *_rules(words, rubric),
        _listed(words.grades, [_glossed(label.name, label.meaning) for label in best_first if explained]),
        _listed(words.codes, [_glossed(code, meaning) for code, meaning in codes.items()]),
        _examples(words, rubric),
    ]
    labels = ", ".join(label.name for label in best_first)
    reply = words.reply.format(labels=labels, code=words.code if codes else "")
    return _prompt(words, words.grading, sections, parts, reply, case)


def comparing(rubric: Rubric, case: Case, first: Answer, second: Answer, *, with_reference: bool) -> Prompt:
    words = WORDING[rubric.written_in]
    # Turns and documents that both answers share are shown once.
    parts = list(_asked(words, case, None, with_reference and rubric.shows_reference))
    shared = documents_for(case, first) == documents_for(case, second)
    parts += _documents(words, case, first, "") if shared else ()
    for side, answer in (("A", first), ("B", second)):
        if case.followups:
            parts.append(_Part("turns", _transcript(last_exchange(case, answer)), side))
        parts += () if shared else _documents(words, case, answer, side)
        parts += _reply(words, answer, side)
    reply = words.reply.format(labels=words.choice, code="")
    return _prompt(words, words.comparing, _rules(words, rubric), parts, reply, case)


def _prompt(words: Wording, task: str, sections: list[str], parts: list[_Part], reply: str, case: Case) -> Prompt:
    material = "\n".join(part.text for part in parts if part.kind != "note")
    mark = digest(material)[:16]  # no text can hold its own digest
    opening = f"{task}\n{words.ground_rules.format(mark=mark)}"
    fenced = [_fenced(words, part, mark) for part in parts]
    return Prompt(
        "\n\n".join(filter(None, [opening, *sections, f"## {words.material}", *fenced, reply])), material, case.images
    )


def _fenced(words: Wording, part: _Part, mark: str) -> str:
    if part.kind == "note":
        return f"{part.side}: {part.text}" if part.side else part.text
    tag = "-".join(filter(None, (part.kind, part.side, mark)))
    return f"### {words.parts[part.kind]} {part.side}".rstrip() + f"\n<{tag}>\n{part.text}\n</{tag}>"


def _rules(words: Wording, rubric: Rubric) -> list[str]:
    return [
        "\n".join([f"## {words.scope.format(metric=rubric.metric)}", *rubric.scope]),
        _listed(words.pass_rule, rubric.pass_rule),
        _listed(words.fail_rule, rubric.fail_rule),
        _listed(words.tie_breaker, rubric.tie_breaker),
    ]


def _examples(words: Wording, rubric: Rubric) -> str:
    shown = [
        words.example.format(**dict(example) | {"evidence": " ".join(example.evidence) or "-"}).rstrip()
        for example in rubric.examples
    ]
    return f"### {words.examples}\n" + "\n\n".join(shown) if shown else ""


def _listed(heading: str, items: list[str]) -> str:
    return "\n- ".join([f"### {heading}", *items]) if items else ""


def _glossed(name: str, meaning: str) -> str:
    return f"{name}: {meaning}" if meaning else name


def _asked(words: Wording, case: Case, answer: Answer | None, with_reference: bool) -> Iterator[_Part]:
    last = last_exchange(case, answer or Answer())
    if last.history and (answer or not case.followups):
        yield _Part("turns", _transcript(last))
    yield _Part("input", last.input)
    if case.images:
        yield _Part("note", words.images)
    if case.kind == "negative":
        yield _Part("note", words.must_decline)
    if case.checks:
        yield _Part("constraints", "\n".join(map(as_text, case.checks)))
    if case.tools:
        yield _Part("tools", "\n".join(dumps({k: v for k, v in tool.items() if k != "result"}) for tool in case.tools))
    if with_reference:
        yield from (_Part("reference", reference) for reference in case.references)


def _answered(words: Wording, case: Case, answer: Answer) -> list[_Part]:
    return [*_documents(words, case, answer, ""), *_reply(words, answer, "")]


def _documents(words: Wording, case: Case, answer: Answer, side: str) -> Iterator[_Part]:
    if documents := documents_for(case, answer):
        yield _Part("documents", "\n\n".join(f"[{each.id}] {each.text}" for each in documents), side)
    elif answer.documents is not None:
        yield _Part("note", words.no_documents, side)


def _reply(words: Wording, answer: Answer, side: str) -> Iterator[_Part]:
    if answer.tool_calls:
        yield _Part("calls", "\n".join(map(_call, answer.tool_calls)), side)
    yield _Part("answer", answer.output, side)
    if answer.filtered:
        yield _Part("note", words.filtered, side)


def _call(call: ToolCall) -> str:
    return f"{call.name}({dumps(call.arguments)})" + ("" if call.result is None else f" -> {call.result}")


def _transcript(case: Case) -> str:
    lines = []
    for message in case.history:
        content = message.get("content") or ""
        calls = f" {dumps(message['tool_calls'])}" if message.get("tool_calls") else ""
        lines.append(f"[{message.get('role')}] {as_text(content)}{calls}")
    return "\n".join(lines)
