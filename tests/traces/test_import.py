"""`traces import`, and the commands that show what it stored."""

import csv
import gzip
import io
import json
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook
from sqlalchemy import select

from gaugeline import Workspace
from gaugeline.core.errors import InputError
from gaugeline.db.schema import trace_parts
from gaugeline.lib.times import parse_relative_time, parse_time
from gaugeline.traces.exchange import extract_exchange
from gaugeline.traces.queries import TraceQueries
from support.server import server  # noqa: F401

LOG = """
    客服日志
    时间,用户问题,机器人回答,模型,会话ID,用户反馈,投诉内容,耗时(ms),渠道
    2024/3/5 9:00,订单 9007199254740993 到哪了,已发货,qwen-plus,s1,点赞,,"1,200",App
    2024/3/5 9:05,能退款吗,不能,qwen-plus,s1,点踩,明明可以退,800,App
    ,,,,,,,,
    2024/3/6 10:00,几点开门,九点,qwen-max,s2,,,500,网页
"""


def imported(project, *arguments):
    outcome = project.cli("traces", "import", *arguments, "--json")
    assert outcome.code == 0, outcome.err
    return outcome.json


def listed(project, *options):
    return project.cli("traces", "list", *options, "--json").json["traces"]


def stored(project):
    """Oldest first."""
    from gaugeline.traces.service import show_trace

    return [show_trace(each["id"]) for each in reversed(listed(project))]


@pytest.mark.usefixtures("database")
def test_a_chinese_log_is_read_once_however_often_it_is_imported(project):
    project.write("log.csv", LOG)
    first = imported(project, "log.csv", "--timezone", "Asia/Shanghai", "--service", "shop")
    assert (first["rows"], first["rated"], first["added"], first["warnings"]) == (3, 2, 3, [])
    before = stored(project)
    assert [(each.input, each.output, each.rating, each.duration_ms) for each in before] == [
        ("订单 9007199254740993 到哪了", "已发货", "good", 1200),
        ("能退款吗", "不能", "bad", 800),
        ("几点开门", "九点", None, 500),
    ]
    assert before[1].started_at == datetime(2024, 3, 5, 1, 5, tzinfo=UTC)
    assert (before[1].feedback[0].comment, before[1].spans[0].attributes) == ("明明可以退", {"渠道": "App"})
    assert imported(project, "log.csv", "--timezone", "+08:00", "--service", "shop")["added"] == 0
    assert stored(project) == before


def test_old_traces_stay_for_the_whole_term_after_their_import(project):
    from gaugeline.auth.workspace import authorize

    project.write("log.csv", LOG)
    assert project.cli("traces", "expiry", 7).out == "Traces are kept for 7 days after they arrive\n"
    assert "expire in 7 days" in project.cli("traces", "import", "log.csv").out
    with authorize(None) as place:
        assert TraceQueries.of(place.store).expire_some() == 0
    assert len(listed(project)) == 3


def test_the_commands_filter_show_rate_and_delete(project):
    assert "traces import FILE" in project.cli("traces", "list").out
    imported(project, project.write("log.csv", LOG))
    for options, questions in [
        (("--rating", "bad"), ["能退款吗"]),
        (("--since", "2024/3/5 09:01", "--until", "2024年3月6日"), ["能退款吗"]),
        (("--model", "qwen-max"), ["几点开门"]),
        (("--session", "s1", "--text", "可以退"), ["能退款吗"]),
        (("--since", "7d"), []),
        (("--failed",), []),
    ]:
        assert [each["input"] for each in listed(project, *options)] == questions
    assert project.cli("traces", "list", "--since", "soon").code == 2
    page = project.cli("traces", "list", "--limit", 2)
    assert "订单" in project.cli("traces", "list", "--before", page.err.split()[-1]).out
    trace = listed(project)[0]["id"]
    assert "rated bad" in project.cli("traces", "feedback", trace, "--reference", "十点\x1b[2J", "--by", "li").out
    shown = project.cli("traces", "show", trace).out
    assert "几点开门" in shown
    assert "right answer: 十点\\x1b[2J · li" in shown
    assert project.cli("traces", "feedback", trace, "--score", 4).code == 2
    assert project.cli("traces", "feedback", "mistyped", "--thumb", "up").code == 2
    assert project.cli("traces", "delete", trace).code == 0
    assert project.cli("traces", "show", trace).code == 2


def test_a_workbook_with_real_dates_marks_and_its_own_headings(project):
    book = Workbook()
    book.active.append(["日期", "时间", "客户说", "答复内容", "评分"])
    book.active.append([datetime(2026, 1, 2).date(), "09:30", "你好", "您好", 2])
    book.save(project.folder / "log.xlsx")
    assert "--map input=COLUMN" in project.cli("traces", "import", "log.xlsx").err
    options = ("--map", "input=客户说", "--map", "output=答复内容", "--timezone", "UTC")
    assert "log.xlsx:2: the score 2 is not from 0 to 1" in project.cli("traces", "import", "log.xlsx", *options).err
    imported(project, "log.xlsx", *options, "--scale", "1-5")
    [trace] = stored(project)
    assert (trace.output, trace.feedback[0].score, trace.rating) == ("您好", 0.25, "bad")
    assert trace.started_at == datetime(2026, 1, 2, 9, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("last", "options", "message"),
    [
        ("01/02/2027,q,a", (), "log.csv:602: the order of day and month"),
        ("noon,q,a", (), "log.csv:602: cannot read 'noon' as a time"),
        ("2027-01-01,q,a", ("--map", "output=anser"), "Did you mean 'answer'?"),
        ("2027-01-01,q,a", ("--map", "inptu=question"), "Did you mean 'input'?"),
        ("2027-01-01,q,a", ("--timezone", "Beijing"), "no time zone 'Beijing'"),
    ],
)
def test_a_fault_on_the_last_line_stores_nothing(project, last, options, message):
    project.write("log.csv", "time,question,answer\n" + "".join(f"2027-01-01,q{n},a\n" for n in range(600)) + last)
    outcome = project.cli("traces", "import", "log.csv", *options)
    assert (outcome.code, listed(project)) == (2, [])
    assert message in outcome.err


def test_row_numbers_are_no_ids_and_undated_rows_keep_their_first_time(project):
    project.write("monday.csv", "id,question,answer\n1,a,b\n")
    project.cases([{"id": 1, "question": "c", "answer": "d"}, {"level": "info"}], "tuesday.log")
    assert "found no time in 1 row" in imported(project, "monday.csv")["warnings"][0]
    assert "left out 1 row" in imported(project, "tuesday.log")["warnings"][0]
    before = stored(project)
    assert imported(project, "monday.csv")["added"] == 0
    assert stored(project) == before
    assert [each.input for each in before] == ["a", "c"]


@pytest.mark.parametrize(("values", "ratings"), [([0, 1], ["bad", "good"]), ([0, 1, -1], [None, "good", "bad"])])
def test_zero_is_a_thumb_down_only_where_there_is_no_minus_one(project, values, ratings):
    rows = ({"ts": 1798880400 + n, "body": {"q": "hi"}, "feedback": value} for n, value in enumerate(values))
    imported(project, project.cases(rows), "--map", "input=body.q")
    assert [each.rating for each in stored(project)] == ratings


def test_words_that_are_no_thumb_rate_nothing_unless_they_are_named_as_complaints(project):
    project.write("log.csv", "time,query,reply,feedback,cost,latency_ms\n2027-01-02,q,a,superb,$０.5,12 ms\n")
    assert "'superb' was not understood" in imported(project, "log.csv")["warnings"][0]
    [trace] = stored(project)
    assert (trace.rating, trace.feedback[0].comment, trace.cost, trace.duration_ms) == (None, "superb", 0.5, 12)
    assert imported(project, "log.csv", "--map", "comment=feedback")["added"] == 0
    assert stored(project)[0].rating == "bad"


def test_logged_calls_to_openai(project):
    turns = [("system", "Be brief."), ("user", "hi"), ("assistant", "hello"), ("user", "stock?")]
    request = {"model": "gpt", "messages": [{"role": role, "content": text} for role, text in turns]}
    call = {"id": "c1", "type": "function", "function": {"name": "stock", "arguments": '{"sku": 9007199254740993}'}}
    reply = {"id": "chatcmpl-0123456789", "created": 1798880400, "model": "gpt-2027"}
    reply |= {"choices": [{"message": {"content": "Let me look.", "tool_calls": [call]}}]}
    reply |= {"usage": {"prompt_tokens": 20, "completion_tokens": 5}}
    output = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Yes."}]}]
    rows = [
        {"request": request, "response": reply},
        {"time": 1798880401, "request": json.dumps(request), "response": {"body": {"error": {"message": "busy"}}}},
        {"request": {"model": "gpt", "input": "Open?"}, "response": {"created_at": 1798880402, "output": output}},
        {"time": 1798880403, "messages": request["messages"][:3]},
    ]
    assert imported(project, project.cases(rows))["warnings"] == []
    chat, failed, response, whole = stored(project)
    assert (chat.id, chat.model, chat.input_tokens, chat.output_tokens) == ("chatcmpl-0123456789", "gpt-2027", 20, 5)
    said = extract_exchange(chat)
    assert (said.question, said.answer, said.system, len(said.history)) == ("stock?", "Let me look.", "Be brief.", 2)
    assert said.tool_calls[0].arguments == {"sku": 9007199254740993}
    assert (failed.failed, failed.output, extract_exchange(failed).error) == (True, "", "busy")
    assert [(each.input, each.output) for each in (response, whole)] == [("Open?", "Yes."), ("hi", "hello")]


def test_the_collectors_file_is_read_with_the_servers_decoder(project):
    def line(span_id, parent, **attributes):
        span = {"traceId": "AB" * 16, "spanId": span_id * 16, "parentSpanId": parent * 16, "name": span_id}
        span |= {"startTimeUnixNano": "1798880400000000000", "endTimeUnixNano": "1798880401000000000"}
        span["attributes"] = [{"key": f"{k}.value", "value": {"stringValue": v}} for k, v in attributes.items()]
        return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}

    project.cases([line("2", "1"), line("1", "", input="在吗", output="在")], "traces.json")
    assert [imported(project, "traces.json")["added"] for _ in range(2)] == [1, 0]
    [trace] = stored(project)
    assert (trace.id, trace.input, trace.output, len(trace.spans)) == ("ab" * 16, "在吗", "在", 2)


AT = "2027-01-02T09:00:00.000Z"
TRACE = {"id": "t1", "timestamp": AT, "name": "chat", "sessionId": "s", "tags": ["a"], "bookmarked": False}
TRACE |= {"input": '{"question":"退货？"}', "output": "不行", "metadata": {}, "toxicity": [0], "user-feedback": [1]}
TRACE |= {"comments": [{"id": "c", "content": "nice", "author_email": "a@example.com", "created_at": AT}], "x": None}
CALL = {"id": "o1", "traceId": "t1", "type": "GENERATION", "name": "llm", "startTime": AT, "level": "DEFAULT"}
CALL |= {"endTime": "2027-01-02T09:00:01.500Z", "parentObservationId": None, "model": "m", "totalCost": 0.002}
CALL |= {"input": [{"role": "user", "content": "退货？"}], "output": {"role": "assistant", "content": "不行"}}
CALL |= {"usageDetails": {"input": 10, "input_cached_tokens": 5, "output": 3, "total": 18}, "toolCallNames": []}


def langfuse_csv(row):
    """Every cell is quoted. Times, like all that is no text, are JSON."""
    cells = (v if isinstance(v, str) and not v.startswith("2027") else json.dumps(v) for v in row.values())
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([row, ["" if cell == "null" else cell for cell in cells]])
    return text.getvalue().encode()


@pytest.mark.parametrize(
    "files",
    [
        {"traces.jsonl": TRACE, "observations.json": [CALL]},
        {"observations.csv": langfuse_csv(CALL), "traces.csv": langfuse_csv(TRACE)},
        {"downloaded.json": {"trace": TRACE, "observations": [CALL]}},
        {"from-the-api.json": TRACE | {"observations": [CALL]}},
    ],
)
def test_langfuse_exports(project, files):
    for name, content in [*files.items()] * 2:
        imported(project, project.write(name, content if isinstance(content, bytes) else json.dumps(content)))
    [trace] = stored(project)
    assert (trace.id, trace.name, trace.input, trace.output, trace.session) == ("t1", "chat", "退货？", "不行", "s")
    assert (trace.duration_ms, trace.input_tokens, trace.output_tokens, trace.cost) == (1500, 15, 3, 0.002)
    assert {each.label for each in trace.feedback} == {"comment", "toxicity: 0", "user-feedback: 1"}
    assert (len(trace.feedback), trace.rating) == (3, "good")  # neither a judge's 0 nor a teammate's note complains


def test_an_upload(project, server):  # noqa: F811
    files = {"file": ("log.csv", "问,答\n在吗,在\n".encode("gb18030") * 5)}
    refused = server.post("/api/v1/traces/import", files=files)
    assert (refused.status, "gaugeline-" in refused.text) == (400, False)
    files = {"file": ("log.csv", "问,答\n在吗,在\n".encode())}
    reply = server.post("/api/v1/traces/import", files=files, form={"map": '{"input": "问", "output": "答"}'})
    assert (reply.json["added"], listed(project)[0]["output"]) == (1, "在")


@pytest.mark.parametrize(
    "text",
    [
        *("2027-01-02T13:05:00Z", "2027-01-02 21:05", "2027/1/2 21:05", "2027.1.2 21:05:00", "20270102210500"),
        *("2027年1月2日 下午9:05", "2027年1月2日 21时05分", "２０２７－０１－０２ ２１：０５", "Jan 2, 2027 9:05 PM"),
        *(
            "1798895100",
            "1798895100000",
            "1798895100000000000",
            "1798895100.0",
            "46389.878472222",
            "02/Jan/2027:08:05:00 -0500",
        ),
        *("Sat Jan 02 2027 21:05:00 GMT+0800 (中国标准时间)", "2027-01-02 21:05:00 +0800 CST", "2027-01-02 13:05 UTC"),
    ],
)
def test_spellings_of_one_time(text):
    assert parse_time(text, timezone(timedelta(hours=8))) == datetime(2027, 1, 2, 13, 5, tzinfo=UTC)


@pytest.mark.parametrize("text", ["01/02/2027", "27-01-02", "2027-01-02 09:00 CST", "09:00", "5", "2027", "2027-13-01"])
def test_an_unclear_time_is_not_guessed(text):
    with pytest.raises(InputError):
        parse_time(text)


def test_the_order_of_a_date_can_be_given_and_an_age_is_counted_back():
    assert [parse_time("01/02/2027", UTC, order).month for order in ("dmy", "mdy")] == [2, 1]
    for text, hours in (("2h", 2), ("7天前", 168), ("90 min", 1.5)):
        assert (datetime.now(UTC) - parse_relative_time(text)) / timedelta(hours=1) == pytest.approx(hours, abs=0.01)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.text("0123456789 -/:.+TZ年月日hdeUC", max_size=30))
def test_any_text_is_a_time_or_a_clear_error(text):
    try:
        moment = parse_relative_time(text)
    except InputError as error:
        moment = error.hint
    assert isinstance(moment, str) or moment.tzinfo


@pytest.mark.parametrize("name", ["app.jsonl.gz", "app.log.2.gz", "app.log-20270102.GZ", "app.log.1", "客服.csv.gz"])
def test_logs_that_were_rotated_or_zipped(project, name):
    text = "问题,回答\n能退吗,能\n".encode("gbk") if ".csv" in name else '{"question": "能退吗"}\n'.encode()
    Path(name).write_bytes(gzip.compress(text) if name.lower().endswith(".gz") else text)
    assert imported(project, name)["added"] == 1
    assert listed(project)[0]["input"] == "能退吗"


def test_a_zipped_log_that_is_cut_short_or_too_large_stores_nothing(project, monkeypatch):
    whole = gzip.compress(b'{"question": "hi"}\n' * 100)
    monkeypatch.setattr("gaugeline.traces.importing.MAX_FILE_BYTES", 1899)
    faults = {"a.log.gz": (whole[:20], "cannot unzip"), "b.log.gz": (whole, "unpacks"), "c.xlsx.gz": (whole, "kind")}
    for name, (data, cause) in faults.items():
        Path(name).write_bytes(data)
        outcome = project.cli("traces", "import", name)
        assert (outcome.code, cause in outcome.err, listed(project)) == (2, True, [])


@pytest.mark.usefixtures("database")
@pytest.mark.parametrize("own_id", ["", "request-0000001"])
def test_importing_again_corrects_the_zone_and_the_service(project, own_id):
    Path("log.csv").write_text(f"id,time,question,answer,latency_ms\n{own_id},2027-01-02 09:00,Open?,Yes,40\n")
    for zone, hour, service in (("+08:00", 1, "a"), ("UTC", 9, "b"), ("+08:00", 1, "a"), ("+09:00", 0, "a")):
        imported(project, "log.csv", "--timezone", zone, "--service", service)
        [trace] = stored(project)
        assert (len(trace.spans), trace.started_at.hour, trace.duration_ms, trace.service) == (1, hour, 40, service)


def test_tool_calls_in_the_responses_style(project):
    def call(number):
        return {"type": "function_call", "id": "fc", "call_id": number, "name": "track", "arguments": '{"order": 7}'}

    result = {"type": "function_call_output", "call_id": "c1", "output": "shipped"}
    sent = [{"role": "user", "content": "Where is 7?"}, call("c1"), result]
    words = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Checking."}]}
    reply = {"object": "response", "output": [{"type": "reasoning"}, words, call("c2"), call("c3")]}
    Path("log.jsonl").write_text(json.dumps({"request": {"model": "m", "input": sent}, "response": reply}))
    imported(project, "log.jsonl")
    [trace] = stored(project)
    exchange = extract_exchange(trace)
    assert (exchange.question, exchange.answer) == ("Where is 7?", "Checking.")
    assert [(each.id, each.name, each.arguments) for each in exchange.tool_calls] == [
        (number, "track", {"order": 7}) for number in ("c2", "c3")
    ]
    assert [each["role"] for each in trace.spans[0].messages] == ["user", "assistant", "tool"]


@pytest.mark.parametrize(
    "answer",
    [
        {"id": "ORDER-2027-000001", "model": "iPhone 15", "created_at": "last week"},
        {"role": "admin", "allowed": True},
        {"error": "余额不足", "advice": "请充值"},
    ],
)
def test_an_answer_in_json_is_not_taken_for_a_models_reply(project, answer):
    rows = ({"question": question, "answer": json.dumps(answer)} for question in "ab")
    Path("log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert imported(project, "log.jsonl")["added"] == 2
    for trace in stored(project):
        assert (json.loads(trace.spans[0].output), trace.model, trace.failed) == (answer, None, False)


def test_a_logged_requests_keys_are_not_stored(project):
    key, body = "Zq8LmN3vB7xC1kJ5", {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
    row = {"request": {"headers": {"api-key": key}, "body": body}, "url": f"https://a.test/?key={key}", "cookie": key}
    Path("log.jsonl").write_text(json.dumps(row))
    imported(project, "log.jsonl")
    assert stored(project)[0].input == "hi"
    with closing(Workspace.local()) as place, place.store.database.reading() as connection:
        assert key.encode() not in connection.scalar(select(trace_parts.c.data))


def test_a_langfuse_csv_with_every_text_written_as_json(project):
    row = {"id": "t1", "timestamp": "2027-01-02T09:00:00Z", "bookmarked": False, "input": '{"query": "退款\\n吗"}'}
    with Path("lf.csv").open("w", newline="") as file:
        csv.writer(file).writerows([[*row, "output"], map(json.dumps, [*row.values(), "可以"])])
    imported(project, "lf.csv")
    assert [(each["id"], each["input"], each["output"]) for each in listed(project)] == [("t1", "退款\n吗", "可以")]


@pytest.mark.parametrize(
    "row",
    [
        {"question": "hi", "latency_s": 99999999999999},
        {"id": "t", "timestamp": "2027-01-02", "bookmarked": False, "user_feedback": [10**400]},
    ],
)
def test_a_number_beyond_reason_is_refused(project, row):
    Path("log.jsonl").write_text(json.dumps(row))
    outcome = project.cli("traces", "import", "log.jsonl")
    assert (outcome.code, "log.jsonl:1" in outcome.err, "number" in outcome.err) == (2, True, True)
