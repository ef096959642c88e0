"""Splits the overall difference into parts that add up to it.

`overall` is a weighted sum over cases and metrics, so its difference is too. Every split groups those same terms.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from gaugeline.lib.stats.estimates import Floats, Ints
from gaugeline.lib.stats.means import NEGLIGIBLE
from gaugeline.verdicts.arrays import Layout, Observed
from gaugeline.verdicts.evidence import Evidence
from gaugeline.verdicts.explanation_shapes import Part, Parts
from gaugeline.verdicts.figures import ECHO
from gaugeline.verdicts.scores import Scores

UNNAMED = ""


def split(evidence: Evidence, overall: Scores, modes: Mapping[str, Ints]) -> Parts:
    """`modes` has the rows of each failure mode. A case with several is shared equally among them."""
    layout, rows = evidence.layout, overall.rows
    if (weights := _weights(evidence, overall)) is None:
        return Parts()
    terms = weights * np.nan_to_num(evidence.candidate.means - evidence.base.means)
    of_case = terms.sum(axis=1)
    tasks = {UNNAMED: np.flatnonzero(np.array([task is None for task in layout.tasks])[layout.task])} | layout.task_rows
    mode_counts = np.bincount(np.concatenate([rows[:0], *modes.values()]), minlength=len(of_case))
    return Parts(
        tasks=_parts((task, of_case[held]) for task, held in tasks.items()),
        capabilities=_parts(zip(layout.metrics, terms.T, strict=True)),
        reasons=_by_reason(evidence, weights),
        failure_modes=_parts((mode, of_case[held] / mode_counts[held]) for mode, held in modes.items())
        if modes.keys() - {UNNAMED}
        else [],
    )


def _parts(terms: Iterable[tuple[str, Floats]]) -> list[Part]:
    found = (
        Part(name=name, points=_rounded(each.sum()), cases=int((np.abs(each) > NEGLIGIBLE).sum()))
        for name, each in terms
    )
    return _in_order(found)


def moved_by_reason(evidence: Evidence) -> dict[str, Ints]:
    """The rows that each reason's part counts."""
    weights = _weights(evidence, Scores(evidence.layout, np.flatnonzero(evidence.paired), every_task=True))
    if weights is None:
        return {}
    numbers, row, code, points = _reason_terms(evidence, weights)
    return {name: row[(code == n) & (np.abs(points) > NEGLIGIBLE)] for name, n in numbers.items() if name != UNNAMED}


def _weights(evidence: Evidence, overall: Scores) -> Floats | None:
    """In points, by case and metric."""
    shares = overall.weights(evidence.base, evidence.candidate)
    if shares is None:
        return None
    weights = np.zeros(evidence.layout.applies.shape)
    weights[overall.rows] = 100 * shares
    return weights


def _reason_terms(evidence: Evidence, weights: Floats) -> tuple[dict[str, int], Ints, Ints, Floats]:
    """A number for each reason; then the row, reason and points of each case and reason."""
    numbers = {UNNAMED: 0}
    before, now = (_losses(evidence.layout, side, weights, numbers) for side in (evidence.base, evidence.candidate))
    pairs, pair = np.unique(np.r_[before[0], now[0]] * len(numbers) + np.r_[before[1], now[1]], return_inverse=True)
    return (
        numbers,
        pairs // len(numbers),
        pairs % len(numbers),
        np.bincount(pair, np.r_[before[2], -now[2]]).astype(float),
    )


def _by_reason(evidence: Evidence, weights: Floats) -> list[Part]:
    """A reason's part is the points that it cost the baseline less those that it costs the candidate."""
    numbers, _, code, of_pair = _reason_terms(evidence, weights)
    points, cases = (np.bincount(code, each, len(numbers)) for each in (of_pair, np.abs(of_pair) > NEGLIGIBLE))
    return _in_order(Part(name=name, points=_rounded(points[n]), cases=int(cases[n])) for name, n in numbers.items())


def _losses(layout: Layout, side: Observed, weights: Floats, numbers: dict[str, int]) -> tuple[Ints, Ints, Floats]:
    """The row, reason and points of each score under full marks. One that passed all the same has no reason."""
    own = np.s_[:, :, : side.repeats]
    renumbered = np.array([*(numbers.setdefault(code, len(numbers)) for code in side.reason_codes), 0])
    codes = np.where(side.failed[own], renumbered[side.reasons[own]], 0)
    if ECHO in numbers:
        _blame_requirements(layout, codes, numbers[ECHO])
    per_answer = weights / np.maximum(side.scored.sum(axis=2), 1)
    lost = np.nan_to_num(1 - side.values[own]) * per_answer[:, :, None]
    place = np.nonzero(lost)
    return place[0], codes[place], lost[place]


def _blame_requirements(layout: Layout, codes: Ints, echo: int) -> None:
    """A metric that failed only because one that it requires did takes that one's reason."""
    columns = {name: column for column, name in enumerate(layout.metrics)}
    specs = layout.suite.metrics
    links = [(columns[m], columns[r]) for m in columns if m in specs for r in specs[m].requires if r in columns]
    for _ in links:  # once for each link of the longest possible chain
        for metric, required in links:
            cause = codes[:, required]
            np.copyto(codes[:, metric], cause, where=(codes[:, metric] == echo) & (cause != 0))


def _rounded(points: float) -> float:
    return round(float(points), 11) + 0.0


def _in_order(parts: Iterable[Part]) -> list[Part]:
    return sorted((part for part in parts if part.cases), key=lambda part: (part.points, part.name))
