"""The base class of the judge scorers: it calls the judges and counts their votes.

Within one command each judge gets each prompt only once. Nothing is cached for the next command.
"""

import asyncio
import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from statistics import fmean, median
from typing import Any, ClassVar

from pydantic import Field, PrivateAttr

from gaugeline.core.answer import Answer, Score, total_usage
from gaugeline.core.case import TRACE_COMPLAINT, Case
from gaugeline.core.errors import InputError, suggest
from gaugeline.core.jsonio import Json, digest
from gaugeline.core.messages import msg
from gaugeline.core.options import Text, Texts
from gaugeline.core.suite import Suite
from gaugeline.lib.text.tokens import text_length
from gaugeline.scorers.base import AsyncScorer, ScoringContext, SetLevelScorer, sum_estimates
from gaugeline.scorers.checks import length_limits
from gaugeline.scorers.defaults import default_judge
from gaugeline.scorers.judging import prompts as wording
from gaugeline.scorers.judging.prompts import Prompt
from gaugeline.scorers.judging.replies import NoVerdictError, Verdict, read_verdict
from gaugeline.scorers.judging.rubric import Language, Rubric, Scale, find_rubric, language_of
from gaugeline.targets.base import Provider, provider
from gaugeline.targets.models import Estimate
from gaugeline.targets.services import Services


@dataclass(frozen=True, slots=True)
class Vote:
    """One judge's response to one prompt."""

    outcome: Verdict | NoVerdictError
    evidence: Json
    usage: Json | None  # None if the reply was paid for by another answer


async def vote(name: str, judge: Provider, prompt: Prompt, scale: Scale, context: ScoringContext) -> Vote:
    """Send a prompt to one judge, and parse its reply."""
    services = context.services
    reply, called = await services.shared(ReplyCache).ask(name, judge, judge.request(prompt.question), services)
    evidence: Json = {"judge": name, "model": reply.model, "reply": reply.output}
    extras = {"reasoning": reply.reasoning, "notes": reply.notes, "shared": not called}
    evidence |= {key: value for key, value in extras.items() if value}
    outcome: Verdict | NoVerdictError
    try:
        outcome = _verdict(reply, prompt, scale)
        evidence |= {
            "label": outcome.label.name,
            "value": outcome.label.value,
            "passed": outcome.label.passed,
            "reason": outcome.reason,
            "code": outcome.code,
            "confidence": outcome.confidence,
        }
    except NoVerdictError as error:
        outcome = error
        evidence["unscored"] = error.reason
    usage = usage_of(reply, judge) if called and not reply.error else None
    context.usage.append(usage)
    return Vote(outcome, evidence, usage)


def _verdict(reply: Answer, prompt: Prompt, scale: Scale) -> Verdict:
    if reply.error:
        raise NoVerdictError("judge_error", f"{reply.error.code}: {reply.error.message}")
    if reply.filtered:
        raise NoVerdictError("judge_filtered", "the judge's service filtered its reply")
    if reply.finish_reason == "length":
        raise NoVerdictError("judge_cut_off", "the judge's reply hit its length limit; raise its max_tokens")
    verdict = read_verdict(reply.output, scale, prompt.material)
    if verdict.label.value is None:
        raise NoVerdictError("judge_unsure", verdict.reason)
    return verdict


def usage_of(reply: Answer, judge: Provider) -> Json:
    """Return the tokens, cost and latency of one call, in the form that a score stores."""
    return {
        "calls": 1,
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "cost": reply.cost,
        "currency": judge.currency,
        "latency_ms": reply.latency_ms,
    }


class ReplyCache:
    """Caches replies in a temporary file, so that each takes only a key and an offset in memory."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._offsets: dict[str, int] = {}
        self._in_flight: dict[str, asyncio.Event] = {}

    async def close(self) -> None:
        self._file.close()

    async def ask(self, name: str, judge: Provider, request: Json, services: Services) -> tuple[Answer, bool]:
        """Return the reply, and whether a call was made for it. A failed call is not cached."""
        key = digest([name, request])
        while key in self._in_flight:
            await self._in_flight[key].wait()
        if key in self._offsets:
            self._file.seek(self._offsets[key])
            return Answer.from_json(json.loads(self._file.readline())), False
        self._in_flight[key] = asyncio.Event()
        try:
            reply = await judge.ask(request, services)
            if reply.error and reply.error.retry_later:
                reply = await judge.ask(request, services, last_retry=True)
            if not reply.error:
                self._offsets[key] = self._file.seek(0, 2)
                self._file.write(json.dumps(reply.to_json(), default=str).encode() + b"\n")
            return reply, True
        finally:
            self._in_flight.pop(key).set()


ADD_A_JUDGE = "Add one, as in `judges: {main: {provider: openai, model: MODEL}}`."
TYPICAL_ANSWER = "word " * 200  # stands in for the answer when a cost is forecast

_NEEDS = {
    "reference": msg("a reference"),
    "context": msg("context"),
    "images": msg("images"),
    "turns": msg("earlier turns"),
    "complaint": msg("a complaint"),
}


class JudgeScorer(AsyncScorer, SetLevelScorer):
    """A scorer that sends a rubric's prompt to one judge or several."""

    detail_names: ClassVar[tuple[str, ...]] = ("disputed",)
    error_rates: ClassVar[tuple[str, ...]] = ("disputed",)

    rubric: Text
    """A rubric file, or the name of a built-in rubric."""
    judge: Texts = Field(default_factory=list)
    """One of the suite's `judges`, or several that vote. By default the first."""
    language: Language | None = None
    """The language of the prompt. By default that of the rubric file, or of each case for a built-in rubric."""

    _rubrics: dict[Language, Rubric] = PrivateAttr(default_factory=dict)
    _judges: dict[str, Provider] = PrivateAttr(default_factory=dict)
    _identities: list[Any] = PrivateAttr(default_factory=list)

    def prepare(self, suite: Suite) -> None:
        self._rubrics = find_rubric(self.rubric, suite.folder, self.language)
        if not (names := self.judge or default_judge(suite)) or not suite.judges:
            message = "the rubric {rubric!r} needs a judge, and the suite has none"
            raise InputError(message, code="rubric_without_judge", rubric=self.rubric, hint=ADD_A_JUDGE)
        for name in names:
            if name in self._judges:
                raise InputError("the judge {name!r} is named twice", code="duplicate_metric_judge", name=name)
            self._judges[name] = judge = configure_judge(suite, name)
            self._identities.append([suite.judges[name].provider, judge.signature()])

    @property
    def needs(self) -> str:  # type: ignore[override]
        needs: list[str] = [_NEEDS[need] for need in self._rubrics["en"].needs]
        return reduce(lambda first, second: msg("{first} or {second}", first=first, second=second), needs or [""])

    def rubric_for(self, case: Case) -> Rubric:
        """Return the rubric in the language of the case."""
        return self._rubrics[language_of(case.input or " ".join(case.references))]

    def applies(self, case: Case) -> bool:
        return all(
            case.history or case.followups
            if need == "turns"
            else case.get(TRACE_COMPLAINT if need == "complaint" else need)
            for need in self._rubrics["en"].needs
        )

    def providers(self) -> dict[str, Provider]:
        return self._judges

    def signature(self) -> Any:
        return {
            "prompt": wording.PROMPT_VERSION,
            "rubrics": [rubric.digest for rubric in self._rubrics.values()],
            "judges": self._identities,
        }

    @classmethod
    def details(cls, totals: Mapping[str, float]) -> dict[str, float]:
        panels = totals.get("panels", 0)
        return {"disputed": 100 * totals.get("disputed", 0) / panels} if panels else {}

    def estimates(self, prompt: Prompt, times: int = 1) -> dict[str, Estimate]:
        """Estimate what sending the prompt so many times takes of each judge."""
        found = {}
        for name, judge in self._judges.items():
            try:
                one = judge.estimate(judge.request(prompt.question))
            except InputError as error:
                raise error.within("judge {name!r}", name=name) from None
            found[name] = sum_estimates([one] * times)
        return found

    async def votes(self, prompts: list[Prompt], scale: Scale, context: ScoringContext) -> list[list[Vote]]:
        """Return, for each judge, its vote on each prompt."""
        calls = [vote(name, judge, each, scale, context) for name, judge in self._judges.items() for each in prompts]
        # If one judge stops the run, the calls of the others are still allowed to finish.
        outcomes = [await calls[0]] if len(calls) == 1 else await asyncio.gather(*calls, return_exceptions=True)
        cast = []
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
            cast.append(outcome)
        return [cast[start : start + len(prompts)] for start in range(0, len(cast), len(prompts))]


def configure_judge(suite: Suite, name: str) -> Provider:
    """Return the provider of one of the suite's `judges`."""
    if name not in suite.judges:
        message = "there is no judge {name!r}"
        raise InputError(message, code="unknown_suite_judge", name=name, hint=suggest(name, suite.judges))
    spec = suite.judges[name]
    if spec.prompt:
        message = "judge {name!r} takes no `prompt`: the rubric is its instruction"
        raise InputError(message, code="judge_with_prompt", name=name, where=suite.locate("judges", name, "prompt"))
    try:
        kind = provider.get(spec.provider)
    except InputError as error:
        error.where = suite.locate("judges", name, "provider")
        raise
    judge = suite.configure(kind, "judges", name)
    if judge.answer_columns():
        message, where = "judge {name!r} cannot be `{provider}`", suite.locate("judges", name, "provider")
        raise InputError(message, code="provider_cannot_judge", name=name, provider=spec.provider, where=where)
    return judge


def apply_length_limit(score: Score, case: Case, answer: Answer) -> Score:
    """Fail an answer that is over the case's length limit, because judges count words badly.

    The answer keeps the share of its value that fits within the limit.
    """
    sizes = [
        (each.maximum, text_length(answer.output, each.unit), each.unit) for each in length_limits(case) if each.maximum
    ]
    over = [(most / length, f"{length:,} {unit}, over {most:,}") for most, length, unit in sizes if length > most]
    if not over or score.value is None:
        return score
    share, excess = min(over)
    if not score.passed:
        return replace(score, value=score.value * share)
    return replace(score, value=score.value * share, passed=False, reason="too_long", comment=excess)


def majority_score(scores: list[Score], votes: list[list[Vote]]) -> Score:
    """Combine the judges' scores by majority.

    A judge without a verdict leaves the answer unscored only if its vote could have changed the result.
    """
    given = [score for score in scores if score.value is not None]
    sides = [[score for score in given if score.passed is side] for side in (True, False)]
    larger, disputed = max(sides, key=len), all(sides)
    value = median(score.value or 0 for score in given) if given else None
    if 2 * len(larger) > len(scores):
        reasons = [score.reason for score in larger]
        decided = replace(max(larger, key=lambda score: reasons.count(score.reason)), value=value)
    elif len(given) == len(scores):
        decided = Score(value, False, "judges_split", sides[1][0].comment)
    else:
        decided = next(score for score in scores if score.value is None)
    if len(scores) > 1:
        decided.counts = {**(decided.counts or {}), "panels": 1, "disputed": int(disputed)}
    flat = [each for judge in votes for each in judge]
    agreeing = [
        each for score, own in zip(scores, votes, strict=True) if score.passed is decided.passed for each in own
    ]
    confidences = [each.outcome.confidence for each in agreeing if isinstance(each.outcome, Verdict)]
    stated = [each for each in confidences if each is not None]
    decided.evidence = {
        "prompt_version": wording.PROMPT_VERSION,
        "votes": [each.evidence for each in flat],
        "confidence": round(fmean(stated), 4) if stated else None,
        "disputed": disputed,
    }
    decided.usage = total_usage(each.usage for each in flat)
    return decided
