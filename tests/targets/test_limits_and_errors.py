import asyncio
import time
from itertools import pairwise

import pytest

from support.service import Raw, Reply, error

MANY = [f"q{number}" for number in range(60)]


def test_targets_share_the_lowest_concurrency_and_waiting_is_no_latency(run, serve):
    service = serve(lambda call: Reply("ok", delay=0.05))
    targets = {name: service.target(limits={"concurrency": most}) for name, most in (("a", 30), ("b", 2))}
    runs = run(None, MANY[:12], targets=targets).json["runs"]
    assert service.most_at_once == 2
    assert all(48 <= each["usage"]["latency_p50_ms"] < 150 for each in runs)


def test_rpm_allows_a_burst_of_one_second(ask, serve):
    service = serve()
    ask(service.target(limits={"rpm": 1200}), MANY[:32])
    assert service.calls[-1].at - service.calls[0].at >= (32 - 20) / 20 - 0.1


def test_tpm_counts_the_tokens_really_used(ask, serve):
    service = serve(lambda call: Reply("ok", usage=(200, 100)))
    ask(service.target(params={"max_tokens": 5}, limits={"tpm": 60_000, "concurrency": 1}), MANY[:7])
    assert service.calls[-1].at - service.calls[0].at >= (6 * 300 - 1000) / 1000 - 0.1


def test_the_last_retry_waits_for_the_end_of_the_run(ask, serve):
    service = serve(lambda call: error(503) if call.input == "q0" and call.attempt < 5 else "ok")
    answers = ask(service.target(), MANY)
    assert {answer["status"] for answer in answers} == {"ok"}
    assert (service.calls[-1].input, len(service.calls)) == ("q0", 64)


@pytest.mark.parametrize("header", [{"Retry-After": "0.3"}, {"retry-after-ms": "300", "Retry-After": "99"}])
def test_retry_after_is_obeyed_up_to_the_last_retry(ask, serve, header):
    service = serve(lambda call: error(503, headers=header) if call.attempt < 3 else "ok")
    [answer] = ask(service.target(limits={"retries": 2}))
    assert [0.29 <= later.at - earlier.at < 5 for earlier, later in pairwise(service.calls)] == [True, True]
    assert answer["latency_ms"] < 290


def test_a_429_uses_no_retry_while_other_calls_succeed(ask, serve):
    room = asyncio.Semaphore(2)

    async def reply(call):
        if room.locked():
            return error(429)
        async with room:
            await asyncio.sleep(0.02)
        return "ok"

    answers = ask(serve(reply).target(limits={"retries": 0}), MANY[:20])
    assert {answer["status"] for answer in answers} == {"ok"}


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (error(401, "Incorrect key"), "key was refused"),
        (error(402), "balance"),
        (error(429, code="insufficient_quota"), "balance"),
        (error(429, "余额不足", "1113"), "余额不足"),
        (error(400, code="Arrearage"), "balance"),
        (Raw({"code": 30001, "message": "no money"}, 403), "balance"),
        (error(404, "no such model"), "no such model"),
        (error(429, headers={"Retry-After": "86400"}), "86,400 s"),
        (error(429, headers={"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}), "asks for a wait"),
    ],
)
def test_a_fault_of_the_account_stops_the_run_with_its_cause(run, serve, reply, cause):
    service = serve(lambda call: reply)
    outcome = run(service.target(limits={"concurrency": 2}), MANY)
    assert outcome.code == 1 and cause in outcome.err
    assert len(service.calls) <= 2


@pytest.mark.parametrize(("fault", "retries"), [(error(500, "on fire"), 1), (error(429, "on fire"), 0)])
def test_a_service_that_dies_stops_the_run_which_can_be_resumed(project, run, serve, fault, retries):
    service = serve(lambda call: "ok" if len(service.calls) <= 5 else fault, on_probe=None)
    outcome = run(service.target(limits={"concurrency": 1, "retries": retries}), MANY)
    assert outcome.code == 1 and "on fire" in outcome.err
    assert len(service.calls) < 25
    service.reply = lambda call: "ok"
    service.calls.clear()
    resumed = project.cli("resume", "latest", "--json").run
    assert (resumed["status"], resumed["errors"], len(service.calls)) == ("complete", 0, 55)


def test_cases_that_crash_a_living_service_do_not_stop_the_run(run, serve):
    service = serve(lambda call: "ok" if call.input == "q7" else error(500))
    outcome = run(service.target(limits={"retries": 1}), MANY)
    assert (outcome.code, outcome.run["errors"]) == (0, 59)


def test_a_service_that_is_down_fails_the_probe(run, serve):
    service = serve()
    service.stop()
    outcome = run(service.target(), command="check")
    assert outcome.code == 1
    assert "connection refused" in outcome.err and service.url in outcome.err


@pytest.mark.parametrize("limits", [{"concurrency": 2}, {"rpm": 120, "retries": 1}])
def test_a_stop_does_not_wait_for_cases_that_are_waiting(run, serve, limits):
    service = serve(lambda call: error(503, headers={"Retry-After": "100"}) if len(service.calls) == 1 else error(402))
    started = time.monotonic()
    assert run(service.target(limits=limits), MANY).code == 1
    assert len(service.calls) <= 3 and time.monotonic() - started < 50


def test_a_run_that_was_told_to_wait_a_day_can_be_resumed(project, run, serve):
    service = serve(lambda call: error(429, headers={"Retry-After": "86400"}))
    assert run(service.target(), MANY[:3]).code == 1
    service.reply = lambda call: "ok"
    assert project.cli("resume", "latest", "--json").run["overall"]["score"] == 100
