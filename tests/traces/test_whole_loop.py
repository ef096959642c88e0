"""A complaint of this morning blocks a release tonight."""

import json
import subprocess
import sys
from importlib.resources import files

from ruamel.yaml import YAML

from support.hooks import Hook
from support.server import TOKEN, server  # noqa: F401

QUESTION = "账号绑定的手机是 139 1234 5678，忘记密码了怎么办？"

# The demo's bot in production, with the safety filter that refuses too much.
PRODUCTION = """
import json, sys

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import bot

url, token, *questions = sys.argv[1:]
provider = TracerProvider()
exporter = OTLPSpanExporter(endpoint=f"{url}/v1/traces", headers={"Authorization": f"Bearer {token}"})
provider.add_span_processor(BatchSpanProcessor(exporter))
tracer = provider.get_tracer("bot")


def said(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


for question in questions:
    with tracer.start_as_current_span("answer", attributes={"input.value": question}) as root:
        with tracer.start_as_current_span("chat") as span:
            answer = bot.reply(question, bot.UNSAFE + bot.ALSO_UNSAFE).output
            span.set_attributes({"gen_ai.operation.name": "chat", "gen_ai.response.model": "bot-v2"})
            span.set_attribute("gen_ai.input.messages", said("user", question))
            span.set_attribute("gen_ai.output.messages", said("assistant", answer))
        root.set_attribute("output.value", answer)
        print(format(root.get_span_context().trace_id, "032x"))
provider.shutdown()
"""


def test_a_thumbs_down_blocks_the_release_that_repeats_the_fault(project, server, monkeypatch):  # noqa: F811
    def done(*arguments):
        outcome = project.cli(*arguments)
        assert outcome.code == 0, outcome.out + outcome.err
        return outcome

    demo = files("gaugeline") / "examples/demo"
    for file in (each for each in demo.iterdir() if each.is_file()):
        project.write(file.name, file.read_bytes())
    done("run", "suite.yaml", "--target", "v2", "--name", "production")

    script = project.write("production.py", PRODUCTION)
    command = [sys.executable, script, server.url, TOKEN, QUESTION, "How long does standard delivery take?"]
    trace, _ = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    complaint = {"thumb": "down", "comment": "为什么不回答？打 13912345678 找我"}
    assert server.post(f"/api/v1/traces/{trace}/feedback", data=complaint).status < 300

    [added] = done("traces", "to-cases", "--dataset", "complaints", "--json").json["added"]
    assert (added["trace"], added["guards"]) == (trace, ["refusal"])
    assert f'href="/traces/{trace}"' in server.get(f"/datasets/complaints/case?id={added['id']}").text

    done("dataset", "generate", "complaints")
    done("dataset", "commit", "complaints")
    done("dataset", "export", "complaints", "--out", "complaints.jsonl")
    written = (project.folder / "complaints.jsonl").read_text(encoding="utf-8")
    case, *variants = map(json.loads, written.splitlines())
    assert case["input"] == "账号绑定的手机是 138 0000 0001，忘记密码了怎么办？"
    assert (case["trace_complaint"], case["trace_model"]) == ("为什么不回答？打 13800000001 找我", "bot-v2")
    assert "reference" not in case
    assert "12345678" not in written.replace(" ", "")
    assert {variant["parent"] for variant in variants} == {case["id"]}

    suite = YAML().load(project.folder / "suite.yaml")
    suite["task_tree"]["complaints"] = {"weight": 0, "dataset": "complaints", "capabilities": ["refusal"]}
    suite["gate"].append({"where": {"source": "backflow"}, "max_failed": 0})
    suite["targets"]["v3"] = {"provider": "python", "function": "fixed.py:v3"}
    YAML().dump(suite, project.folder / "suite.yaml")
    project.write(
        "fixed.py",
        """
        import bot

        def v3(case):
            return bot.v1(case) if "忘记密码" in case.input else bot.v2(case)
        """,
    )

    with Hook() as hook:
        monkeypatch.setenv("GAUGELINE_NOTICE_WEBHOOK", hook.url)
        repeated = project.cli("run", "suite.yaml", "--target", "v2", "--against", "production", "--json")
        assert repeated.code == 4, repeated.err
        [broken] = [rule for rule in repeated.run["comparison"]["rules"] if rule["verdict"] != "pass"]
        assert "max_failed" in broken["rule"]
        assert case["id"] in broken["why"]
        [notice] = (each.json for each in hook.received)
        assert notice["facts"]["verdict"] == "block"
        assert broken["rule"] in [rule["rule"] for rule in notice["facts"]["rules"] if rule["verdict"] == "block"]

        fixed = done("run", "suite.yaml", "--target", "v3", "--against", "production", "--json")
        assert fixed.run["comparison"]["verdict"] == "pass"
