"""What all providers that make calls share: limits, price, retries, and noticing that a service is gone."""

import asyncio
import random
from collections.abc import Hashable
from functools import cached_property, partial
from math import inf
from typing import ClassVar, NamedTuple

from pydantic import Field

from gaugeline.core.answer import Answer, Failure
from gaugeline.core.jsonio import Json
from gaugeline.targets.base import Provider
from gaugeline.targets.budget import Account
from gaugeline.targets.limits import MAX_AUTO_IN_PROCESS, Limits, max_connections
from gaugeline.targets.models import CallError, OnError
from gaugeline.targets.pricing import Price
from gaugeline.targets.reasoning import ReasoningTags, separate_reasoning
from gaugeline.targets.services import NO_ESTIMATE, PROBE, QUEUE_TIMEOUT, Send, Service, Services

TIMEOUTS = ("timeout", "first_token_timeout")


class _FailedAttempt(NamedTuple):
    error: CallError
    seconds: float
    load: int  # our calls in flight when it started or when it failed, whichever is more, itself included


class Attempts:
    """Wraps the function that makes one call. Waiting for a limit or a retry happens outside it, and is not timed."""

    def __init__(self, send: Send, service: Service) -> None:
        self._send = send
        self._service = service
        self._failed: list[_FailedAttempt] = []

    async def send(self) -> Answer:
        clock = asyncio.get_running_loop().time  # the clock of the timeouts, so that none is measured as shorter
        started, load = clock(), self._service.in_flight
        try:
            answer = await self._send()
        except CallError as error:
            load = max(load, self._service.in_flight)  # calls that started just after it may have arrived first
            self._failed.append(_FailedAttempt(error, clock() - started, load))
            if _is_refusal(error) and not error.over_quota:
                self._service.refusals.refused[load] += 1
            raise
        self._service.refusals.accepted[load] += 1
        return answer

    def forget_rate_limits(self) -> None:
        self._failed = [each for each in self._failed if each.error.code != "rate_limited"]

    def record(self, answer: Answer) -> Answer:
        """Writes the counts into the final answer, or the final error."""
        answer.attempts = 0 if answer.error else 1
        if self._failed and (failed := self._counted()):
            lost = round(1000 * sum(each.seconds for each in failed), 3)
            timeouts = sum(each.error.code in TIMEOUTS for each in failed)
            answer.add_failures(Answer(attempts=len(failed), timeouts=timeouts, lost_ms=lost))
        return answer

    def _counted(self) -> list[_FailedAttempt]:
        """Leaves out the refusals that `concurrency: auto` caused by sending more calls than the service takes.

        How many there are depends on our pace and on what was left of a quota, so they say nothing about a release.
        """
        if not self._service.seeks_capacity:
            return self._failed
        overload = self._service.refusals.overload() or inf
        return [
            each
            for each in self._failed
            if not (each.error.over_quota or (each.load >= overload and _is_refusal(each.error)))
        ]


def _is_refusal(error: CallError) -> bool:
    """A full service may answer 429 or 503, or drop the connection. A 500 is a fault of its own at any load."""
    refused = error.code in ("rate_limited", "server_error", "connection_lost") and error.status != 500
    return refused and error.action is OnError.RETRY


FIRST_WAIT = 0.5  # seconds
LONGEST_WAIT = 45
LONGEST_RETRY_AFTER = 120
PROBE_RETRIES = 2
FAILURES_BEFORE_PROBE = 10
# These may say nothing about the case, so one case that cannot get past them raises the doubt.
_SERVICE_ERRORS = ("unreachable", "rate_limited", "forbidden")


class RetryingProvider(Provider):
    """A subclass says which service it calls and how to make one call."""

    in_process: ClassVar[bool] = False  # the user's own code, run by us

    limits: Limits = Field(default_factory=Limits)
    price: Price | None = None
    """Per million tokens. A known model at its vendor's own address has its list price by default."""
    reasoning_tags: ReasoningTags = True
    """An opening and a closing tag around reasoning, besides the common ones. With `false`, no tag is looked for."""

    def locate(self) -> tuple[Hashable, str]:
        """What tells its service from others, and that service's name for messages."""
        raise NotImplementedError

    async def call(self, request: Json, service: Service, services: Services) -> Answer:
        """One attempt, which measures its own latency. Raises Fault."""
        raise NotImplementedError

    async def ping(self, service: Service, services: Services) -> Answer:
        """The cheapest call that shows that the service works. Raises Fault."""
        raise NotImplementedError

    @property
    def currency(self) -> str | None:
        return self.price.currency if self.price else None

    @property
    def reports_cost(self) -> bool:
        """Whether its answers may say what they cost, so that a budget needs no price."""
        return False

    @property
    def lacks_price(self) -> bool:
        return self.price is None and not (self.reports_cost or self.in_process)

    def looked_up_options(self) -> Json:
        return {"price": self.price.model_dump(exclude_none=True)} if self.price and self.price.source else {}

    def reprice(self, answer: Answer, currency: str | None) -> None:
        super().reprice(answer, currency)
        if self.price and answer.cost is None:
            for part in (answer, *answer.turns):
                part.cost = self.price.of_answer(part)

    def window(self, services: Services) -> int:
        return self._service(services).window

    def seeks_capacity(self, services: Services) -> bool:
        return self._service(services).seeks_capacity

    async def probe(self, services: Services) -> None:
        service = self._service(services)
        async with service.probing:
            service.raise_if_stopped()
            if service.probed:
                return
            ping = partial(self._ping, service, services)
            try:
                await _with_retries(service, ping, min(self.limits.retries, PROBE_RETRIES), busy_is_enough=True)
            except CallError as error:
                raise service.stop(error) from None
            service.probed = True

    async def ask(self, request: Json, services: Services, *, last_retry: bool = False) -> Answer:
        service = self._service(services)
        held_back = self.limits.retries > 0 and not last_retry
        account = self._account(services) if services.budget else None
        estimate = self.estimate(request) if account or service.counts_tokens else NO_ESTIMATE
        attempts = Attempts(partial(self.call, request, service, services), service)
        attempt = partial(service.call, attempts.send, estimate, account, self.limits.queue_timeout)
        while True:
            if last_retry:
                await service.wait_out_quiet()
            answers_before, outages_before = service.answers, service.outages
            try:
                answer = await _with_retries(service, attempt, self.limits.retries - 1 if held_back else 0)
                break
            except CallError as error:
                transient, limited = error.action is OnError.RETRY, error.code == "rate_limited"
                doubtful = transient or error.code in ("timeout", "forbidden")
                if limited or (doubtful and service.answers == answers_before):
                    await self._stop_if_dead(error, service, services)
                if not (limited and service.outages > outages_before):
                    later = (transient and held_back) or (error.code == QUEUE_TIMEOUT and not last_retry)
                    return attempts.record(Answer(error=Failure(error.code, error.message, retry_later=later)))
                attempts.forget_rate_limits()  # the service refused everything, so they say nothing of this case
        if self.price and answer.cost is None:
            answer.cost = self.price.of_answer(answer)
        return separate_reasoning(attempts.record(answer), self.reasoning_tags)

    async def _stop_if_dead(self, error: CallError, service: Service, services: Services) -> None:
        """Cases may fail through their own content, so a service is dead only if it fails a probe too."""
        service.unanswered += 1
        if service.unanswered < FAILURES_BEFORE_PROBE and error.code not in _SERVICE_ERRORS:
            return
        answers_before = service.answers
        tries = 0

        async def ping() -> Answer:
            nonlocal tries
            tries += 1
            return await self._ping(service, services)

        async with service.probing:
            if service.answers > answers_before:
                return
            try:
                if self.limits.retries:
                    await service.wait_out_quiet()
                await _with_retries(service, ping, self.limits.retries)
                service.outages += tries > 1
            except CallError:
                if not await service.answers_others(answers_before):
                    raise service.stop(error) from None

    async def _ping(self, service: Service, services: Services) -> Answer:
        return await service.call(partial(self.ping, service, services), PROBE)

    def _service(self, services: Services) -> Service:
        if services not in self._joined:
            most = MAX_AUTO_IN_PROCESS if self.in_process else max_connections()
            self._joined[services] = services.service(*self.locate(), self.limits, most)
        return self._joined[services]

    def _account(self, services: Services) -> Account | None:
        if services.budget and services not in self._accounts:
            self._accounts[services] = Account(services.budget, self.price)
        return self._accounts.get(services)

    @cached_property
    def _accounts(self) -> dict[Services, Account]:
        return {}

    @cached_property
    def _joined(self) -> dict[Services, Service]:
        return {}


async def _with_retries(service: Service, attempt: Send, retries: int, busy_is_enough: bool = False) -> Answer:
    """Raises the last Fault, or Stopped."""
    used = 0
    answers_before = service.answers
    while True:
        try:
            return await attempt()
        except CallError as error:
            limited = error.code == "rate_limited"
            if limited and busy_is_enough:
                return Answer()
            if error.action is not OnError.RETRY:
                raise
            if error.wait and error.wait > LONGEST_RETRY_AFTER:
                error.message += f"; it asks for a wait of {error.wait:,.0f} s"
                raise service.stop(error) from None
            free = limited and await service.answers_others(answers_before)
            if used >= retries and not free:
                service.keep_quiet(error.wait or 0)
                raise
            # A limit per minute has to be outwaited, so those waits grow faster: four add up to a minute.
            backoff = min(FIRST_WAIT * (5 if limited else 2) ** used, LONGEST_WAIT)
            backoff *= random.uniform(1, 1.3) if limited else random.uniform(0.5, 1)
            wait = error.wait * random.uniform(1, 1.2) if error.wait is not None else backoff
            used += not free
        answers_before = service.answers
        service.retrying += 1
        try:
            await service.pause(wait)
        finally:
            service.retrying -= 1
