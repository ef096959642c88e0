"""Several runs, ranked on the cases that they share."""

from itertools import islice

from rich.console import Console

from gaugeline.analysis.explanation_shapes import Ranking
from gaugeline.analysis.figures import Figure
from gaugeline.cli.views.explanation import setting_title
from gaugeline.cli.views.parts import MAX_ROWS, add_row, conditions, plain, table
from gaugeline.core.errors import counted
from gaugeline.reports import numbers
from gaugeline.reports.tradeoffs import letters, rank_text

_TRADED = {"cost_per_request": "cost", "latency_p95_ms": "P95"}


def show_ranking(console: Console, ranking: Ranking) -> None:
    key = letters(ranking)
    among = f" with {conditions(ranking.where)}" if ranking.where else ""
    console.print(plain(f"{len(key)} runs on {counted(ranking.shared, 'shared case')}{among}", "bold"))
    console.print()
    headers = {"cost_per_request": "cost a call", "latency_p95_ms": "P95"}
    rows = table("run", "rank", "overall", "95% interval", *map(headers.__getitem__, ranking.weighed), last="tied with")
    ranked = [run for run in ranking.runs if run.rank is not None]
    unknown = [run.id for run in ranked if any(getattr(run, name) is None for name in ranking.weighed)]
    starred = bool(ranking.weighed) and len(ranked) - len(unknown) > 1  # a run alone is unbeaten however bad
    for run in ranking.runs:
        add_row(
            rows,
            f"{key[run.id]} {run.label}{' *' * (starred and run.frontier and run.id not in unknown)}",
            rank_text(ranking, run),
            numbers.score(run.overall.score),
            numbers.score_interval(run.overall.low, run.overall.high),
            *(numbers.usage(name, getattr(run, name), run.currency) for name in ranking.weighed),
            " ".join(key[each] for each in run.tied_with),
        )
    console.print(rows)
    console.print()
    _show_parts(console, ranking)
    if any(run.tied_with for run in ranking.runs):
        console.print(plain("Tied runs differ by no more than noise could give."))
    for run in (run for run in ranking.runs if run.judged_apart_from):
        check = f"`gaugeline gate {run.id} {run.judged_apart_from}` checks that, for this ranking too."
        console.print(plain(f"{run.label} was judged at another time, and a judge can change. {check}"))
    if starred:
        *first, last = "score", *map(_TRADED.__getitem__, ranking.weighed)
        console.print(plain(f"* No other run beats it on {', '.join(first)} and {last} at once."))
    if unknown:
        console.print(
            plain(f"Not weighed on cost and speed, for lack of a figure: {' '.join(map(key.__getitem__, unknown))}.")
        )
    if ranking.settings:
        console.print(plain(f"They differ in: {', '.join(map(setting_title, ranking.settings))}."))
    for run in ranking.runs:
        if run.rank is None:
            console.print(plain(f"{run.label} is not ranked: too few of its cases have a score.", "yellow"))
        elif run.errors:
            lost = f"{run.label} had {counted(run.errors, 'error')}"
            console.print(plain(f"{lost}. A case that it never answered is left out for all.", "yellow"))


def _show_parts(console: Console, ranking: Ranking) -> None:
    ranked, key = [run for run in ranking.runs if run.rank], letters(ranking)
    parts = table("", *(key[run.id] for run in ranked))
    for word, figures in (("task", [run.tasks for run in ranked]), ("metric", [run.metrics for run in ranked])):
        names = dict.fromkeys(name for each in figures for name in each)
        for name in islice(names, MAX_ROWS) if len(names) > 1 else ():
            add_row(parts, f"{word} {name}", *(numbers.score(each.get(name, Figure()).score) for each in figures))
        if len(names) > MAX_ROWS:
            add_row(parts, f"and {len(names) - MAX_ROWS:,} more", style="dim")
    if parts.row_count:
        console.print(parts)
        console.print()
