import pytest

from support.service import Reply, chunk, error, event, stream

PRICE = {"input": 1000, "output": 2000, "currency": "CNY"}


@pytest.fixture
def spend(project):
    def spend(targets, *flags):
        project.cases([{"input": f"question {number:03}", "reference": "ok"} for number in range(60)])
        project.suite(targets=targets)
        return project.cli("run", "suite.yaml", "--json", *flags)

    return spend


@pytest.mark.parametrize("usage", [(10, 5), (1000, 5000)], ids=["under the estimate", "far over it"])
def test_many_calls_at_once_overshoot_by_less_than_one_call(spend, serve, usage):
    service = serve(lambda call: Reply("ok", usage=usage, delay=0.01))
    each = (usage[0] + 2 * usage[1]) / 1000
    outcome = spend({"it": service.target(price=PRICE, limits={"concurrency": 50})}, "--max-cost", 10.5 * each)
    assert outcome.code == 1 and "budget" in outcome.err and "CNY" in outcome.err
    assert len(service.calls) == 11


def test_a_budget_that_just_suffices_lets_the_run_finish(spend, serve):
    assert spend({"it": serve().target()}, "--max-tokens", 60 * 15).code == 0


def test_unreported_usage_counts_by_estimate(spend, serve):
    service = serve(lambda call: Reply("好" * 93, usage=None))  # and 7 tokens are asked
    assert spend({"it": service.target()}, "--max-tokens", 1000).code == 1
    assert len(service.calls) == 10


def test_a_refused_call_is_free_and_a_cut_stream_is_not(spend, serve):
    refusing = serve(lambda call: error(500) if call.attempt == 1 else "ok")
    assert spend({"it": refusing.target()}, "--max-tokens", 60 * 15).code == 0
    cutting = serve(lambda call: stream(event(chunk({"content": "o"}))))
    outcome = spend({"it": cutting.target(params={"max_tokens": 93})}, "--max-tokens", 500)
    assert "budget" in outcome.err and len(cutting.calls) == 5


def test_two_currencies_are_refused_before_any_call(spend, serve):
    service = serve()
    targets = {"a": service.target(price=PRICE), "b": service.target(price=PRICE | {"currency": "USD"})}
    outcome = spend(targets, "--max-cost", 1)
    assert outcome.code == 2 and "CNY" in outcome.err and "USD" in outcome.err
    assert not service.calls and not service.probes


@pytest.mark.parametrize("cap", ["0", "-1", "nan"])
def test_a_budget_must_be_positive(spend, serve, cap):
    assert spend({"it": serve().target(price=PRICE)}, f"--max-cost={cap}").code == 2


@pytest.mark.parametrize(
    ("fields", "code", "said"), [("", 0, ""), ("'cost': 0.1", 1, "is spent"), ("'output_tokens': 9", 1, "no cost")]
)
def test_a_function_needs_no_price_unless_it_reports_only_tokens(project, spend, fields, code, said):
    project.write("app.py", f"def answer(case): return {{'output': 'ok', {fields}}}")
    outcome = spend({"it": {"provider": "python", "function": "app.py:answer"}}, "--max-cost", 1)
    assert outcome.code == code and said in outcome.err
