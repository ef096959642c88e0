"""The commands of `review`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from gaugeline.core.errors import counted
from gaugeline.ui.output import AsJson, MaxCost, MaxTokens, echo, show_json, show_table

if TYPE_CHECKING:
    from gaugeline.review.models import Measures, MetricAgreement


MAX_DISAGREEMENTS_SHOWN = 20


def queue(
    run: str,
    /,
    *,
    metric: Annotated[list[str] | None, Parameter(consume_multiple=False)] = None,
    per_task: int = 100,
    random: float = 0.5,
    double: float = 0.1,
    reviewers: int = 2,
    recheck: float = 0.1,
    against: str | None = None,
    json: AsJson = False,
) -> None:
    """Draw the answers that people should label: a random sample, and disputed ones.

    Parameters
    ----------
    run
        The run whose answers to draw from.
    metric
        A metric to label; may be repeated. By default the judged ones, or else all.
    per_task
        How many answers of each task the queue should hold. By default 100.
    random
        The least share of those that is drawn at random. By default 0.5.
    double
        The share that goes to several reviewers, up to 1. By default 0.1.
    reviewers
        How many label each of those. By default 2.
    recheck
        How many labelled answers of earlier runs to mix in, as a share of the queue. By default 0.1.
    against
        The run that tells what regressed. By default the one that this run was gated against.
    """
    from gaugeline.review.service import queue_review

    result = queue_review(
        run,
        metrics=metric or (),
        per_task=per_task,
        random=random,
        double=double,
        reviewers=reviewers,
        recheck=recheck,
        against=against,
    )
    if json:
        show_json(result)
        return
    if not result.added:
        echo("The queue was already this large. Raise --per-task to draw more.")
    echo(
        f"The queue has {counted(len(result.items), 'item')} on {counted(result.answers, 'answer')}: "
        f"{result.random:,} random, {result.disputed:,} disputed, {result.rechecks:,} from earlier runs."
    )
    echo(
        f"{result.given:,} of {counted(result.wanted, 'label')} given. "
        f"Several reviewers get {counted(result.shared, 'item')}."
    )
    echo(f"Label them under Labelling in `gaugeline serve`, or in a workbook: gaugeline review export {result.run}")


def export(
    run: str,
    /,
    *,
    out: Path | None = None,
    by: str | None = None,
    shared: bool = False,
    language: Literal["en", "zh"] | None = None,
    json: AsJson = False,
) -> None:
    """Write what is left of a run's queue as a workbook to fill in.

    Parameters
    ----------
    run
        A run that has a queue.
    out
        A new .xlsx file. By default review-ID.xlsx.
    by
        Who will fill it in. What they have labelled is left out.
    shared
        Only the items that go to several reviewers: for a second person who works at the same time.
    language
        The language of its headings and lists. By default that of the cases.
    """
    from gaugeline.review.service import export_review

    result = export_review(run, out, by=by, shared=shared, language=language)
    if json:
        show_json(result)
    else:
        echo(f"Wrote {counted(result.rows, 'row')} to {result.file}. Read it back with `gaugeline review import`.")


def import_labels(
    run: str,
    file: Path,
    /,
    *,
    by: str | None = None,
    random_sample: Annotated[bool | None, Parameter(negative="--no-random-sample")] = None,
    json: AsJson = False,
) -> None:
    """Read labels from a workbook or another table: all of them, or none.

    Parameters
    ----------
    run
        The run whose answers were labelled.
    file
        With the columns case_id, metric, annotator and label, and perhaps repeat, reason and comment.
    by
        The annotator of rows that name none.
    random_sample
        The answers were drawn at random from the run, so their labels may correct the judge's score.
        With the same file, --no-random-sample takes that back.
    """
    from gaugeline.review import service as verbs

    result = verbs.import_labels(run, file, by=by, random_sample=random_sample)
    if json:
        show_json(result)
        return
    counts = {"changed": result.changed, "already there": result.unchanged, "left blank": result.blank}
    notes = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    echo(f"Added {counted(result.added, 'label')} by {', '.join(result.reviewers)}{f' ({notes})' if notes else ''}.")
    echo(f"In the random sample: {result.random:,}.")


def agreement(run: str, /, *, json: AsJson = False) -> None:
    """Show how far reviewers agree, and whether their standard has moved.

    Parameters
    ----------
    run
        A run that has labels.
    """
    from gaugeline.review.service import review_agreement

    result = review_agreement(run)
    if json:
        show_json(result)
        return
    rows = []
    for name, metric in result.metrics.items():
        rows.append((name, *_figures(metric)))
        rows += [(f"  {' / '.join(pair.reviewers)}", *_figures(pair)) for pair in metric.pairs if len(metric.pairs) > 1]
    show_table(("metric", "cases", "agreement", "kappa", "alpha"), rows, empty="The run has no labels yet.")
    for name, metric in result.metrics.items():
        _show_findings(name, metric)


def _figures(measures: "Measures") -> list[str]:
    shown = [f"{measures.cases:,}"]
    for name, form in (("agreement", ".1%"), ("kappa", ".4f"), ("alpha", ".4f")):
        if name in measures.intervals:
            low, high = (format(end, form.replace("4", "2")) for end in measures.intervals[name])
            shown.append(f"{getattr(measures, name):{form}} [{low}, {high}]")
        else:
            shown.append("undefined" if measures.cases else "-")
    return shown


def _show_findings(name: str, metric: "MetricAgreement") -> None:
    words = {True: "pass", False: "fail", None: "not yet"}
    if metric.advice:
        echo(f"\n{name}: {metric.advice}")
    if metric.disagreements:
        echo(f"\n{name}: reviewers disagree on {counted(len(metric.disagreements), 'answer')}.")
        rows = (
            (
                each.case_id,
                ", ".join(f"{who}: {words[said]}" for who, said in each.labels.items()),
                words[each.adjudicated],
            )
            for each in metric.disagreements[:MAX_DISAGREEMENTS_SHOWN]
        )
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


def audit(run: str, /, *, json: AsJson = False) -> None:
    """Show how far a run's judges agree with people, their biases, and the corrected scores.

    Parameters
    ----------
    run
        An id, a name, a baseline, `latest`, or an exported run.
    """
    from gaugeline.review.service import audit_judge
    from gaugeline.review.terminal import show_audit

    (show_json if json else show_audit)(audit_judge(run))


def try_judge(
    suite: Path,
    /,
    *,
    metric: list[str] | None = None,
    against: str | None = None,
    estimate: bool = False,
    max_cost: MaxCost = None,
    max_tokens: MaxTokens = None,
    json: AsJson = False,
) -> None:
    """Score all labelled answers with a suite's judge and rubric, beside those in use.

    Parameters
    ----------
    suite
        The suite with the new judge or rubric.
    metric
        Only this metric. May be given several times.
    against
        A run whose judge to compare with, and whose suite's labels to use. By default the newest of this suite.
    estimate
        Only say what it would cost.
    """
    from gaugeline.review import service
    from gaugeline.review.terminal import show_trial
    from gaugeline.runs.terminal import show_progress

    with show_progress() as watcher:
        result = service.try_judge(
            suite,
            metrics=metric or (),
            against=against,
            estimate=estimate,
            max_cost=max_cost,
            max_tokens=max_tokens,
            watcher=watcher,
        )
    (show_json if json else show_trial)(result)


def examples(
    run: str, /, *, metric: str, rubric: Path, case: list[str] | None = None, limit: int = 5, json: AsJson = False
) -> None:
    """Add answers that the judge got wrong to its rubric, as examples.

    Parameters
    ----------
    run
        A run with settled labels.
    metric
        The judged metric.
    rubric
        The rubric file to add them to. Its comments are kept.
    case
        Only this case. May be given several times.
    limit
        How many to add at most. By default 5.
    """
    from gaugeline.review.service import add_judge_examples
    from gaugeline.review.terminal import show_taught

    (show_json if json else show_taught)(
        add_judge_examples(run, metric=metric, rubric=rubric, cases=case or (), limit=limit)
    )


def list_rubrics(*, language: Literal["en", "zh"] = "en", json: AsJson = False) -> None:
    """List the built-in rubrics.

    Parameters
    ----------
    language
        The language of their text. By default en.
    """
    from gaugeline.review import rubrics

    result = rubrics.list_rubrics(language=language)
    if json:
        show_json(result)
        return
    rows = ((each.name, " ".join(each.labels), each.scope) for each in result.rubrics)
    show_table(("rubric", "labels", "scope"), rows, empty="")


def copy_rubric(name: str, /, *, out: Path, language: Literal["en", "zh"] = "en", json: AsJson = False) -> None:
    """Write a built-in rubric to a file, to edit it.

    Parameters
    ----------
    name
        As `gaugeline rubric list` shows it.
    out
        A new YAML file.
    language
        The language of its text. By default en.
    """
    from gaugeline.review import rubrics

    result = rubrics.copy_rubric(name, out=out, language=language)
    if json:
        show_json(result)
    else:
        echo(f"Wrote {result.path}. Name it as a metric's `rubric`.")
