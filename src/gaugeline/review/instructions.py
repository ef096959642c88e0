"""What people go by: the rubric that a run's judge had, and the reasons for a failure."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from gaugeline.core.case import Case
from gaugeline.core.errors import InputError, suggest
from gaugeline.core.run import Run
from gaugeline.db.blobs import BlobQueries
from gaugeline.db.store import Store
from gaugeline.runs.queries.runs import RunQueries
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
