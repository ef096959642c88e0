"""Calls judges. Within one command a judge is asked each prompt once; nothing is kept for the next command."""

import asyncio
import json
import tempfile
from dataclasses import dataclass

from gaugeline.core.answer import Answer
from gaugeline.core.jsonio import Json, digest
from gaugeline.scorers.base import ScoringContext
from gaugeline.scorers.judging.prompts import Prompt
from gaugeline.scorers.judging.replies import NoVerdictError, Verdict, read_verdict
from gaugeline.scorers.judging.scale import Scale
from gaugeline.targets.base import Provider
from gaugeline.targets.services import Services


@dataclass(frozen=True, slots=True)
class Vote:
    """What one judge made of one prompt."""

    outcome: Verdict | NoVerdictError
    evidence: Json
    usage: Json | None  # None if the reply was paid for by another answer


async def vote(name: str, judge: Provider, prompt: Prompt, scale: Scale, context: ScoringContext) -> Vote:
    services = context.services
    reply, called = await services.shared(Replies).ask(name, judge, judge.request(prompt.question), services)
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
    return {
        "calls": 1,
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "cost": reply.cost,
        "currency": judge.currency,
        "latency_ms": reply.latency_ms,
    }


class Replies:
    """They wait in a temporary file, so that each costs the memory only a key and an offset."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._offsets: dict[str, int] = {}
        self._under_way: dict[str, asyncio.Event] = {}

    async def close(self) -> None:
        self._file.close()

    async def ask(self, name: str, judge: Provider, request: Json, services: Services) -> tuple[Answer, bool]:
        """The reply, and whether it took a call. A failed call is not remembered."""
        key = digest([name, request])
        while key in self._under_way:
            await self._under_way[key].wait()
        if key in self._offsets:
            self._file.seek(self._offsets[key])
            return Answer.from_json(json.loads(self._file.readline())), False
        self._under_way[key] = asyncio.Event()
        try:
            reply = await judge.ask(request, services)
            if reply.error and reply.error.retry_later:
                reply = await judge.ask(request, services, last_retry=True)
            if not reply.error:
                self._offsets[key] = self._file.seek(0, 2)
                self._file.write(json.dumps(reply.to_json(), default=str).encode() + b"\n")
            return reply, True
        finally:
            self._under_way.pop(key).set()
