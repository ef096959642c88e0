"""The commands for judges: their rubrics, and checking them against people's labels."""

from pathlib import Path
from typing import Literal

from gaugeline.ui.output import AsJson, MaxCost, MaxTokens, echo, show_json, show_table


def audit(run: str, /, *, json: AsJson = False) -> None:
    """Show how far a run's judges agree with people, their biases, and the corrected scores.

    Parameters
    ----------
    run
        An id, a name, a baseline, `latest`, or an exported run.
    """
    from gaugeline.review.service.judges import audit_judge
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
    from gaugeline.review.service import judges
    from gaugeline.review.terminal import show_trial
    from gaugeline.runs.terminal import show_progress

    with show_progress() as watcher:
        result = judges.try_judge(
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
    from gaugeline.review.service.judges import add_judge_examples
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
    from gaugeline.review.service import rubrics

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
    from gaugeline.review.service import rubrics

    result = rubrics.copy_rubric(name, out=out, language=language)
    if json:
        show_json(result)
    else:
        echo(f"Wrote {result.path}. Name it as a metric's `rubric`.")
