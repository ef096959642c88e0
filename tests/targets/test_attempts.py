"""Which refusals count as retries under `concurrency: auto`. Time is simulated, so a busy machine changes nothing."""

import asyncio
import random
import selectors

import pytest

from gaugeline.core.answer import Answer
from gaugeline.targets.models import CallError, OnError
from gaugeline.targets.retrying import RetryingProvider
from gaugeline.targets.services import Services

SEEDS = range(5)


class Clock(selectors.DefaultSelector):
    """Skips ahead instead of waiting."""

    now = 0.0

    def select(self, timeout=None):
        self.now += timeout
        return []


@pytest.fixture
def retry_rate(monkeypatch):
    def measure(serve, cases, seed):
        """`serve` takes a case's number and returns the status of a refusal, or None."""
        clock, chance, waiting = Clock(), random.Random(seed), iter(range(cases))
        loop = asyncio.SelectorEventLoop(clock)
        loop.time = lambda: clock.now
        monkeypatch.setattr("gaugeline.targets.services.monotonic", loop.time)
        monkeypatch.setattr("gaugeline.targets.retrying.random", chance)

        class Simulated(RetryingProvider):
            def locate(self):
                return "simulated", "simulated"

            async def ping(self, service, services):
                return Answer()

            async def call(self, request, service, services):
                await asyncio.sleep(chance.uniform(0, 0.01))  # the network, each way
                status = await serve(request["case"])
                await asyncio.sleep(chance.uniform(0, 0.01))
                if status:
                    raise CallError(
                        "rate_limited" if status == 429 else "server_error", "no", OnError.RETRY, status=status
                    )
                return Answer(output="ok")

        async def run():
            provider, services, asked = Simulated(), Services(bytes), []
            for case in waiting:
                while sum(not each.done() for each in asked) >= provider.window(services):
                    await asyncio.wait([each for each in asked if not each.done()], return_when="FIRST_COMPLETED")
                asked.append(loop.create_task(provider.ask({"case": case}, services)))
            return await asyncio.gather(*asked)

        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return 100 * sum(answer.attempts > 1 for answer in runner.run(run())) / cases

    return measure


def failing_once(cases, status):
    async def serve(case):
        if case in cases:
            cases.remove(case)
            return status
        return await asyncio.sleep(0.1)

    return serve


def with_slots(slots, status, refused):
    free = asyncio.Semaphore(slots)

    async def serve(case):
        if free.locked():
            refused.append(case)
            return status
        async with free:
            return await asyncio.sleep(0.1)

    return serve


@pytest.mark.parametrize("status", [429, 500])
@pytest.mark.parametrize("percent", [10, 50, 100])
def test_refusals_that_come_at_any_load_count(retry_rate, status, percent):
    for seed in SEEDS:
        failing = set(random.Random(seed).sample(range(200), 2 * percent))
        missed = percent - retry_rate(failing_once(failing, status), 200, seed)
        assert 0 <= missed <= (0 if status == 500 else 5)


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("slots", [1, 3, 12])
def test_refusals_of_a_full_service_do_not_count(retry_rate, status, slots):
    for seed in SEEDS:
        refused = []  # the first calls arrive in any order, so even the very first may be refused
        assert retry_rate(with_slots(slots, status, refused), 40 + 10 * slots, seed) <= 3
        assert refused
