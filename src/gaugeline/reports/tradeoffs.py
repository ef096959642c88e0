"""A ranking as it is shown: a letter for each run, and its place in a chart of score against cost or latency."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import count, groupby, product
from math import ceil, floor, log10
from string import ascii_uppercase

from gaugeline.ui.numbers import MISSING
from gaugeline.verdicts.models import RankedRun, Ranking

MOST_COLUMNS = 8  # with more runs, a table of their scores gives each a row
_MOST_LETTERED = 12  # with more dots in a chart, only the frontier has letters
_MOST_TIES_APART = 5
_TICKS = 4  # at least about that many steps along an axis
_WIDEST_LINEAR = 30  # the ratio of largest to smallest, past which an axis is logarithmic
_CROWDED = 5  # percent of the chart, within which two letters would overlap


@dataclass
class Scale:
    ticks: list[float]
    logarithmic: bool = False

    def at(self, value: float) -> float:
        """From 0 to 100."""
        low, high, value = map(log10 if self.logarithmic else float, (self.ticks[0], self.ticks[-1], value))
        return round(100 * (value - low) / (high - low), 2)


@dataclass
class Dot:
    """In percent from the top left."""

    run: RankedRun
    x: float
    y: float
    top: float
    bottom: float
    letters: str  # its own and those of dots that lie too near for theirs


@dataclass
class Chart:
    across: Scale
    up: Scale
    dots: list[Dot]
    currency: str | None


def letters(ranking: Ranking) -> dict[str, str]:
    """By run id. They go on like a spreadsheet's columns: A to Z, then AA."""
    names = ("".join(each) for length in count(1) for each in product(ascii_uppercase, repeat=length))
    return dict(zip((run.id for run in ranking.runs), names, strict=False))


def spans(key: Mapping[str, str], ids: Iterable[str]) -> list[str]:
    """The letters of these runs, with three or more neighbours written as in `B–K`. `key` is from `letters`."""
    wanted, found = set(ids), []
    for chosen, group in groupby(key, wanted.__contains__):
        names = [key[run_id] for run_id in group] if chosen else []
        found += [f"{names[0]}–{names[-1]}"] if len(names) > 2 else names
    return found


def ties(key: Mapping[str, str], run: RankedRun) -> list[str]:
    """With many ties, the run's own letter is left in, so that it does not cut their span in two."""
    return spans(key, [*run.tied_with, run.id] if len(run.tied_with) > _MOST_TIES_APART else run.tied_with)


def rank_text(ranking: Ranking, run: RankedRun) -> str:
    """With `=` where it is shared."""
    if run.rank is None:
        return MISSING
    return "=" * (sum(other.rank == run.rank for other in ranking.runs) > 1) + str(run.rank)


def best(runs: list[RankedRun], kind: str, name: str) -> float | None:
    """The highest score of one of their `tasks` or `metrics`, unless all are the same."""
    scores: set[float] = {getattr(run, kind)[name].score for run in runs} - {None}
    return max(scores) if len(scores) > 1 else None


def chart(ranking: Ranking, name: str) -> Chart | None:
    """Of the runs that have the usage figure of that name. None if there are not two that can be set side by side."""
    runs = [run for run in ranking.runs if run.rank and getattr(run, name) is not None]
    currencies = {run.currency for run in runs if run.cost_per_request} if name.startswith("cost") else set()
    if len(runs) < 2 or len(currencies) > 1:
        return None
    across = _across([getattr(run, name) for run in runs])
    up = linear(min(run.overall.low or 0 for run in runs), max(run.overall.high or 0 for run in runs))
    dots: list[Dot] = []
    key = letters(ranking)
    for run in sorted(runs, key=lambda run: -getattr(run, name)):  # from the right, where letters stand
        y, top, bottom = (100 - up.at(end or 0) for end in (run.overall.score, run.overall.high, run.overall.low))
        letter = key[run.id] if run.frontier or len(runs) <= _MOST_LETTERED else ""
        dot = Dot(run, across.at(getattr(run, name)), y, top, bottom, letter)
        near = next((d for d in dots if d.letters and max(abs(d.x - dot.x), abs(d.y - y)) < _CROWDED), None)
        if near and letter:
            near.letters, dot.letters = f"{dot.letters} {near.letters}", ""
        dots.append(dot)
    return Chart(across, up, dots, next(iter(currencies), None))


def _across(values: list[float]) -> Scale:
    low, high = min(values), max(values)
    if low > 0 and high / low > _WIDEST_LINEAR:
        return Scale([10.0**power for power in range(floor(log10(low)), ceil(log10(high)) + 1)], logarithmic=True)
    return linear(0, 1.1 * high or 1)


def linear(low: float, high: float) -> Scale:
    rough = (high - low) / _TICKS
    power = 10.0 ** floor(log10(rough))
    step = next(size * power for size in (1, 2, 5, 10) if size * power >= 0.8 * rough)
    return Scale([float(f"{n * step:.10g}") for n in range(floor(low / step), ceil(high / step - 1e-9) + 1)])
