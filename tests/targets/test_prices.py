"""What calls cost. List prices are only read as data, or applied to a loopback server: no vendor is called."""

import re
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data import providers

from gaugeline.targets.base import provider
from gaugeline.targets.pricing import HOSTS, Price, list_price
from support.service import Raw, Reply, error

PRICE = {"input": 2, "output": 10, "cached_input": 0.2, "cache_write": 2.5}


def using(**usage):
    return Raw({"choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}], "usage": usage})


def details(**counts):
    return {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": counts}


USAGES = [  # each with its input tokens, output tokens, and cost in millionths
    ({"prompt_tokens": 15, "completion_tokens": 18, "total_tokens": 975}, 15, 960, 30 + 9600),  # Gemini, xAI
    ({"prompt_tokens": 15, "total_tokens": 115}, 15, 100, 30 + 1000),
    ({"prompt_tokens": 15, "completion_tokens": 18, "total_tokens": 33}, 15, 18, 30 + 180),
    ({"prompt_tokens": 15, "completion_tokens": 18, "total_tokens": 0}, 15, 18, 30 + 180),
    (details(cached_tokens=990), 1000, 10, 20 + 198 + 100),
    (details(cached_tokens=5000), 1000, 10, 200 + 100),
    (details(cached_tokens=600, cache_write_tokens=400), 1000, 10, 120 + 1000 + 100),
    (details(cache_creation_input_tokens=400), 1000, 10, 1200 + 1000 + 100),  # DashScope
    (details() | {"prompt_cache_hit_tokens": 990}, 1000, 10, 20 + 198 + 100),  # DeepSeek, SiliconFlow
    (details() | {"cached_tokens": 990}, 1000, 10, 20 + 198 + 100),  # Moonshot
    (details(cached_tokens=990) | {"prompt_tokens": 10, "total_tokens": 1010}, 1000, 10, 20 + 198 + 100),
]


def test_thinking_and_cached_tokens_are_priced_however_they_are_reported(ask, serve):
    service = serve(lambda call: using(**USAGES[int(call.input)][0]))
    answers = ask(service.target(price=PRICE), map(str, range(len(USAGES))))
    found = [(each["input_tokens"], each["output_tokens"], round(each["cost"] * 1e6)) for each in answers]
    assert found == [row[1:] for row in USAGES]


def test_other_protocols_and_applications_price_the_cache(run, serve_app):
    read_and_written = {"cache_read_input_tokens": 600, "cache_creation_input_tokens": 300}
    reply = {
        "content": [{"type": "text", "text": "ok"}],
        "output": [{"type": "message", "content": [{"type": "output_text", "text": "ok"}]}],
        "usage": {"input_tokens": 100, "output_tokens": 10} | read_and_written,
        "app": {"sent": 1000, "cached": 600, "said": 10},
    }
    of_responses = {"input_tokens": 1000, "output_tokens": 10, "input_tokens_details": {"cached_tokens": 600}}
    app = serve_app(lambda visit: reply | ({"usage": of_responses} if "responses" in visit.path else {}))
    paths = {
        "answer": "content[0].text",
        "input_tokens": "app.sent",
        "cached_tokens": "app.cached",
        "output_tokens": "app.said",
    }
    targets = {name: {"provider": name, "base_url": app.url, "model": "m"} for name in ("anthropic", "responses")}
    targets["http"] = {"provider": "http", "url": app.url, "body": {"q": "{{ input }}"}, "reply": paths}
    runs = run(None, targets={name: target | {"price": PRICE} for name, target in targets.items()}).json["runs"]
    costs = {each["target"]: round(each["usage"]["cost"] * 1e6) for each in runs}
    assert costs == {"anthropic": 200 + 120 + 750 + 100, "responses": 800 + 120 + 100, "http": 800 + 120 + 100}


@pytest.mark.parametrize(
    ("usage", "calls"),
    [
        ({"prompt_tokens": 0, "completion_tokens": 1, "total_tokens": 100_000}, 3),  # 1 a call
        ({"prompt_tokens": 1_000_000, "completion_tokens": 0, "cached_tokens": 1_000_000}, 15),  # 0.2 a call
    ],
)
def test_a_budget_counts_what_is_billed(project, serve, usage, calls):
    service = serve(lambda call: using(**usage))
    project.cases([{"input": str(number), "reference": "ok"} for number in range(20)])
    project.suite(targets={"it": service.target(price=PRICE)})
    assert "is spent" in project.cli("run", "suite.yaml", "--max-cost", 3).err
    assert len(service.calls) == calls


def test_a_tier_applies_to_the_whole_of_a_long_call():
    price = Price(
        input=1, output=2, tiers=[{"above": 200, "input": 5, "output": 6}, {"above": 100, "input": 3, "output": 4}]
    )
    assert [round(price.of(sent, 10) * 1e6) for sent in (100, 101, 201)] == [120, 343, 1065]
    assert Price(input=1, output=2).of(100, 10, cached=90) == 120e-6


def test_list_prices_agree_with_the_librarys_own_calculation():
    checked = 0
    for host, vendor_id in HOSTS.items():
        [vendor] = [each for each in providers if each.id == vendor_id]
        assert re.match(vendor.api_pattern, f"https://{host}/v1")
        for model in vendor.models[:: 1 + len(vendor.models) // 12]:
            price = list_price(f"https://{host}/v1", model.id, {})
            flat = isinstance(model.prices, genai_prices.types.ModelPrice) and not model.prices.requests_kcount
            for sent in (1000, 300_000) if price and flat and vendor.find_model(model.id) is model else ():
                usage = genai_prices.Usage(
                    input_tokens=sent, output_tokens=70, cache_read_tokens=600, cache_write_tokens=90
                )
                assert price.of(sent, 70, 600, 90) == pytest.approx(float(model.calc_price(usage, vendor).total_price))
                checked += 1
    assert checked > 100


def price_of(name, **options):
    return provider.get(name)(**options).price


def test_a_list_price_applies_only_at_the_vendors_address_and_only_unasked():
    price = price_of("openai", model="gpt-4o-2024-08-06")
    assert (price.input, price.cached_input, price.output, price.currency) == (2.5, 1.25, 10, "USD")
    assert price.source == f"genai-prices {genai_prices.__version__}, openai/gpt-4o"
    assert price_of("gemini", model="models/gemini-3.1-pro-preview").tiers[0].above == 200_000
    assert price_of("openai", model="gpt-4o", price={"input": 1, "output": 2, "currency": "CNY"}).source is None
    assert price_of("openai", model="gpt-4o", price=None) is None
    assert price_of("openai", model="my-own-model") is None
    for elsewhere in ("http://127.0.0.1:8000/v1", "https://api.openai.com.relay.test/v1"):
        assert price_of("openai", model="gpt-4o", base_url=elsewhere) is None
    assert price_of("azure", model="gpt-4o", base_url="https://shop.openai.azure.com") is None


def test_a_list_price_follows_the_parameters_and_takes_no_off_peak_discount():
    sonnet = {"model": "claude-sonnet-4-5"}
    assert price_of("anthropic", **sonnet).cache_write == 3.75
    assert (
        price_of("anthropic", **sonnet, params={"cache_control": {"type": "ephemeral", "ttl": "1h"}}).cache_write == 6
    )
    assert price_of("openai", model="gpt-5", params={"service_tier": "flex"}).input == 1.25 / 2
    hours = [datetime.now(UTC).replace(hour=hour) for hour in range(24)]
    usage = genai_prices.Usage(input_tokens=1_000_000)
    costs = [
        genai_prices.calc_price(usage, "deepseek-chat", provider_id="deepseek", genai_request_timestamp=at)
        for at in hours
    ]
    assert price_of("deepseek", model="deepseek-chat").input == float(max(each.total_price for each in costs))


@pytest.fixture
def listed(monkeypatch):
    """Gives every model, on loopback too, the list price that a test puts under its name."""
    prices = {}
    monkeypatch.setattr("gaugeline.targets.http.provider.list_price", lambda url, model, params: prices.get(model))
    return prices


def dollars(rate):
    return Price(input=rate * 1e5, output=0, source="genai-prices 1.0, mock")  # `rate` for the ten tokens of a call


@pytest.mark.parametrize(("at_first", "total"), [(dollars(1), (2, "USD")), (None, (None, None))])
def test_resume_keeps_the_price_that_the_run_began_with(project, run, serve, listed, at_first, total):
    service = serve(lambda call: error(400) if (call.input, call.attempt) == ("b", 1) else "ok")
    listed["mock"] = at_first
    first = run(service.target(), ["a", "b"]).run
    listed["mock"] = dollars(50)
    usage = project.cli("resume", first["id"], "--json").run["usage"]
    assert (usage["cost"], usage["currency"]) == total


def test_a_judge_has_a_list_price_too_and_keeps_it(project, run, serve, listed):
    verdict = '{"reason": "fine", "verdict": "pass"}'
    judge = serve(lambda call: Reply(f"[THINK]Or fail?[/THINK]{verdict}"))
    listed["judge"] = dollars(1)
    suite = {
        "judges": {"j": judge.target(model="judge")},
        "metrics": {"m": {"scorer": "judge", "rubric": "correctness"}},
    }
    first = run(serve().target(), **suite).run
    listed["judge"] = dollars(50)
    again = project.cli("rescore", first["id"], "--rejudge", "--json").run
    for each in (first, again):
        assert (each["judge_usage"]["cost_per_request"], each["judge_usage"]["currency"]) == (1, "USD")


def test_a_budget_never_adds_dollars_to_another_currency(project, serve, serve_app, listed):
    listed["mock"] = dollars(1)
    model, app = serve(), serve_app(lambda visit: {"said": "ok", "cost": 7})
    reports = {
        "provider": "http",
        "url": app.url,
        "body": {"q": "{{ input }}"},
        "reply": {"answer": "said", "cost": "cost"},
    }
    yuan = {"input": 0, "output": 0, "currency": "CNY"}
    project.cases([{"input": "q", "reference": "ok"}])
    for other in (model.target(price=yuan | {"input": 1}), reports, reports | {"price": yuan}):
        project.suite(targets={"listed": model.target(), "other": other})
        outcome = project.cli("run", "suite.yaml", "--max-cost", 100)
        assert outcome.code == 2 and "cannot add up different currencies: target 'listed' in USD" in outcome.err
    assert not model.calls and not app.calls


def test_check_says_where_a_list_price_comes_from(project, serve, listed):
    listed["mock"] = listed["judge"] = dollars(1)
    project.cases([{"input": "q", "reference": "ok"}])
    judged = {
        "judges": {"j": serve().target(model="judge")},
        "metrics": {"m": {"scorer": "judge", "rubric": "correctness"}},
    }
    project.suite(targets={"it": serve().target()}, **judged)
    outcome = project.cli("check", "suite.yaml")
    assert (outcome.out + outcome.err).count("USD (price from genai-prices 1.0, mock)") == 2


@pytest.mark.parametrize(("now", "total"), [(dollars(1), (2, "USD")), (None, (None, None))])
def test_answers_reused_from_another_currency_are_priced_again(project, run, serve, listed, now, total):
    service = serve()
    first = run(service.target(price={"input": 7e5, "output": 0, "currency": "CNY"}), ["a"]).run
    listed["mock"] = now
    project.cases([{"id": "c0", "input": "a", "reference": "ok"}, {"id": "c1", "input": "b", "reference": "ok"}])
    project.suite(targets={"it": service.target()})
    usage = project.cli("run", "suite.yaml", "--reuse", first["id"], "--json").run["usage"]
    assert (usage["cost"], usage["currency"], len(service.calls)) == (*total, 2)
