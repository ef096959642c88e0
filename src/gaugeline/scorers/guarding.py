"""Asks a scorer so that whatever it does, the outcome is a score that can be stored."""

import math
from dataclasses import replace

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.errors import Stopped
from gaugeline.core.jsonio import storable
from gaugeline.scorers.base import Scorer
from gaugeline.scorers.context import ScoringContext

MAX_COMMENT = 4000  # characters


def of_empty(rule: Scorer, case: Case, answer: Answer) -> Score:
    if answer.finish_reason == "length":  # some services hide the reasoning, so its text is no condition
        score = Score.fails("reasoning_hit_limit", "the length limit was used up before the answer began")
    else:
        score = Score.fails("empty_answer")
    if rule.detail_names and not rule.waits:
        score.counts = safely(rule, case, answer).counts
    return score


def safely(rule: Scorer, case: Case, answer: Answer) -> Score:
    try:
        return _checked(rule.score(case, answer), rule, answer)
    except (Exception, SystemExit) as error:
        return _crashed(error)


async def safely_waiting(rule: Scorer, case: Case, answer: Answer, scene: ScoringContext) -> Score:
    try:
        return _checked(await rule.score_waiting(case, answer, scene), rule, answer)
    except Stopped:
        raise
    except (Exception, SystemExit) as error:
        return _crashed(error)


def _checked(score: Score, rule: Scorer, answer: Answer) -> Score:
    if score.comment:
        score = replace(score, comment=_fit_to_store(score.comment))
    if score.value is None:
        return replace(score, passed=None, counts=None)
    if not (math.isfinite(score.value) and 0 <= score.value <= 1):
        return Score.unscored("invalid_value", f"the scorer gave {score.value!r}, not a number from 0 to 1")
    if answer.filtered and not score.passed and not rule.reads_filter:
        comment = f"{score.reason}: {score.comment}" if score.comment else score.reason
        return replace(score, reason="content_filtered", comment=comment)
    return score


def _crashed(error: BaseException) -> Score:
    return Score.unscored("scorer_error", _fit_to_store(f"{type(error).__name__}: {error}"))


def _fit_to_store(comment: str) -> str:
    return storable(comment if len(comment) <= MAX_COMMENT else comment[:MAX_COMMENT] + "…")
