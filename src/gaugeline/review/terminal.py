"""What the `review` and `judge` commands print."""

from collections.abc import Iterator, Mapping

from rich.console import RenderableType
from rich.table import Table

from gaugeline.core.errors import counted
from gaugeline.lib.stats.estimates import ALPHA
from gaugeline.review import models
from gaugeline.runs.terminal import describe_forecast
from gaugeline.ui.output import echo, new_console, show_table
from gaugeline.ui.terminal import add_row, grid, plain, shell_argument, table
from gaugeline.verdicts.models import Figure
from gaugeline.verdicts.wording import first_few, p_value

MAX_DISAGREEMENTS_SHOWN = 20


def show_agreement(result: models.ReviewAgreement) -> None:
    rows = []
    for name, metric in result.metrics.items():
        rows.append((name, *_agreement_cells(metric)))
        if len(metric.pairs) > 1:
            rows += [(f"  {' / '.join(pair.reviewers)}", *_agreement_cells(pair)) for pair in metric.pairs]
    show_table(("metric", "cases", "agreement", "kappa", "alpha"), rows, empty="The run has no labels yet.")
    for name, metric in result.metrics.items():
        _show_disagreements(name, metric)


def _agreement_cells(measures: models.AgreementMeasures) -> list[str]:
    shown = [f"{measures.cases:,}"]
    for name, form in (("agreement", ".1%"), ("kappa", ".4f"), ("alpha", ".4f")):
        if name in measures.intervals:
            low, high = (format(end, form.replace("4", "2")) for end in measures.intervals[name])
            shown.append(f"{getattr(measures, name):{form}} [{low}, {high}]")
        else:
            shown.append("undefined" if measures.cases else "-")
    return shown


def _show_disagreements(name: str, metric: models.MetricAgreement) -> None:
    words = {True: "pass", False: "fail", None: "not yet"}
    if metric.advice:
        echo(f"\n{name}: {metric.advice}")
    if metric.disagreements:
        echo(f"\n{name}: reviewers disagree on {counted(len(metric.disagreements), 'answer')}.")
        rows = []
        for each in metric.disagreements[:MAX_DISAGREEMENTS_SHOWN]:
            labels = ", ".join(f"{who}: {words[passed]}" for who, passed in each.labels.items())
            rows.append((each.case_id, labels, words[each.adjudicated]))
        show_table(("case", "labels", "adjudicated"), rows, empty="")
        if len(metric.disagreements) > MAX_DISAGREEMENTS_SHOWN:
            echo("--json lists them all.")
    if drift := metric.drift:
        moved = f"The standard has become {'stricter' if drift.delta < 0 else 'kinder'}."
        echo(
            f"\n{name}: of {counted(drift.answers, 'old answer')} labelled again, {drift.before:.0f}% passed then and "
            f"{drift.now:.0f}% pass now: {drift.delta:+.1f} [{drift.low:+.1f}, {drift.high:+.1f}] points. "
            + (moved if drift.significant else "That could be noise.")
        )


def show_validation(validation: models.JudgeValidation) -> None:
    if not validation.metrics:
        echo("No metric of this run is judged or labelled.")
    console = new_console()
    for name, found in validation.metrics.items():
        console.print(plain(name, "bold"))
        for part in _validation_parts(found, validation.run, name):
            console.print(part)
            console.print()


def show_trial(trial: models.JudgeTrialResult) -> None:
    if not trial.metrics:
        for name, forecast in trial.forecast.items():
            echo(f"judge {name}: up to {describe_forecast(forecast)}")
        if not trial.forecast:
            echo("No call is needed: every labelled answer has been judged this way.")
    console = new_console()
    for name, found in trial.metrics.items():
        console.print(plain(f"{name}: {counted(found.gold, 'labelled answer')} of {trial.suite}", "bold"))
        rows: dict[str, models.JudgeAccuracy] = {}
        if found.beside:
            echo(f"In use: {_version_name(found.beside.in_use)}")
            rows = {"in use": found.beside.in_use, "tried": found.beside.tried}
        if not found.beside or found.beside.tried.labelled != found.labelled:
            rows["tried, on all"] = found
        console.print(_accuracy_table("judge", rows))
        for line in (*_left_out(found), *_conclusion(found)):
            echo(line)


def show_examples_added(result: models.ExamplesAdded) -> None:
    if result.added:
        echo(f"Added {counted(len(result.added), 'example')} to {result.rubric}: {', '.join(result.added)}.")
        echo("Read them, then try the rubric with `gaugeline judge try SUITE`.")
    else:
        echo(f"Nothing to add to {result.rubric}: the judge's mistakes are already in it, or cannot be examples.")
    if result.left:
        echo(f"{result.left:,} more could be added, with --limit or --case.")
    if result.unfit:
        echo(f"Not added (too long, empty, or with turns, images or tool calls): {first_few(result.unfit)}.")


def _validation_parts(found: models.MetricValidation, run: str, metric: str) -> Iterator[RenderableType]:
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
    _add_findings(facts, found)
    yield facts
    if found.labelled:
        rows = {"random": found.random, "picked": found.picked} | ({"all": found} if found.basis == "mixed" else {})
        yield _accuracy_table("labels", {name: each for name, each in rows.items() if each.labelled})
    notes = list(_left_out(found))
    if found.picked.labelled:
        notes.insert(0, "Picked labels are mostly on hard answers, so they do not represent the whole run.")
    if notes:
        yield plain(" ".join(notes), "dim")
    if len(found.history) > 1:
        names = (f"{each.used_at:%Y-%m-%d} {_version_name(each)}{' *' * each.current}" for each in found.history)
        yield _accuracy_table("history (* this run's)", dict(zip(names, found.history, strict=True)))


def _add_findings(facts: Table, found: models.MetricValidation) -> None:
    if (length := found.length) and len(length.bands) > 1:
        finding = f"It favours {length.favours} answers" if length.favours else "No bias shows"
        short, long = length.bands[0], length.bands[-1]
        shortest = f"{short.judge_passes:.0%} of the shortest (people {short.people_pass:.0%})"
        longest = f"{long.judge_passes:.0%} of the longest (people {long.people_pass:.0%})"
        add_row(facts, "length", f"{finding}. It passes {shortest} and {longest}.")
    if position := found.position:
        finding = f"It favours the answer shown {position.favours}" if position.favours else "No bias shows"
        first = f"The first won {position.picked_first:,} of {position.choices:,} choices"
        same = f"{position.same_winner:,} of {position.pairs:,} pairs came out the same in both orders"
        add_row(facts, "position", f"{finding}. {first}; {same}.")
    if confidence := found.confidence:
        finding = {
            True: "Higher confidence does mean more often right",
            False: "It does not tell right verdicts from wrong ones",
            None: "Too few verdicts are wrong, or right, to test it",
        }[confidence.informative]
        figures = f"It states {confidence.stated:.0%} and is right {confidence.accuracy:.0%}"
        add_row(facts, "confidence", f"{finding}. {figures}.")
    if found.misses:
        add_row(facts, "wrong on", first_few([miss.case_id for miss in found.misses]))


def _conclusion(found: models.MetricTrial) -> Iterator[str]:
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


def _left_out(found: models.MetricValidation | models.MetricTrial) -> Iterator[str]:
    if found.examples:
        yield f"Left out as examples in the rubric: {found.examples:,}."
    if found.unjudged:
        yield f"Left out for lack of the judge's verdict: {found.unjudged:,}."


def _accuracy_table(title: str, rows: Mapping[str, models.JudgeAccuracy]) -> Table:
    made = table(title, "answers", "accuracy", "kappa", "too kind", "too harsh")
    for name, each in rows.items():
        accuracy = _with_interval(each.accuracy, each.accuracy_low, each.accuracy_high, ".0%")
        kappa = _with_interval(each.kappa, each.kappa_low, each.kappa_high, ".2f")
        cells = each.confusion
        kind = f"{cells.too_kind:,} of {cells.too_kind + cells.both_fail:,}"
        harsh = f"{cells.too_harsh:,} of {cells.too_harsh + cells.both_pass:,}"
        add_row(made, name, f"{each.labelled:,}", accuracy, kappa, kind, harsh)
    return made


def _version_name(version: models.JudgeVersion) -> str:
    rubric = f", {version.rubric} {version.rubric_version:.6}" if version.rubric_version else ""
    return f"{' + '.join(version.judges)}{rubric} ({version.signature:.6})"


def _figure(figure: Figure) -> str:
    return _with_interval(figure.score, figure.low, figure.high, ".1f")


def _with_interval(value: float | None, low: float | None, high: float | None, form: str) -> str:
    return "undefined" if value is None else f"{value:{form}} [{low:{form}}, {high:{form}}]"
