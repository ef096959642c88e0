"""Retries, timeouts, truncation and reuse are counted, and latency includes the time that they cost."""

import asyncio

import pytest

import gaugeline
from gaugeline.runs.queries.results import ResultQueries
from gaugeline.runs.queries.runs import RunQueries
from support.service import Reply, Service, error

RATES = ("retry_rate", "timeout_rate", "truncation_rate")


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr("gaugeline.targets.retrying.FIRST_WAIT", 0.01)


def suite(project, service, count, *, case=None, gate=None, **limits):
    project.cases({"id": f"c{n}", "input": str(n), "reference": "ok"} | (case or {}) for n in range(count))
    project.suite(targets={"model": service.target(limits=limits)}, gate=gate)


def run(project, *arguments):
    return project.cli("run", "suite.yaml", "--json", *arguments).run


def rates(summary):
    return [summary["usage"][name] for name in RATES]


def stored(project):
    """The answers of the latest run, by the case's input."""
    store = gaugeline.Workspace.local().store
    [latest] = RunQueries.of(store).newest(1)
    answers = {
        each.case.input: each.answers[1] for each in ResultQueries.of(store).records(latest, range(latest.cases))
    }
    store.database.close()
    return answers


def first_try(call, service, of):
    """Whether this is the first call for its case since the service's calls were cleared, for one case in `of`."""
    return int(call.input) % of == 0 and sum(each.input == call.input for each in service.calls) == 1


def test_a_hang_on_the_first_try_counts_as_latency_and_blocks(project):
    with Service() as service:
        suite(project, service, 90, gate=[{"metric": "latency_p95_ms", "max": 900}], timeout=1)
        assert rates(run(project, "--name", "base")) == [0, 0, 0]
        service.calls.clear()
        service.reply = lambda call: Reply("ok", delay=60 * first_try(call, service, of=3))
        summary = run(project, "--against", "base")
    assert summary["errors"] == 0
    assert rates(summary) == pytest.approx([100 / 3, 100 / 3, 0])
    assert summary["usage"]["latency_p95_ms"] >= 1000
    assert summary["comparison"]["rules"][0]["verdict"] == summary["comparison"]["verdict"] == "block"


def test_a_call_that_never_answers_counts_as_its_timeouts_and_a_quick_failure_as_nothing(project):
    replies = {"0": Reply(delay=60), "1": error(400)}
    with Service(lambda call: replies.get(call.input, Reply("ok", delay=0.05))) as service:
        suite(project, service, 4, timeout=1, retries=1, concurrency=4)
        summary = run(project)
    answers = stored(project)
    assert (answers["0"].attempts, answers["0"].timeouts, answers["1"].attempts) == (2, 2, 1)
    assert answers["0"].latency_ms >= 2000
    assert rates(summary) == [25, 25, 0]
    if answers["1"].latency_ms < 50:
        mean = sum(answers[each].latency_ms for each in "023") / 3
        assert summary["usage"]["latency_mean_ms"] == pytest.approx(mean)


# Which 429s `auto` takes for its own doing depends on timing, so tests/targets/test_attempts.py simulates that.
@pytest.mark.parametrize(("status", "concurrency"), [(500, "auto"), (429, 8)])
def test_failures_of_half_the_first_tries_show(project, status, concurrency):
    with Service() as service:
        suite(project, service, 200, gate=[{"metric": "retry_rate", "max": 5}], concurrency=concurrency)
        run(project, "--name", "base")
        service.calls.clear()
        service.reply = lambda call: error(status) if first_try(call, service, of=2) else Reply("ok", delay=0.005)
        summary = run(project, "--against", "base")
    assert summary["usage"]["retry_rate"] == 50
    assert summary["comparison"]["verdict"] == "block"
    assert summary["comparison"]["usage"]["retry_rate"]["p"] < 1e-20
    # No timeouts among 200 answers still leaves room for about 3.7 / 200 of them.
    unchanged = summary["comparison"]["usage"]["timeout_rate"]
    assert (unchanged["delta"], unchanged["p"]) == (0, 1)
    assert (unchanged["low"], unchanged["high"]) == pytest.approx((-1.83, 1.83), abs=0.05)


@pytest.mark.parametrize("status", [429, 503])
def test_refusals_that_auto_concurrency_provokes_are_no_retries(project, status):
    all_came = asyncio.Event()

    async def reply(call):
        """Takes three of the five calls with which `auto` starts, and refuses the other two once all have come."""
        number = len(service.calls)
        if number == 5:
            all_came.set()
        await all_came.wait()
        if number in (4, 5):
            return error(status, headers={"Retry-After": "1"})
        return Reply("ok", delay=0.2)

    with Service(reply) as service:
        suite(project, service, 5)
        summary = run(project)
    assert (len(service.calls), summary["usage"]["retry_rate"]) == (7, 0)


QUOTA_REFUSALS = [
    error(429, "Rate limit reached for gpt-5 on tokens per min (TPM): Limit 30000", "rate_limit_exceeded"),
    error(429, "Request was rejected due to rate limiting. Details: RPM limit reached."),
    error(429, "Too many", "RateLimitExceeded.EndpointRPMExceeded"),
    error(429, "You exceeded your current quota", details=[{"quotaId": "GenerateRequestsPerMinutePerProject"}]),
    error(429, "Too many", headers={"X-RateLimit-Remaining-Requests": "0"}),
]


def test_running_into_a_quota_is_no_fault_of_the_release_but_an_overloaded_service_is(project):
    def verdict(refusals, **limits):
        suite(project, service, 20, **limits)
        waiting = {str(case): refusals[case % len(refusals)] for case in range(20)}
        service.reply = lambda call: waiting.pop(call.input, "ok")
        summary = run(project, "--against", "base")
        return summary["usage"]["retry_rate"], "retries" in str(summary["comparison"]["rules"])

    with Service() as service:
        suite(project, service, 20)
        run(project, "--name", "base")
        assert verdict(QUOTA_REFUSALS) == (0, False)
        assert verdict(QUOTA_REFUSALS, concurrency=4) == (100, True)
        overloaded = error(429, "The engine is overloaded", headers={"X-RateLimit-Remaining-Requests": "10"})
        assert verdict([overloaded])[0] > 0


def test_attempts_add_up_without_our_own_waits_and_resume_counts_anew(project):
    def reply(call):
        return error(500, headers={"Retry-After": "1"}) if call.input == "0" and call.attempt <= 3 else "ok"

    with Service(reply) as service:
        suite(project, service, 4, retries=2, concurrency=2)
        assert run(project)["errors"] == 1
        failed = stored(project)["0"]
        summary = project.cli("resume", "latest", "--json").run
    assert (failed.attempts, 0 < failed.lost_ms < 1000) == (3, True)
    assert (summary["errors"], stored(project)["0"].attempts, rates(summary)) == (0, 1, [0, 0, 0])


def test_resume_does_not_forget_a_hang(project):
    with Service(lambda call: Reply("ok", delay=5 * (call.input == "0" and call.attempt == 1))) as service:
        suite(project, service, 4, retries=0, concurrency=4, first_token_timeout=1)
        assert run(project)["errors"] == 1
        summary = project.cli("resume", "latest", "--json").run
    assert (summary["errors"], rates(summary), stored(project)["0"].latency_ms >= 1000) == (0, [25, 25, 0], True)


def test_turns_are_not_retries_and_any_truncated_turn_counts(project):
    def reply(call):
        case, turn = call.messages[0]["content"], len(call.messages) // 2 + 1
        if (case == "1" and turn < 3 and call.attempt == 1) or (case == "2" and turn == 2 and call.attempt <= 4):
            return error(500)
        return Reply("ok", finish_reason="length" if (case, turn) == ("3", 1) else "stop")

    with Service(reply) as service:
        suite(project, service, 4, case={"followups": ["and?", "so?"]}, retries=2, concurrency=4)
        assert run(project)["errors"] == 1
        assert stored(project)["2"].attempts == 3
        summary = project.cli("resume", "latest", "--json").run
    answers = stored(project)
    assert [answers[case].attempts for case in "0123"] == [1, 3, 2, 1]
    assert rates(summary) == [50, 0, 25]
    assert answers["2"].latency_ms == pytest.approx(sum(turn.latency_ms for turn in answers["2"].turns))


def test_reused_answers_keep_their_facts_through_rescoring_and_archives(project, database, monkeypatch):
    def reply(call):
        return error(500) if (call.input, call.attempt) == ("0", 1) else Reply("ok", finish_reason="length")

    with Service(reply) as service:
        suite(project, service, 4, concurrency=2)
        assert run(project, "--name", "first")["usage"]["reused"] == 0
        suite(project, service, 5, concurrency=2)
        second = run(project, "--reuse", "first", "--name", "second")
    assert (rates(second), second["usage"]["reused"]) == ([20, 0, 100], 4)
    assert project.cli("rescore", "first", "--json").run["usage"]["reused"] == 0
    assert project.cli("rescore", "second", "--json").run["usage"] == second["usage"]
    assert project.cli("runs", "export", "second", "--out", "run.zip").code == 0
    monkeypatch.delenv("GAUGELINE_DB", raising=False)
    monkeypatch.setenv("GAUGELINE_HOME", "elsewhere")
    assert project.cli("runs", "import", "run.zip").code == 0
    assert project.cli("runs", "show", "second", "--json").run["usage"] == second["usage"]


def test_a_recorded_target_has_no_rates_and_a_metric_may_keep_the_name_of_one(project):
    project.cases([{"input": "a", "reference": "ok", "answer": "ok"}])
    project.suite(metrics={"retry_rate": {"scorer": "exact"}}, gate=[{"metric": "retry_rate", "min": 100}])
    run(project, "--name", "base")
    summary = run(project, "--against", "base")
    assert (rates(summary), summary["usage"]["reused"]) == ([None] * 3, 0)
    assert summary["comparison"]["rules"][0]["verdict"] == "pass"


def test_cached_tokens_add_up_over_a_conversation(project):
    project.write("app.py", "def answer(case):\n    return {'output': 'ok', 'input_tokens': 9, 'cached_tokens': 4}")
    project.cases([{"input": "a", "followups": ["b"], "reference": "ok"}])
    project.suite(targets={"app": {"provider": "python", "function": "app.py:answer"}})
    assert rates(run(project)) == [0, 0, 0]
    assert stored(project)["a"].cached_tokens == 8


def test_a_service_that_was_slow_for_most_of_the_run_does_not_pass_on_its_lucky_answers(project):
    busy = 0

    async def reply(call):
        nonlocal busy
        busy += 1
        await asyncio.sleep(0.7 if busy > 6 else 0.07)
        busy -= 1
        return "ok"

    with Service() as service:
        suite(project, service, 100, gate=[{"metric": "latency_p95_ms", "max": 500}])
        run(project, "--name", "base")
        service.reply = reply
        summary = run(project, "--against", "base")
    marked = sum(answer.above_capacity for answer in stored(project).values())
    assert summary["usage"]["untimed"] <= min(marked, 50)
    if marked > 50:
        assert summary["usage"]["latency_p95_ms"] > 700
        assert summary["comparison"]["verdict"] != "pass"
