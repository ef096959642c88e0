import shutil
import sys

import pytest

from support.service import Raw, Service, error

VECTORS = {"ok": [1, 1], "north": [0, 2], "北方": [3, 4], "east": [1, 0], "south": [0, -1], "nowhere": [0, 0]}


def embed(call):
    [text] = call.body["input"]
    if text == "too long":
        return error(400, "the input is too long")
    return Raw({"data": [{"index": 0, "embedding": VECTORS[text]}], "usage": {"prompt_tokens": 1000}})


def run(project, pairs, metric, *more, **keys):
    project.cases([{"input": f"q{n}", "answer": said, "reference": wanted} for n, (said, wanted) in enumerate(pairs)])
    project.suite(metrics={"m": {"scorer": "similarity"} | metric}, **keys)
    return project.cli("run", "suite.yaml", "--json", *more)


def scores(project, key="value"):
    return [line["scores"]["m"][key] for line in project.answers()]


def test_an_endpoint_embeds_each_text_once_and_its_cost_is_counted(project):
    pairs = [("北方", "north"), ("south", "north"), ("北方", ["south", "east"]), ("north", "north")]
    with Service(embed) as service:
        metric = {"base_url": service.url, "model": "e", "price": {"input": 2, "output": 0}}
        usage = run(project, pairs, metric, repeats=2).run["judge_usage"]
    assert scores(project)[::2] == pytest.approx([0.8, 0, 0.6, 1])
    assert scores(project, "reason")[::2] == ["close", "low_similarity", "low_similarity", "close"]
    assert sorted(call.body["input"][0] for call in service.calls) == ["east", "north", "ok", "south", "北方"]
    assert {call.path for call in service.calls} == {"/v1/embeddings"}
    assert (usage["input_tokens"], usage["cost"]) == (4000, pytest.approx(0.008))


def test_a_judges_entry_gives_the_address_key_and_parameters(project, monkeypatch):
    monkeypatch.setenv("EMBEDDING_KEY", "secret-value-123")
    with Service(embed) as service:
        entry = service.target(api_key_env="EMBEDDING_KEY", params={"dimensions": 2})
        assert run(project, [("北方", "north")], {"judge": "e"}, judges={"e": entry}).code == 0
        call = service.calls[-1]
        assert call.headers["authorization"] == "Bearer secret-value-123"
        assert call.body.keys() == {"model", "input", "dimensions", "encoding_format"}
        entry |= {"provider": "azure", "api_version": "2024-10-21", "base_url": service.url.removesuffix("/v1")}
        run(project, [("北方", "north")], {"judge": "e"}, judges={"e": entry})
        assert service.calls[-1].path == "/openai/deployments/mock/embeddings?api-version=2024-10-21"
        assert service.calls[-1].headers["api-key"] == "secret-value-123"
    assert not any(b"secret-value" in file.read_bytes() for file in project.folder.rglob("*") if file.is_file())


def test_a_failed_call_is_retried_and_is_never_a_score(project):
    faults = [error(500, headers={"Retry-After": "0"})]

    def flaky(call):
        return faults.pop() if faults and call.body["input"] == ["east"] else embed(call)

    with Service(flaky) as service:
        pairs = [("too long", "north"), ("nowhere", "north"), ("east", "east")]
        run(project, pairs, {"base_url": service.url, "model": "e", "limits": {"retries": 1}})
    assert scores(project) == [None, None, 1] and not faults
    assert scores(project, "reason")[:2] == ["embedding_error"] * 2


def test_a_refused_key_stops_the_run_before_any_case(project):
    with Service(lambda call: error(401)) as service:
        outcome = run(project, [("a", "b")], {"base_url": service.url, "model": "e"})
    assert outcome.code == 1 and len(service.calls) == 1


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ({"judge": "nobody"}, "there is no judge 'nobody'"),
        ({"judge": "e", "model": "m"}, "`model` cannot be used with `judge`"),
        ({"base_url": "http://127.0.0.1/v1"}, "needs a `model`"),
        ({"api_key_env": "KEY"}, "needs `base_url`"),
        ({"base_url": "http://127.0.0.1/v1", "model": "e", "api_key_env": "OPENAI_API_KEY"}, "is sent only to"),
        ({"model": "absent"}, "pip install fastembed"),
    ],
)
def test_unusable_settings_are_refused(project, monkeypatch, metric, message):
    monkeypatch.setitem(sys.modules, "fastembed", None)
    project.cases([{"input": "q", "answer": "a", "reference": "a"}])
    project.suite(metrics={"m": {"scorer": "similarity"} | metric})
    outcome = project.cli("check", "suite.yaml")
    assert outcome.code == 2 and message in outcome.err


def test_a_real_server(project, model_url):
    pairs = [("We ship today.", "We ship today."), ("番茄炒蛋的做法", "We ship today.")]
    assert run(project, pairs, {"base_url": model_url, "model": "local"}).run["judge_usage"]["input_tokens"] > 0
    same, other = scores(project)
    assert other < 0.99 < same


def test_a_local_model(project, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    pytest.importorskip("fastembed", reason="install the extra `embeddings`")
    from huggingface_hub import try_to_load_from_cache

    (project.folder / "model").mkdir()
    for name in (
        "onnx/model.onnx",
        "config.json",
        "tokenizer.json",
        "tokenizer_config.json",
        "special_tokens_map.json",
    ):
        if not isinstance(path := try_to_load_from_cache("Xenova/all-MiniLM-L6-v2", name), str):
            pytest.skip("download the model Xenova/all-MiniLM-L6-v2")
        shutil.copy(path, project.folder / "model")
    wanted = "Your parcel will arrive tomorrow."
    pairs = [(said, wanted) for said in (wanted, "The package is delivered tomorrow.", "Boil the eggs first.")]
    outcome = run(project, pairs, {"model": "sentence-transformers/all-MiniLM-L6-v2", "folder": "model"})
    assert outcome.code == 0, outcome.err
    same, reworded, other = scores(project)
    assert same == pytest.approx(1) and other < 0.3 and 0.7 < reworded < 1
    assert "fastembed has no model" in run(project, pairs, {"model": "text-embedding-3-small"}).err
