"""A short report for a pull request, verdict first.

Every text that a user or a model wrote stands in a code span. There GitHub and GitLab read no markup, mention, issue
number, link or emoji, which a backslash would not prevent.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from gaugeline.core.sentences import Sentence
from gaugeline.reports import models
from gaugeline.reports.examples import ExampleCase, failed_cases, read_changed_cases
from gaugeline.reports.excerpts import largest_parts, worst_rows
from gaugeline.reports.files import ReportInput
from gaugeline.ui import numbers
from gaugeline.ui.translation import Translator
from gaugeline.verdicts import wording
from gaugeline.verdicts.models import Comparison, Difference, Figure, Parts, RuleOutcome
from gaugeline.verdicts.wording import verdict_word

MAX_BYTES = 60_000  # a comment on GitHub takes 65,536 characters
MAX_RULES = 20
MAX_ROWS = 12
MAX_PARTS = 5
MAX_CASES = 10
_MARKS = {"pass": "✅", "review": "⚠️", "block": "⛔"}
_NUMBER = r"[+<>-]?[0-9][0-9,.]*"
_FIGURE = re.compile(rf"([=<] )?{_NUMBER}(%| m?s)?|\[{_NUMBER}, {_NUMBER}\]")


def write_markdown(subject: ReportInput, file: BinaryIO, language: str | None) -> None:
    words = subject.translator(language)
    room = MAX_BYTES
    for line in _comparison(subject, words) if subject.base else _run(subject, words):
        if (room := room - len(data := f"{line}\n".encode())) < 0:
            file.write("\n…\n".encode())
            return
        file.write(data)


def code(text: str, most: int = 80) -> str:
    """One line that is safe in a table's cell too: a bar would end the cell, so its full-width form stands in."""
    shown = " ".join(text.split())
    shown = shown[:most] + "…" * (len(shown) > most)
    shown = "".join("\ufffd" if unicodedata.category(each) in ("Cc", "Cf", "Cs") else each for each in shown)
    fence = "`" * (1 + max(map(len, re.findall("`+", shown)), default=0))
    padding = " " if "`" in shown else ""
    return f"{fence}{padding}{shown.replace('|', '｜')}{padding}{fence}" if shown else numbers.MISSING


def _comparison(subject: ReportInput, words: Translator) -> Iterator[str]:
    base, run, comparison, _ = subject.base, subject.run, subject.summary.comparison, words.gettext
    assert base and comparison
    found = models.findings(comparison, MAX_CASES)
    verdict = _said(words, verdict_word(comparison.verdict))
    yield f"## {_MARKS[comparison.verdict]} {verdict}: {code(run.suite.name)}\n"
    yield _said(words, models.headline(comparison)) + "\n"
    if note := models.record_note(comparison):
        yield _said(words, *note) + "\n"
    if signed := comparison.signoff:
        said = {name: code(getattr(signed, name), 500) for name in ("by", "reason", "rollback")}
        yield _(wording.SIGNED_OFF, **said) + "\n"
    else:
        yield _said(words, models.advice(comparison)) + "\n"
    yield f"{code(base.label)} → {code(run.label)} · {' · '.join(_said(words, line) for line in found.counts)}"
    changes = [each.change for each in found.cases]
    exhibits = read_changed_cases(subject.store, base, run, comparison.signatures, changes, worse=True)
    labels = [words.sentence(each.label) for each in found.cases]
    yield from _cases(list(zip(labels, exhibits, strict=True)), ["Baseline", "Candidate"], words)
    yield from _more(found.more, words)
    yield f"\n### {_('Rules and safeguards')}\n"
    rules = models.outcomes(comparison)
    yield from (_rule(outcome, words) for outcome in rules[:MAX_RULES])
    yield from _more(len(rules) - MAX_RULES, words)
    yield from _statistics(models.statistics(comparison), words)
    yield from (f"\n{_said(words, *note.line)}" for note in found.caveats)
    yield f"\n### {_('Scores')}"
    headers = ("Task and metric", "Baseline", "Candidate", "Change", "95% interval", "Cases")
    yield from _table(map(_, headers), _differences(comparison, words), "--:")
    yield from _more(max(0, len(comparison.tasks) - MAX_ROWS) + max(0, len(comparison.metrics) - MAX_ROWS), words)
    yield from _causes(comparison.explanation.parts, words)
    yield from (f"\n{_said(words, *note.line)}" for note in models.sensitivity(comparison))
    yield f"\n{code(base.id)} → {code(run.id)}"


def _run(subject: ReportInput, words: Translator) -> Iterator[str]:
    summary, _ = subject.summary, words.gettext

    def row(name: str, figure: Figure, scored: int) -> list[str]:
        return [name, numbers.score(figure.score), numbers.score_interval(figure.low, figure.high), f"{scored:,}"]

    yield f"## {code(summary.suite)} · {code(summary.id)}\n"
    yield _("One run, with no baseline and so no verdict.")
    yield from _statistics(models.run_statistics(summary), words)
    if caveats := models.run_caveats(summary):
        yield f"\n{_said(words, *caveats)}"
    parts = [*worst_rows(summary.tasks, "score", MAX_ROWS), *worst_rows(summary.metrics, "score", MAX_ROWS)]
    rows = [row(f"**{_('Overall')}**", summary.overall, summary.scored)]
    if tagged := summary.contamination:
        rows.append(row(_("Without contaminated cases"), tagged.without, tagged.others))
    rows += [row(code(name), each, each.scored) for name, each in parts]  # type: ignore[attr-defined]
    yield from _table(map(_, ("Task and metric", "Score", "95% interval", "Cases")), rows, "--:")
    yield from _more(len(summary.tasks) + len(summary.metrics) - len(parts), words)
    failed = failed_cases(subject.store, subject.run, MAX_CASES)
    yield from _cases([(_("Failed"), exhibit) for exhibit in failed.exhibits], ["Answer"], words)
    yield from _more(failed.totals.total() - failed.shown.total(), words)


def _said(words: Translator, *sentences: Sentence) -> str:
    """The sentences, with every value that is not a figure in a code span."""
    return words.sentences(why.quoted(lambda v: v if _FIGURE.fullmatch(v) else code(v, 300)) for why in sentences)


def _rule(outcome: RuleOutcome, words: Translator) -> str:
    verdict, title = (_said(words, each) for each in (verdict_word(outcome.verdict), models.title(outcome)))
    return f"- **{verdict}** {title} ({code(outcome.rule, 200)}) — {_said(words, *models.reasoning(outcome))}"


def _statistics(statistics: list[models.Statistic], words: Translator) -> Iterator[str]:
    shown = (f"**{_said(words, each.line)}**" if each.troubling else _said(words, each.line) for each in statistics)
    yield f"\n### {words.gettext('Run statistics')}\n\n{' · '.join(shown)}"


def _causes(parts: Parts, words: Translator) -> Iterator[str]:
    """The largest parts, then the rest as one, so that each line still adds up."""
    _, lines = words.gettext, []
    for title, split, unnamed in (
        (_("By task"), parts.tasks, _("No task")),
        (_("By capability"), parts.capabilities if len(parts.capabilities) > 1 else [], ""),
        (_("By the cases' failure mode"), parts.failure_modes, f"({_('none')})"),
        (_("By failure reason"), parts.reasons, _("Passed, under full marks")),
    ):
        if any(part.name for part in split) and any(part.points for part in split):
            kept, rest = largest_parts(split, MAX_PARTS)
            shown = [(code(part.name) if part.name else unnamed, part.points) for part in kept]
            if rest:
                shown.append((_("and {n} more", n=f"{len(rest):,}"), sum(part.points for part in rest)))
            lines.append(f"- **{title}** " + " · ".join(f"{name} {numbers.points(points)}" for name, points in shown))
    if lines:
        yield from (f"\n### {_('Why it moved')}\n", *lines)


def _differences(comparison: Comparison, words: Translator) -> Iterator[list[str]]:
    def row(name: str, change: Difference) -> list[str]:
        arrow = {"better": " ▲", "worse": " ▼", "unclear": ""}[change.trend]
        scores = map(numbers.score, (change.base, change.candidate))
        interval = numbers.points_interval(change.low, change.high)
        return [name, *scores, numbers.points(change.delta) + arrow, interval, f"{change.cases:,}"]

    yield row(f"**{words.gettext('Overall')}**", comparison.overall)
    if tagged := comparison.explanation.contamination:
        yield row(words.gettext("Without contaminated cases"), tagged.without)
    yield from (row(code(name), each) for name, each in worst_rows(comparison.tasks, "delta", MAX_ROWS))
    yield from (row(code(name), each) for name, each in worst_rows(comparison.metrics, "delta", MAX_ROWS))


def _cases(labelled: list[tuple[str, ExampleCase]], sides: list[str], words: Translator) -> Iterator[str]:
    rows = [
        [
            f"{label} {code(each.case.id, 40)}",
            code(each.case.input),
            *(code(side.answer.output) for side in each.sides),
            code(", ".join(f"{metric}: {reason}" for metric, reason in each.reasons.items())),
        ]
        for label, each in labelled
    ]
    if rows:
        yield from _table(map(words.gettext, ["Case", "Question", *sides, "Top failure reasons"]), rows, "---")


def _table(headers: Iterable[str], rows: Iterable[list[str]], alignment: str) -> Iterator[str]:
    names = list(headers)
    yield ""
    for cells in (names, ["---", *[alignment] * (len(names) - 1)], *rows):
        yield f"| {' | '.join(cells)} |"


def _more(number: int, words: Translator) -> Iterator[str]:
    if number > 0:
        yield "\n" + words.gettext("and {n} more", n=f"{number:,}")
