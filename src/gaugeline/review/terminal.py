"""Audits and trials of a judge."""

from collections.abc import Iterator, Mapping

from rich.console import RenderableType
from rich.table import Table

from gaugeline.core.errors import counted
from gaugeline.lib.stats.estimates import ALPHA
from gaugeline.review.models import Audit, Match, MetricAudit, MetricTrial, Taught, Trial, Version
from gaugeline.runs.terminal import describe_forecast
from gaugeline.ui.output import echo, new_console
from gaugeline.ui.terminal import add_row, grid, plain, shell_argument, table
from gaugeline.verdicts.models import Figure
from gaugeline.verdicts.wording import first_few, p_value


def show_audit(audit: Audit) -> None:
    if not audit.metrics:
        echo("No metric of this run is judged or labelled.")
    console = new_console()
    for name, found in audit.metrics.items():
        console.print(plain(name, "bold"))
        for part in _audit(found, audit.run, name):
            console.print(part)
            console.print()


def show_trial(trial: Trial) -> None:
    if not trial.metrics:
        for name, forecast in trial.forecast.items():
            echo(f"judge {name}: up to {describe_forecast(forecast)}")
        if not trial.forecast:
            echo("No call is needed: every labelled answer has been judged this way.")
    console = new_console()
    for name, found in trial.metrics.items():
        console.print(plain(f"{name}: {counted(found.gold, 'labelled answer')} of {trial.suite}", "bold"))
        rows: dict[str, Match] = {}
        if found.beside:
            echo(f"In use: {_named(found.beside.in_use)}")
            rows = {"in use": found.beside.in_use, "tried": found.beside.tried}
        if not found.beside or found.beside.tried.labelled != found.labelled:
            rows["tried, on all"] = found
        console.print(_matches("judge", rows))
        for line in (*_left_out(found.examples, found.unjudged), *_conclusion(found)):
            echo(line)


def show_taught(taught: Taught) -> None:
    if taught.added:
        echo(f"Added {counted(len(taught.added), 'example')} to {taught.rubric}: {', '.join(taught.added)}.")
        echo("Read them, then try the rubric with `gaugeline judge try SUITE`.")
    else:
        echo(f"Nothing to add to {taught.rubric}: no answer that the judge got wrong is both new to it and fit for it.")
    if taught.left:
        echo(f"{taught.left:,} more could be added, with --limit or --case.")
    if taught.unfit:
        echo(f"Too long, empty, or resting on turns, images or tool calls: {first_few(taught.unfit)}.")


def _audit(found: MetricAudit, run: str, metric: str) -> Iterator[RenderableType]:
    facts = grid()
    add_row(facts, "passed by the judge", _figure(found.raw))
    if found.lack:
        how = f"`gaugeline review queue {run} --metric {shell_argument(metric)}` draws a sample."
        if found.basis == "picked":
            how += " If you drew these answers at random yourself, import them again with --random-sample."
        add_row(facts, "corrected", f"Unknown. {found.lack} {how}")
    else:
        add_row(facts, "corrected", f"{_figure(found.corrected)}, by random labels on {counted(found.sampled, 'case')}")
        add_row(facts, "by those labels alone", _figure(found.labels_alone))
    if found.unsettled:
        add_row(facts, "to adjudicate", f"{counted(found.unsettled, 'random answer')}, left out of accuracy and kappa")
    for title, text in _findings(found):
        add_row(facts, title, text)
    yield facts
    if found.labelled:
        rows = {
            "random": found.random,
            "picked": found.picked,
            "all": found if found.basis == "mixed" else Match(),
        }
        yield _matches("labels", {name: each for name, each in rows.items() if each.labelled})
    notes = ["Picked labels do not stand for the run: they are mostly of hard answers."] * bool(found.picked.labelled)
    if notes := [*notes, *_left_out(found.examples, found.unjudged)]:
        yield plain(" ".join(notes), "dim")
    if len(found.history) > 1:
        versions = {f"{each.used_at:%Y-%m-%d} {_named(each)}{' *' * each.current}": each for each in found.history}
        yield _matches("history (* this run's)", versions)


def _findings(found: MetricAudit) -> Iterator[tuple[str, str]]:
    if (length := found.length) and len(length.bands) > 1:
        short, long = length.bands[0], length.bands[-1]
        finding = f"It favours {length.favours} answers" if length.favours else "No bias shows"
        yield (
            "length",
            f"{finding}. It passes {short.judge_passes:.0%} of the shortest (people {short.people_pass:.0%})"
            f" and {long.judge_passes:.0%} of the longest (people {long.people_pass:.0%}).",
        )
    if position := found.position:
        finding = f"It favours the answer shown {position.favours}" if position.favours else "No bias shows"
        yield (
            "position",
            f"{finding}. The first won {position.picked_first:,} of {position.choices:,} choices;"
            f" {position.same_winner:,} of {position.pairs:,} pairs came out the same in both orders.",
        )
    if confidence := found.confidence:
        finding = {
            True: "Higher confidence does mean more often right",
            False: "It does not tell right verdicts from wrong ones",
            None: "Too few verdicts are wrong, or right, to test it",
        }[confidence.informative]
        yield "confidence", f"{finding}. It states {confidence.stated:.0%} and is right {confidence.accuracy:.0%}."
    if found.misses:
        yield "wrong on", first_few([miss.case_id for miss in found.misses])


def _conclusion(found: MetricTrial) -> Iterator[str]:
    if found.unchanged:
        yield "This is the judge and rubric in use."
    elif not (beside := found.beside) or not beside.tried.labelled:
        yield "The judge in use has judged none of the same answers."
    else:
        better = "better" if len(beside.fixed) > len(beside.broken) else "worse"
        finding = f"It is {better} than the one in use" if beside.p < ALPHA else "The difference could be noise"
        yield f"It fixes {counted(len(beside.fixed), 'case')} and breaks {len(beside.broken):,}."
        yield f"{finding} (p {p_value(beside.p, ALPHA)})."
        if beside.broken:
            yield f"Broken: {first_few(beside.broken)}."


def _left_out(examples: int, unjudged: int) -> Iterator[str]:
    if examples:
        yield f"Left out as examples in the rubric: {examples:,}."
    if unjudged:
        yield f"Left out for lack of the judge's verdict: {unjudged:,}."


def _matches(title: str, rows: Mapping[str, Match]) -> Table:
    made = table(title, "answers", "accuracy", "kappa", "too kind", "too harsh")
    for name, each in rows.items():
        accuracy = _ranged(each.accuracy, each.accuracy_low, each.accuracy_high, ".0%")
        kappa = _ranged(each.kappa, each.kappa_low, each.kappa_high, ".2f")
        cells = each.confusion
        kind = f"{cells.too_kind:,} of {cells.too_kind + cells.both_fail:,}"
        harsh = f"{cells.too_harsh:,} of {cells.too_harsh + cells.both_pass:,}"
        add_row(made, name, f"{each.labelled:,}", accuracy, kappa, kind, harsh)
    return made


def _named(version: Version) -> str:
    rubric = f", {version.rubric} {version.rubric_version:.6}" if version.rubric_version else ""
    return f"{' + '.join(version.judges)}{rubric} ({version.signature:.6})"


def _figure(figure: Figure) -> str:
    return _ranged(figure.score, figure.low, figure.high, ".1f")


def _ranged(value: float | None, low: float | None, high: float | None, form: str) -> str:
    return "undefined" if value is None else f"{value:{form}} [{low:{form}}, {high:{form}}]"
