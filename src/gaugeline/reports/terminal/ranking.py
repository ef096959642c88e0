"""Several runs, ranked on the cases that they share."""

from rich.console import Console

from gaugeline.core.errors import counted
from gaugeline.reports import facts
from gaugeline.reports.terminal.explanation import scores_by_name, setting_title, show_breakdown
from gaugeline.reports.tradeoffs import letters, rank_text, spans, ties
from gaugeline.ui import numbers
from gaugeline.ui.terminal import add_row, conditions, plain, sentences, table
from gaugeline.verdicts.models import Ranking

_TRADED = {"cost_per_request": "cost", "latency_p95_ms": "P95"}


def show_ranking(console: Console, ranking: Ranking) -> None:
    key = letters(ranking)
    among = f" with {conditions(ranking.where)}" if ranking.where else ""
    console.print(plain(f"{len(key)} runs on {counted(ranking.shared, 'shared case')}{among}", "bold"))
    if caveats := facts.ranking_caveats(ranking):
        console.print(sentences(caveats, "yellow"))
    console.print()
    headers = {"cost_per_request": "cost a call", "latency_p95_ms": "P95"}
    rows = table("run", "rank", "overall", "95% interval", *map(headers.__getitem__, ranking.weighed), last="tied with")
    ranked = [run for run in ranking.runs if run.rank is not None]
    unknown = [run.id for run in ranked if any(getattr(run, name) is None for name in ranking.weighed)]
    starred = bool(ranking.weighed) and any(run.frontier for run in ranked)
    for run in ranking.runs:
        add_row(
            rows,
            f"{key[run.id]} {run.label}{' *' * (starred and run.frontier)}",
            rank_text(ranking, run),
            numbers.score(run.overall.score),
            numbers.score_interval(run.overall.low, run.overall.high),
            *(numbers.usage(name, getattr(run, name), run.currency) for name in ranking.weighed),
            " ".join(ties(key, run)),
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
        console.print(plain(f"Not weighed on cost and speed, for lack of a figure: {' '.join(spans(key, unknown))}."))
    if ranking.settings:
        console.print(plain(f"They differ in: {', '.join(map(setting_title, ranking.settings))}."))
    for note in facts.ranked_run_caveats(ranking):
        console.print(sentences(note.line, "yellow"))


def _show_parts(console: Console, ranking: Ranking) -> None:
    measured, key = [run for run in ranking.runs if run.metrics], letters(ranking)
    tasks = scores_by_name("task", [run.tasks for run in measured])
    metrics = scores_by_name("metric", [run.metrics for run in measured])
    # A lone task or metric only repeats the overall score, unless something else has none.
    parts = [each for each in (tasks, metrics) if len(each) > 1 or ranking.unscored]
    show_breakdown(
        console, [key[run.id] for run in measured], {name: row for each in parts for name, row in each.items()}
    )
