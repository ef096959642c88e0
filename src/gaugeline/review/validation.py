"""The gold set: every answer of a suite that has a settled label, and what each judge and rubric made of it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gaugeline.core.answer import EXAMPLE, Score
from gaugeline.core.label import Consensus, ScoreRef
from gaugeline.core.options import as_list
from gaugeline.core.run import CaseRecord, Run
from gaugeline.db.cache import Cache
from gaugeline.db.store import Store
from gaugeline.lib.stats import agreement
from gaugeline.lib.stats.agreement import rank_correlation, ranks
from gaugeline.lib.stats.estimates import ALPHA, Floats, Ints, sigmas
from gaugeline.lib.stats.means import sign_test
from gaugeline.review.models import (
    Audit,
    Confidence,
    ConfidenceBand,
    Confusion,
    LengthBand,
    LengthBias,
    Match,
    MetricAudit,
    Miss,
    PositionBias,
    Version,
)
from gaugeline.review.subjects import Instructions
from gaugeline.runs.lookup import cache_key
from gaugeline.runs.queries.labels import LabelQueries
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.queries.runs import RunFilter, RunListQueries, RunQueries
from gaugeline.runs.resources import OtherRunAnswers
from gaugeline.scorers.defaults import REFERENCE, default_judge
from gaugeline.verdicts.arrays import Layout, Observations
from gaugeline.verdicts.labels import CorrectedScore, label_comment, random_sample, scored_answers
from gaugeline.verdicts.loading import load_layout, load_observations
from gaugeline.verdicts.measures import to_points
from gaugeline.verdicts.models import REQUIREMENT_FAILED, Figure

FEWEST = 10  # labelled answers in a band of lengths
MOST_BANDS = 4
SHUFFLES = 1_999
FEWEST_OF_EACH = 5  # right and wrong verdicts, to say anything of confidence
CONFIDENCE_EDGES = (0, 0.7, 0.85, 0.95, math.inf)


class Orders(NamedTuple):
    """One judge on one pair: what each order's verdict is worth to the run's answer. NaN for none."""

    given: float
    swapped: float
    label: float
    unit: int


def match(verdict: Floats, label: Floats, weight: Floats | None, unit: Ints) -> Match:
    if not len(verdict):
        return Match()
    weight = np.ones(len(verdict)) if weight is None else weight
    accuracy = agreement.weighted_share((verdict == label).astype(float), weight, unit)
    both_fail, too_harsh, too_kind, both_pass = np.bincount((2 * verdict + label).astype(int), minlength=4).tolist()
    found = Match(
        labelled=len(verdict),
        accuracy=round(accuracy.value, 12),
        accuracy_low=accuracy.low,
        accuracy_high=accuracy.high,
        confusion=Confusion(both_pass=both_pass, both_fail=both_fail, too_kind=too_kind, too_harsh=too_harsh),
    )
    if kappa := agreement.weighted_kappa(verdict, label, weight, unit):
        found.kappa, found.kappa_low, found.kappa_high = kappa.value, kappa.low, kappa.high
    return found


def by_length(lengths: Floats, verdict: Floats, label: Floats, unit: Ints) -> LengthBias | None:
    """Long answers may well be better, so the judge is only held to what people made of the same ones."""
    if len(lengths) < 2 * FEWEST:
        return None
    band_of = (ranks(lengths) * min(MOST_BANDS, len(lengths) // FEWEST) / len(lengths)).astype(int)
    bands = [
        LengthBand(
            shortest=int(lengths[held].min()),
            longest=int(lengths[held].max()),
            labelled=int(held.sum()),
            judge_passes=float(verdict[held].mean()),
            people_pass=float(label[held].mean()),
        )
        for held in (band_of == band for band in np.unique(band_of))
    ]
    # A judge can be too kind only to a bad answer, so answers are compared with others of the same label.
    once = np.unique(unit, return_index=True)[1]  # one answer of each case
    label = label[once]
    length, passed = (_within(label, each) for each in (ranks(lengths[once]), verdict[once]))
    if not (scale := math.sqrt(float(length @ length) * float(passed @ passed))):
        return LengthBias(bands=bands, correlation=None, p=None, favours=None)
    correlation = float(length @ passed) / scale
    chance, groups = np.random.default_rng(0), (label == 0, label == 1)
    shuffled = np.array(
        [sum(length[each] @ chance.permutation(passed[each]) for each in groups) for _ in range(SHUFFLES)]
    )
    p = (1 + int((np.abs(shuffled) >= abs(correlation) * scale * (1 - 1e-9)).sum())) / (1 + SHUFFLES)
    favours = None if p >= ALPHA else "long" if correlation > 0 else "short"
    return LengthBias(bands=bands, correlation=correlation, p=p, favours=favours)


def by_position(pairs: Sequence[Orders]) -> PositionBias | None:
    if not pairs:
        return None
    given, swapped, label, unit = np.array(pairs, dtype=float).T
    unit = unit.astype(np.intp)

    def against_labels(worth: Floats) -> Match:
        held = ~np.isnan(worth + label)
        return match((worth[held] >= 0.5).astype(float), label[held], None, unit[held])

    leaning = np.bincount(unit, np.nan_to_num(given - swapped)).astype(float)
    p = sign_test(leaning)
    return PositionBias(
        pairs=len(pairs),
        same_winner=int((given == swapped).sum()),
        choices=int(np.isin([given, swapped], (0, 1)).sum()),
        picked_first=int((given == 1).sum() + (swapped == 0).sum()),
        p=p,
        favours=None if p >= ALPHA else "first" if leaning.sum() > 0 else "second",
        as_given=against_labels(given),
        swapped=against_labels(swapped),
        correct_both=int((((given >= 0.5) == label) & ((swapped >= 0.5) == label) & ~np.isnan(given + swapped)).sum()),
    )


def by_confidence(stated: Floats, right: Floats) -> Confidence | None:
    """`stated` is NaN where the judge gave none."""
    stated, right = stated[~np.isnan(stated)], right[~np.isnan(stated)]
    if not len(stated):
        return None
    bands = [
        ConfidenceBand(
            lowest=float(stated[held].min()),
            highest=float(stated[held].max()),
            labelled=int(held.sum()),
            stated=float(stated[held].mean()),
            accuracy=float(right[held].mean()),
        )
        for low, high in pairwise(CONFIDENCE_EDGES)
        if (held := (low <= stated) & (stated < high)).any()
    ]
    hits, misses = int(right.sum()), int((1 - right).sum())
    auroc = float(ranks(stated) @ right - hits * (hits - 1) / 2) / (hits * misses) if hits * misses else None
    informative = None
    if min(hits, misses) >= FEWEST_OF_EACH:  # the Mann-Whitney test
        correlation = rank_correlation(stated, right) or 0
        informative = correlation * math.sqrt(len(stated) - 1) > sigmas(ALPHA)
    return Confidence(
        bands=bands, stated=float(stated.mean()), accuracy=float(right.mean()), auroc=auroc, informative=informative
    )


def _within(group: Floats, values: Floats) -> Floats:
    """Each value less the mean of its group."""
    index = np.unique(group, return_inverse=True)[1]
    apart: Floats = values - (np.bincount(index, values) / np.bincount(index))[index]
    return apart


RUNS_SEARCHED = 100  # the newest, for versions of a judge that met a labelled answer only by a label carried over

Verdicts = dict[str, bool | None]  # by the answer's digest; None for an example of the rubric


@dataclass
class GoldAnswer:
    label: Consensus
    run: Run
    place: ScoreRef

    @property
    def case_id(self) -> str:
        return self.label.labels[-1].case_id


@dataclass
class Judged:
    run: Run  # the newest that was scored this way
    verdicts: Verdicts = field(default_factory=dict)


def is_example(score: Score) -> bool:
    return EXAMPLE in (score.counts or ())


def is_own_verdict(score: Score) -> bool:
    return score.passed is not None and score.reason != REQUIREMENT_FAILED


class Gold:
    """Identical answers to a case count once, with the newest label."""

    def __init__(self, store: Store, suite: str, also: Run | None = None) -> None:
        self._store = store
        self.answers: dict[str, dict[str, GoldAnswer]] = {}  # by metric and digest
        self.judged: dict[str, dict[str, Judged]] = {}  # by metric and signature, in the order of their last use
        labelled = LabelQueries.of(store).labelled_runs(suite)
        for run in _runs_to_search(store, suite, labelled, also):
            self._read(run)

    def match(self, metric: str, verdicts: Mapping[str, bool | None]) -> Match:
        held = [(passed, self.answers[metric][digest]) for digest, passed in verdicts.items() if passed is not None]
        verdict, label = np.array([(passed, each.label.passed) for passed, each in held], dtype=float).reshape(-1, 2).T
        return match(verdict, label, None, np.unique([each.case_id for _, each in held], return_inverse=True)[1])

    def version(self, metric: str, signature: str, verdicts: Verdicts | None = None) -> Version:
        judged = self.judged[metric][signature]
        run, spec = judged.run, judged.run.suite.metrics[metric]
        rubrics = Instructions(self._store, run).rubrics(metric)
        names = as_list(spec.options.get("judge") or default_judge(run.suite)) if rubrics else []
        return Version(
            **dict(self.match(metric, judged.verdicts if verdicts is None else verdicts)),
            signature=signature,
            judges=[str(run.suite.judges[name].options.get("model", name)) for name in names] or [spec.scorer],
            rubric=str(spec.options.get("rubric", rubrics["en"].metric)) if rubrics else None,
            rubric_version=rubrics["en"].digest if rubrics else None,
            run=run.id,
            used_at=run.created_at,
        )

    def history(self, run: Run, metric: str) -> list[Version]:
        versions = (self.version(metric, signature) for signature in self.judged.get(metric, ()))
        return [each.model_copy(update={"current": each.signature == run.signatures[metric]}) for each in versions]

    def _read(self, run: Run) -> None:
        settled = LabelQueries.of(self._store).settled(run)
        for record, place, label in labelled_answers(self._store, run, settled):
            digest, signature = label.labels[-1].answer, run.signatures[place.metric]
            answers, versions = self.answers.setdefault(place.metric, {}), self.judged.setdefault(place.metric, {})
            if digest not in answers or answers[digest].label.labels[-1].id < label.labels[-1].id:
                answers[digest] = GoldAnswer(label, run, place)
            earlier = versions.pop(signature, Judged(run))
            versions[signature] = Judged(run, earlier.verdicts)
            if (score := record.scores.get(place.repeat, {}).get(place.metric)) and is_own_verdict(score):
                earlier.verdicts[digest] = None if is_example(score) else score.passed


def labelled_answers(
    store: Store, run: Run, settled: Mapping[ScoreRef, Consensus]
) -> Iterator[tuple[CaseRecord, ScoreRef, Consensus]]:
    for record in ResultQueries.of(store).records(run, sorted({place.slot for place in settled})):
        for place in (ScoreRef(record.slot, repeat, metric) for repeat in record.answers for metric in record.metrics):
            if place in settled:
                yield record, place, settled[place]


def _recent_run_ids(store: Store, suite: str) -> list[str]:
    return [run.id for run in RunListQueries.of(store).runs(RunFilter(suite=suite), 0, RUNS_SEARCHED)]


def _runs_to_search(store: Store, suite: str, labelled: list[str], also: Run | None) -> list[Run]:
    """Oldest first: those with labels, and the newest of each way of scoring."""
    if not labelled:
        return []
    recent = map(RunQueries.of(store).get, _recent_run_ids(store, suite))
    newest = {signed: run for run in reversed(list(filter(None, recent))) for signed in run.signatures.items()}
    runs = {run.id: run for run in filter(None, [*map(RunQueries.of(store).get, labelled), *newest.values(), also])}
    return sorted(runs.values(), key=lambda run: run.created_at)


MOST_MISSES = 200


class _Seen(NamedTuple):
    verdict: float
    label: float
    unit: int
    length: float
    confidence: float
    picked: bool


def validate_judges(store: Store, run: Run) -> Audit:
    settled = LabelQueries.of(store).settled(run)
    labelled = {place.metric for place in settled}
    metrics = {}
    if names := [name for name in run.signatures if name in labelled or name in run.judged]:
        auditor = _Auditor(store, run, settled)
        metrics = {name: auditor.of(name) for name in names}
    return Audit(run=run.id, name=run.name, suite=run.suite.name, metrics=metrics)


def cached_validation(store: Store, run: Run) -> Audit:
    """Return `validate_judges` from the cache, computing it again only after a change to the suite's runs or labels."""

    def inputs() -> str:
        recent = _recent_run_ids(store, run.suite.name)  # The history of a judge depends on the other runs too.
        return cache_key(store, [run], [*recent, *LabelQueries.of(store).labelled_runs(run.suite.name)], recent)

    return Cache.of(store).entry(f"Audit {run.id} ", Audit, lambda: (validate_judges(store, run), []), inputs).value


class _Auditor:
    def __init__(self, store: Store, run: Run, settled: Mapping[ScoreRef, Consensus]) -> None:
        self._store, self._run, self._settled = store, run, settled
        self._layout: Layout = load_layout(store, run, run.signatures)
        self._observed: Observations = load_observations(store, run, self._layout, run.signatures)[0]
        self._gold = Gold(store, run.suite.name, run)
        self._rivals = OtherRunAnswers()

    def of(self, metric: str) -> MetricAudit:
        layout, observed, column = self._layout, self._observed, self._layout.metrics.index(metric)
        own = _once({place: label for place, label in self._settled.items() if place.metric == metric})
        seen, misses, examples = [], [], 0
        for record, place, label in labelled_answers(self._store, self._run, own):
            score = record.scores.get(place.repeat, {}).get(metric)
            if score and is_example(score):
                examples += 1
            elif score and is_own_verdict(score):
                seen.append(self._seen(record, place, score, label))
                misses += [_miss(record, place, score, label)] if score.passed != label.passed else []
        verdicts, labels, units, lengths, confidences, chosen = np.array(seen, dtype=float).reshape(-1, 6).T
        unit, picked, measured = units.astype(np.intp), chosen > 0, ~np.isnan(lengths)

        corrected = CorrectedScore(layout, layout.everything, column)
        answers = scored_answers(layout, observed.fair(corrected.bearing), layout.everything, column)
        sampled, level, lack = answers.sampled, corrected.level(observed), corrected.lack(observed)
        drawn = ~np.isnan(sampled.probability) & (lack is None)
        return MetricAudit(
            **dict(match(verdicts, labels, None, unit)),
            basis="none" if not seen else "picked" if picked.all() else "mixed" if picked.any() else "random",
            random=match(*random_sample(answers)),
            picked=match(verdicts[picked], labels[picked], None, unit[picked]),
            examples=examples,
            unjudged=len(own) - len(seen) - examples,
            unsettled=int(((sampled.label > 0) & (sampled.label < 1)).sum()),
            raw=_figure(sampled.verdict, sampled.weight, sampled.unit),
            corrected=Figure(score=level.value, low=level.low, high=level.high) if level else Figure(),
            labels_alone=_figure(
                sampled.label[drawn], (sampled.weight / sampled.probability)[drawn], sampled.unit[drawn]
            ),
            sampled=corrected.sampled(observed),
            lack=lack,
            length=by_length(lengths[measured], verdicts[measured], labels[measured], unit[measured]),
            position=by_position(list(self._orders(metric))),
            confidence=by_confidence(confidences, (verdicts == labels).astype(float)),
            misses=misses[:MOST_MISSES],
            history=self._gold.history(self._run, metric),
        )

    def _seen(self, record: CaseRecord, workspace: ScoreRef, score: Score, label: Consensus) -> _Seen:
        confidence = (score.evidence or {}).get("confidence")
        return _Seen(
            verdict=bool(score.passed),
            label=label.passed,
            unit=self._layout.unit[workspace.slot],
            length=len(record.answers[workspace.repeat].output) - self._rival_length(record, workspace),
            confidence=confidence if isinstance(confidence, int | float) else np.nan,
            picked=label.probability is None,
        )

    def _rival_length(self, record: CaseRecord, workspace: ScoreRef) -> float:
        spec = self._run.suite.metrics[workspace.metric]
        if spec.scorer != "pairwise":
            return 0
        if (against := spec.options.get("against", REFERENCE)) == REFERENCE:
            return len(next(iter(record.case.references), ""))
        if not RunQueries.of(self._store).get(against):  # as for a run that was imported alone
            return np.nan
        rival = self._rivals.answer(against, record.case, self._store, workspace.repeat, None)
        return len(rival.output) if rival else np.nan

    def _orders(self, metric: str) -> Iterator[Orders]:
        """Of all the run's answers: leaning to one position shows without labels."""
        run = self._run
        if run.suite.metrics[metric].scorer != "pairwise":
            return
        for record in ResultQueries.of(self._store).records(run, range(run.cases), {metric: run.signatures[metric]}):
            for repeat in (repeat for repeat in record.scores if repeat <= run.repeats):
                votes = (record.scores[repeat][metric].evidence or {}).get("votes", [])
                first_wins = [vote.get("value", np.nan) for vote in votes]
                label = self._settled.get(ScoreRef(record.slot, repeat, metric))
                for given, swapped in zip(first_wins[::2], first_wins[1::2], strict=False):
                    yield Orders(given, 1 - swapped, label.passed if label else np.nan, self._layout.unit[record.slot])


def _once(settled: Mapping[ScoreRef, Consensus]) -> dict[ScoreRef, Consensus]:
    """A label that carries over to a case's identical repeats is still one label: the random one, if any is."""
    kept: dict[tuple[int, str], ScoreRef] = {}
    for place in sorted(settled, key=lambda at: (not settled[at].probability, bool(settled[at].carried_from), at)):
        kept.setdefault((place.slot, settled[place].labels[-1].id), place)
    return {place: settled[place] for place in kept.values()}


def _miss(record: CaseRecord, workspace: ScoreRef, score: Score, label: Consensus) -> Miss:
    return Miss(
        case_id=record.case.id,
        dataset=record.dataset,
        repeat=workspace.repeat,
        judge_passed=bool(score.passed),
        judge_reason=score.comment or score.reason,
        reason=label.reason,
        comment=label_comment(label),
        random=label.probability is not None,
    )


def _figure(values: Floats, weight: Floats, unit: Ints) -> Figure:
    if not len(values):
        return Figure()
    found = agreement.weighted_share(values, weight, unit)
    score, low, high = to_points(found.value, found.low, found.high)
    return Figure(score=score, low=low, high=high)
