"""What people go by: the rubric that a run's judge had, and the reasons for a failure."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from gaugeline.core.answer import Answer
from gaugeline.core.case import FIELDS, Case, Document
from gaugeline.core.errors import InputError, suggest
from gaugeline.core.jsonio import Json, digest, storable
from gaugeline.core.label import Label, LabelSubject, answer_digest
from gaugeline.core.run import Run
from gaugeline.db.blobs import BlobQueries
from gaugeline.db.store import Store
from gaugeline.runs.queries.labels import LabelQueries
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.queries.runs import RunQueries
from gaugeline.scorers.defaults import REFERENCE
from gaugeline.scorers.judging.rubric import (
    LANGUAGES,
    Language,
    Rubric,
    built_in_names,
    built_in_rubric,
    language_of,
    normalize_label,
    read_rubric,
)

OTHER = "other"


@dataclass(frozen=True)
class Guide:
    rubric: Rubric | None
    version: str
    reasons: dict[str, str]  # codes with their meanings; the last is `other`
    pairwise: bool

    @property
    def shows_reference(self) -> bool:
        return self.rubric is None or self.rubric.shows_reference

    def code_of(self, text: str) -> str | None:
        """From a code, its meaning, or both as a drop-down list shows them."""
        spellings = ((code, each) for code, says in self.reasons.items() for each in (code, says, f"{code}: {says}"))
        return next((code for code, each in spellings if each and normalize_label(each) == normalize_label(text)), None)


class Instructions:
    def __init__(self, store: Store, run: Run) -> None:
        self._store = store
        self._run = run
        self._rubrics: dict[str, dict[Language, Rubric]] = {}

    def rubrics(self, metric: str) -> dict[Language, Rubric]:
        """By the language of a case, and as they were when the run began. Empty if the metric has none."""
        if metric not in self._rubrics:
            self._rubrics[metric] = self._read(metric)
        return self._rubrics[metric]

    def versions(self, metric: str) -> set[str]:
        return {rubric.digest for rubric in self.rubrics(metric).values()} or {self._run.signatures[metric]}

    def guide(self, metric: str, case: Case) -> Guide:
        rubrics = self.rubrics(metric)
        rubric = rubrics[language_of(case.input or " ".join(case.references))] if rubrics else None
        task = self._run.suite.task_tree.get(case.task or "")
        reasons = dict(rubric.reasons if rubric else {})
        for code in (*(task.failure_modes if task else ()), OTHER):
            reasons.setdefault(code, "")
        version = rubric.digest if rubric else self._run.signatures[metric]
        return Guide(rubric, version, reasons, self._run.suite.metrics[metric].scorer == "pairwise")

    def _read(self, metric: str) -> dict[Language, Rubric]:
        spec = self._run.suite.metrics[metric]
        name = str(spec.options.get("rubric", "overall_quality" if spec.scorer == "pairwise" else ""))
        language = spec.options.get("language")
        if blob := RunQueries.of(self._store).files(self._run).get(name):
            with TemporaryDirectory(prefix="gaugeline-") as folder:
                path = Path(folder, "rubric.yaml")
                path.write_bytes(BlobQueries.of(self._store).get(blob))
                rubric = read_rubric(path)
            return dict.fromkeys(LANGUAGES, Rubric(**dict(rubric) | {"language": language}) if language else rubric)
        return {each: built_in_rubric(name, language or each) for each in LANGUAGES} if name in built_in_names() else {}


def find_metric(run: Run, name: str) -> str:
    alike = (
        [name] if name in run.signatures else [m for m in run.signatures if normalize_label(m) == normalize_label(name)]
    )
    if len(alike) != 1:
        raise InputError(f"the run has no metric {name!r}", hint=suggest(name, run.signatures))
    return alike[0]


MAX_NAME = 100
MAX_COMMENT = 10_000
PAGE = 200


def token(run: Run, about: LabelSubject) -> str:
    """Names an item in pages and workbooks. It fits one run only, and no spreadsheet takes it for a number."""
    return f"i{digest([run.id, about.key])[:12]}"


def reviewer_name(text: str) -> str:
    name = " ".join(text.split())
    if not name or not name.isprintable() or len(name) > MAX_NAME:
        raise InputError(f"a reviewer's name must be printable text of 1 to {MAX_NAME} characters")
    return name


@dataclass
class Subject:
    about: LabelSubject
    case: Case
    answer: Answer
    guide: Guide
    digest: str
    columns: Json  # the case's other columns that the target was given
    rival: str | None  # for a pairwise metric, the answer to compare with
    turn: int | str  # of a conversation, the one to judge

    @cached_property
    def documents(self) -> list[Document]:
        return self.case.context if self.answer.documents is None else self.answer.documents

    @property
    def references(self) -> list[str]:
        return self.case.references if self.guide.shows_reference and self.rival is None else []

    def label(self, author: str, passed: bool, reason: str = "", comment: str = "") -> Label:
        """Only a failure has a reason code. Words that are none go into the comment."""
        code = None if passed else self.guide.code_of(reason)
        words = storable("\n".join(filter(None, ("" if code else reason.strip(), comment.strip()))))
        if len(words) > MAX_COMMENT:
            raise InputError(f"a comment can have at most {MAX_COMMENT:,} characters")
        return Label(
            **{name: getattr(self.about, name) for name in LabelSubject.model_fields},
            answer=self.digest,
            passed=passed,
            reason="" if passed else code or OTHER,
            comment=words,
            author=reviewer_name(author),
            rubric=self.guide.version,
        )


class Subjects:
    """An answer of an earlier run is shown with this run's rubric, like any other."""

    def __init__(self, store: Store, run: Run) -> None:
        self._store = store
        self.instructions = Instructions(store, run)
        self._runs: dict[str | None, Run | None] = {None: run}

    def at_hand(self, about: LabelSubject) -> bool:
        """An imported queue may name an earlier run that did not come with it."""
        return self._run(about.source) is not None

    def one(self, about: LabelSubject) -> Subject:
        return next(self.each([about]))

    def each(self, wanted: Iterable[LabelSubject]) -> Iterator[Subject]:
        for source, stretch in groupby(wanted, key=lambda about: about.source):
            run = self._run(source)
            assert run
            while page := list(islice(stretch, PAGE)):
                slots = sorted({about.slot for about in page})
                records = {record.slot: record for record in ResultQueries.of(self._store).records(run, slots, {})}
                for about in page:
                    case, answer = records[about.slot].case, records[about.slot].answers[about.repeat]
                    spec, guide = run.suite.metrics[about.metric], self.instructions.guide(about.metric, case)
                    given = set(run.columns_asked).difference(FIELDS, run.recorded_columns)
                    against = spec.options.get("against", REFERENCE)
                    yield Subject(
                        about=about,
                        case=case,
                        answer=answer,
                        guide=guide,
                        digest=answer_digest(run, case, answer, about.metric),
                        columns={name: value for name, value in case.items() if name in given},
                        rival=self._rival(against, case, about.repeat) if guide.pairwise else None,
                        turn=spec.turn,
                    )

    def _run(self, run_id: str | None) -> Run | None:
        if run_id not in self._runs:
            self._runs[run_id] = RunQueries.of(self._store).get(run_id)
        return self._runs[run_id]

    def _rival(self, against: str, case: Case, repeat: int) -> str:
        if against == REFERENCE:
            return next(iter(case.references), "")
        if not (run := self._run(against)):
            return ""
        for record in ResultQueries.of(self._store).records(
            run, LabelQueries.of(self._store).slots(run, [case.id]), {}
        ):
            answers = {number: answer for number, answer in record.answers.items() if not answer.error}
            if answers and record.case.input == case.input:
                return (answers.get(repeat) or answers[min(answers)]).output
        return ""
