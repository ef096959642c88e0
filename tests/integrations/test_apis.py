"""AllData and Coze-Loop, as mocks that behave as those systems' sources do."""

import csv
import json
import threading
from base64 import b64decode
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest

import gaugeline
from support.service import PICTURE

TOKEN, API_KEY, SECRET, SIGNATURE = "pat-51c0de77", "api-4be1a9f3", "sec-90d2c7aa", "sig-7f3e11b0"


@pytest.fixture
def serve(project, monkeypatch):
    """`reply(call)` gives JSON, bytes, or a status and headers."""
    keys = {"COZELOOP_API_TOKEN": TOKEN, "COZELOOP_WORKSPACE_ID": "7", "ALLDATA_API_KEY": API_KEY}
    for name, value in (keys | {"ALLDATA_SECRET_KEY": SECRET}).items():
        monkeypatch.setenv(name, value)

    def start(reply):
        calls = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("content-length", 0)))
                asked = {"path": url.path, "query": dict(parse_qsl(url.query)), "body": json.loads(body or "{}")}
                calls.append(SimpleNamespace(**asked, method=self.command, headers=self.headers))
                said = reply(calls[-1])
                status, headers = said if isinstance(said, tuple) else (200, {})
                data = said if isinstance(said, bytes) else json.dumps(said).encode()
                self.send_response(status)
                for name, value in ({"Content-Length": len(data)} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(data)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        stack.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}", calls

    with ExitStack() as stack:
        yield start


def read(project, connector, url, *options, more=()):
    given = (word for option in options for word in ("--with", option))
    return project.cli("dataset", "import", url, "--from", connector, "--name", "s", *given, *more)


ROWS = [{"编号": 9007199254740993 + n, "问题": f"问{n}", "标准答案": None} for n in range(5)]


def failure(message):
    return {"success": False, "code": 500, "msg": message}


def alldata(takes=int, change=lambda page: page):
    def reply(call):
        if (call.headers["api_key"], call.headers["secret_key"]) != (API_KEY, SECRET):
            return failure(f"bad key {call.headers['secret_key']} {call.headers['X-Login']}")
        params = call.query | call.body
        if type(params["pageNum"]) is not takes:
            return failure("ClassCastException")
        number, size = int(params["pageNum"]), int(params["pageSize"])
        page = {"pageNum": number, "pageSize": size, "total": 5, "data": ROWS[(number - 1) * size : number * size]}
        return {"success": True, "code": 200, "msg": "操作成功", "data": change(page)}

    return reply


@pytest.mark.parametrize("takes", [int, str])
def test_alldata_is_read_in_either_style_and_no_key_is_kept(project, serve, stored, kept, takes):
    url, calls = serve(alldata(takes))
    options = ("page_size=2", "method=POST", "params.部门=售后", "headers.X-Login=login-3c9d", f"secret_key={SECRET}")
    assert read(project, "alldata", f"{url}/services/v1.0.0/问答?sign={SIGNATURE}", *options).err == ""
    assert stored() == [{"id": str(row["编号"]), "input": row["问题"]} for row in ROWS]
    last = calls[-1]
    assert (last.method, (last.query | last.body)["部门"], last.headers["X-Login"]) == ("POST", "售后", "login-3c9d")
    assert len(calls) == (3 if takes is int else 4)
    assert "售后" in kept()
    assert not any(secret in kept() for secret in (API_KEY, SECRET, SIGNATURE, "login-3c9d"))


def test_alldata_waits_out_the_rate_limit_and_a_bad_gateway(project, serve, stored):
    troubles = {2: failure("API调用过于频繁"), 3: failure("API调用过于频繁"), 5: (502, {})}
    url, calls = serve(lambda call: troubles.get(len(calls)) or alldata()(call))
    assert read(project, "alldata", url, "page_size=2").code == 0
    assert len(stored()) == 5
    url, _ = serve(lambda call: failure("API调用过于频繁"))
    assert "the rate limit held page 1 back" in read(project, "alldata", url, "wait=0").err


@pytest.mark.parametrize(
    ("second_page", "said"),
    [
        ({"data": ROWS[1:3]}, "page 2 repeats a row of page 1"),
        ({"data": []}, "2 rows came by page 2, of a total of 5"),
        ({"total": 6}, "the total went from 5 to 6"),
        ({"pageNum": 1}, "ignored the paging"),
    ],
)
def test_alldata_pages_that_do_not_add_up_store_nothing(project, serve, second_page, said):
    url, _ = serve(alldata(change=lambda page: page | second_page if page["pageNum"] == 2 else page))
    outcome = read(project, "alldata", url, "page_size=2")
    assert (outcome.code, said in outcome.err) == (1, True), outcome.err
    assert gaugeline.list_datasets().datasets == []


def test_an_echoed_key_is_hidden_in_python_too(serve):
    url, _ = serve(alldata())
    options = {"secret_key": "wrong-77aa", "headers": {"X-Login": "Bearer login-3c9d"}}
    with pytest.raises(gaugeline.Stopped, match=r"bad key \*\*\* \*\*\*") as refusal:
        gaugeline.import_dataset(url, name="s", connector="alldata", options=options)
    assert refusal.value.params["causes"] == [refusal.value.message]


def test_keys_follow_no_redirect(project, serve):
    elsewhere, calls = serve(alldata())
    url, _ = serve(lambda call: (302, {"Location": elsewhere}))
    assert "not followed with a key" in read(project, "alldata", url).err
    assert calls == []
    assert "not a JSON object" in read(project, "alldata", serve(lambda call: b"<html>")[0]).err


def text(value):
    return {"content_type": "text", "text": value}


def item(number, *turns):
    def fields(turn):
        return [{"name": name, "content": text(said) if isinstance(said, str) else said} for name, said in turn.items()]

    return {"id": str(number), "turns": [{"id": "0", "field_datas": fields(turn)} for turn in turns]}


def coze(items, latest="0.0.10", missing=0):
    """Pages of two. The draft and version 0.0.1 have one item each."""
    by_version = {None: [item(1, {"input": "draft"})], "31": [item(1, {"input": "old"})], "32": items}

    def reply(call):
        if call.headers["Authorization"] != f"Bearer {TOKEN}" or call.query["workspace_id"] != "7":
            return {"code": 600000702, "msg": f"invalid pat token {call.headers['Authorization']}"}
        key, entries = {
            "": ("sets", [{"id": "4", "name": "客服2"}, {"id": "5", "name": "客服", "latest_version": latest}]),
            "/5/versions": ("versions", [{"id": "32", "version": "0.0.10"}, {"id": "31", "version": "0.0.1"}]),
            "/5/items": ("items", by_version[call.query.get("version_id")]),
        }[call.path.removeprefix("/v1/loop/evaluation/evaluation_sets")]
        start = int(call.query.get("page_token", 0))
        page = {key: entries[start : start + 2], "total": str(len(entries) + missing * (key == "items"))}
        return {"code": 0, "msg": "", "data": page | {"has_more": False, "next_page_token": str(start + 2)}}

    return reply


def test_coze_loop_gives_the_latest_version_unless_asked(project, serve, stored):
    url, _ = serve(coze([item(n, {"input": f"问{n}", "reference_output": "答"}) for n in range(5)]))
    assert read(project, "coze-loop", url, "set=客服").err == ""
    assert stored() == [{"id": str(n), "input": f"问{n}", "reference": "答"} for n in range(5)]
    assert gaugeline.lineage("s").datasets[0].origins[0].settings["options"]["version"] == "0.0.10"
    for option, question in (("version=0.0.1", "old"), ("draft=true", "draft")):
        read(project, "coze-loop", url, "set=客服", option)
        assert stored() == [{"id": "1", "input": question}]


def test_coze_loop_files_are_fetched_whole_and_without_the_token(project, serve, stored, kept):
    whole = "长" * 50_000
    files, calls = serve(lambda call: whole.encode() if "long" in call.path else b64decode(PICTURE.partition(",")[2]))
    stub = text("长…") | {"content_omitted": True, "full_content": {"url": f"{files}/long?X-Signature={SIGNATURE}"}}
    picture = {"content_type": "image", "image": {"url": f"/bucket/a%2Fb.png?X-Signature={SIGNATURE}"}}
    both = {"content_type": "multi_part", "multi_part": [text("这是什么？"), picture]}
    url, _ = serve(coze([item(1, {"q": stub}), item(2, {"q": both, "a": "点"}, {"q": "颜色呢？", "a": "绿"})]))
    more = ("--map", "input=q", "--map", "reference=a")
    assert read(project, "coze-loop", url, "set=客服", f"files_url={files}", more=more).err == ""
    long, first, second = stored()
    assert long["input"] == whole
    assert first == {"id": "2", "input": "这是什么？", "reference": "点", "images": [PICTURE]}
    shown = [{"type": "text", "text": "这是什么？"}, {"type": "image_url", "image_url": {"url": PICTURE}}]
    history = [{"role": "user", "content": shown}, {"role": "assistant", "content": "点"}]
    assert second == {"id": "2-2", "input": "颜色呢？", "reference": "绿", "history": history}
    assert [(call.path, call.headers["Authorization"]) for call in calls] == [
        ("/long", None),
        ("/bucket/a%2Fb.png", None),
    ]
    assert TOKEN not in kept() and SIGNATURE not in kept()


def test_coze_loop_faults_store_nothing_and_show_no_secret(project, serve):
    gone, _ = serve(lambda call: (403, {}))
    good = [item(n, {"input": f"问{n}"}) for n in range(3)]

    def with_stub(url):
        return coze([*good, item(9, {"input": text("stub") | {"content_omitted": True, "full_content": {"url": url}}})])

    for reply, options, said in (
        (with_stub(f"{gone}/x?s={SIGNATURE}"), (), "item 9: cannot fetch the whole of a long text: the reply was 403"),
        (with_stub(project.write("private.txt", "mine").as_uri()), (), "must begin with http"),
        (with_stub(None), (), "gives no address"),
        (coze([item(9, {"input": {"content_type": "audio"}})]), (), "cannot hold audio"),
        (coze(good, missing=1), (), "3 items came, of a total of 4"),
        (coze(good + good), (), "came twice"),
        (coze(good, latest=""), (), "draft=true"),
        (coze(good), ("version=0.0",), "there is no version '0.0'"),
        (coze(good), (f"token={SIGNATURE}",), "invalid pat token Bearer ***"),
    ):
        outcome = read(project, "coze-loop", serve(reply)[0], "set=客服", *options)
        assert (outcome.code > 0, said in outcome.err, SIGNATURE in outcome.err) == (True, True, False), outcome.err
    assert gaugeline.list_datasets().datasets == []


def test_the_export_has_coze_loops_columns_and_unchanged_text(project):
    cases = [
        {"id": "a", "input": '- 说"好",\n行吗', "reference": "007", "context": ["甲", "乙"]},
        {"id": "b", "input": "q", "reference": ["x", "y"], "images": [PICTURE]},
    ]
    gaugeline.import_dataset(project.cases(cases), name="s")
    outcome = project.cli("dataset", "export", "s", "--to", "coze-loop", "--out", "s.csv")
    with (project.folder / "s.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["input", "reference_output", "id", "context"],
            ['- 说"好",\n行吗', "007", "a", '["甲","乙"]'],
            ["q", '["x","y"]', "b", ""],
        ]
    assert all(f"1 case with {note}" in outcome.err for note in ("images", "several references", "a cell"))
    assert project.cli("dataset", "export", "s", "--to", "coze-loop", "--out", "s.xlsx").code == 2


def test_an_experiments_results_are_recorded_answers(project):
    header = "\ufeffID,status,input,reference_output,actual_output,Total Latency(ms),准确<0.0.1>,准确<0.0.1>_reason\n"
    rows = "7590000000000000001,success,甲,对,对,120,1.00,好\n7590000000000000001,success,乙,对,错,80\n"
    project.write("results.csv", (header + rows + "7590000000000000002,fail,丙,对\n").encode())
    target = {"provider": "recorded", "column": "actual_output", "latency_column": "Total Latency(ms)"}
    project.suite(dataset={"file": "results.csv", "map": {"id": ""}}, targets={"coze": target})
    run = project.cli("run", "suite.yaml", "--json").run
    assert (run["cases"], run["overall"]["score"], run["usage"]["latency_mean_ms"]) == (3, 50, 100)
    assert run["error_reasons"] == {"recorded_error": 1}
