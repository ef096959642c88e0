"""JUnit XML: a test case for the verdict, one for each rule of the gate, and one for each case."""

import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import BinaryIO, Literal
from xml.sax.saxutils import escape, quoteattr

from gaugeline.core.answer import Score
from gaugeline.core.run import CaseRecord
from gaugeline.reports import models
from gaugeline.reports.data import in_dataset_order
from gaugeline.reports.files import ReportInput
from gaugeline.ui.translation import Translator
from gaugeline.verdicts import wording
from gaugeline.verdicts.labels import comment_with_label

MAX_TEXT = 2_000  # characters of a question or an answer
MAX_LISTED = 20  # cases under the verdict
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass
class _Test:
    group: str
    name: str
    outcome: Literal["failure", "error", "skipped"] | None = None
    message: str = ""
    detail: str = ""
    seconds: float = 0


def write_junit(source: ReportInput, file: BinaryIO, language: str | None) -> None:
    name, comparison, words = source.run.suite.name, source.summary.comparison, source.translator(language)
    file.write(f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name={_attribute(name)}>\n'.encode())
    if comparison:
        report = models.comparison_report(comparison, MAX_LISTED)
        lines = [*([line] for line in models.raw_metric_lines(comparison)), *(note.line for note in report.sensitivity)]
        detail = "\n".join(map(words.sentences, lines))
        _write_suite(file, f"{name}.gate", _gate(f"{name}.gate", report, words), detail)
    about_run = [*(each.line for each in models.run_statistics(source.summary)), *models.run_caveats(source.summary)]
    about_run += models.raw_metric_lines(source.summary)
    _write_suite(file, f"{name}.cases", _cases(source, words), "\n".join(map(words.sentence, about_run)))
    file.write(b"</testsuites>\n")


def _gate(group: str, report: models.ComparisonReport, words: Translator) -> Iterator[_Test]:
    """Yield the gate's tests. Each is named as its rule is written, so CI can track it across builds and languages."""

    def test(name: str, verdict: str, message: str, *details: str) -> _Test:
        message = f"{verdict}: {message}"
        detail = "\n".join([message, *details])
        if verdict == "pass":
            return _Test(group, name, detail=detail)
        if signed := report.signoff:
            signoff = wording.sentence(wording.SIGNED_OFF, by=signed.by, reason=signed.reason, rollback=signed.rollback)
            return _Test(group, name, "skipped", f"{message} {words.sentence(signoff)}", detail)
        return _Test(group, name, "failure", message, detail)

    yield test(
        "verdict",
        report.verdict,
        words.sentence(report.headline),
        *([f"{words.gettext('Signed off by')} {report.signoff.by}"] if report.signoff else []),
        *map(words.sentence, [*report.record_note, *report.counts]),
        *(f"{words.sentence(each.label)} {each.change.case_id} ({each.reasons})" for each in report.cases),
        *([words.gettext("and {n} more", n=f"{report.more_cases:,}")] if report.more_cases else []),
        *map(": ".join, models.legend(report.reason_codes, words.language)),
        *(words.sentence(each.line) for each in report.statistics),
        *(words.sentences(note.line) for note in report.caveats),
    )
    yield from (test(each.rule, each.verdict, words.sentences(each.line)) for each in report.rules)


def _cases(source: ReportInput, words: Translator) -> Iterator[_Test]:
    run, comparison = source.run, source.summary.comparison
    kinds = {each.change.candidate_slot: each.kind for each in models.worse_cases(comparison)} if comparison else {}
    for record in in_dataset_order(source.store, run, comparison.signatures if comparison else None):
        dataset = run.datasets[record.dataset].name if len(run.datasets) > 1 else None  # they may share ids
        test = _Test(".".join(filter(None, (run.suite.name, dataset, record.case.task))), record.case.id)
        _fill_in(test, record, run.repeats)
        if record.slot in kinds:
            test.message = f"{kinds[record.slot]}: {test.message}"
        calls = (models.answer_notes(answer) for repeat, answer in record.answers.items() if repeat <= run.repeats)
        test.detail = "\n".join(filter(None, (test.detail, *map(words.sentences, calls))))
        yield test


def _fill_in(test: _Test, record: CaseRecord, repeats: int) -> None:
    """Set a test's result: a failure if a metric failed in any repeat, else an error if a call or score is missing."""
    answers = {repeat: answer for repeat, answer in record.answers.items() if repeat <= repeats}
    test.seconds = sum(answer.latency_ms or 0 for answer in answers.values()) / 1000
    failures, errors = {}, {}
    for repeat, answer in answers.items():
        scores = record.scores.get(repeat, {})
        if failed := [f"{name}: {each.reason}" for name, each in scores.items() if each.passed is False]:
            failures[repeat] = ", ".join(failed)
        elif answer.error:
            errors[repeat] = f"{answer.error.code}: {answer.error.message}"
        elif missing := [name for name in record.metrics if name not in scores or not _is_settled(scores[name])]:
            errors[repeat] = f"unscored: {', '.join(missing)}"
    if problems := failures or errors:
        repeat = min(problems)
        test.outcome = "failure" if failures else "error"
        test.message = problems[repeat] + (f" ({len(problems)} of {len(answers)} repeats)" if len(answers) > 1 else "")
        comments = {
            name: comment_with_label(each) for name, each in record.scores.get(repeat, {}).items() if not each.passed
        }
        texts = [("Input", record.case.input), ("Reference", "\n".join(record.case.references))]
        texts += [("Answer", answers[repeat].output), *comments.items()]
        test.detail = "\n".join(f"{label}: {_cut(text)}" for label, text in texts if text)
    elif not (answers and record.metrics):
        test.outcome, test.message = "skipped", "no metric applies" if answers else "not asked"


def _is_settled(score: Score) -> bool:
    return score.passed is not None or score.is_raw


def _write_suite(file: BinaryIO, name: str, tests: Iterable[_Test], output: str = "") -> None:
    """Write a test suite. Its counts come first in the XML, so the tests are buffered in a temporary file."""
    counts: Counter[str | None] = Counter()
    with TemporaryFile() as body:
        for test in tests:
            counts[test.outcome] += 1
            body.write(_element(test).encode())
        totals = f'tests="{counts.total()}" failures="{counts["failure"]}" errors="{counts["error"]}"'
        file.write(f'<testsuite name={_attribute(name)} {totals} skipped="{counts["skipped"]}">\n'.encode())
        body.seek(0)
        shutil.copyfileobj(body, file)
    if output:
        file.write(f"<system-out>{_text(output)}</system-out>\n".encode())
    file.write(b"</testsuite>\n")


def _element(test: _Test) -> str:
    detail = _text(test.detail)
    if test.outcome:
        detail = f"<{test.outcome} message={_attribute(_cut(test.message))}>{detail}</{test.outcome}>"
    elif detail:
        detail = f"<system-out>{detail}</system-out>"
    names = f"classname={_attribute(test.group)} name={_attribute(test.name)}"
    return f'<testcase {names} time="{test.seconds:.3f}">{detail}</testcase>\n'


def _text(text: str) -> str:
    return escape(_NOT_XML.sub("\ufffd", text))


def _attribute(text: str) -> str:
    return quoteattr(_NOT_XML.sub("\ufffd", text))


def _cut(text: str) -> str:
    return text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}… [{len(text) - MAX_TEXT:,} characters left out]"
