"""Writes the fixtures of the installed release: a store, a run archive, and what commands read from them.

Run it once for each release that changes a format, and never again for an earlier one:

    PYTHONPATH=tests python tests/formats/freeze.py
"""

import gzip
import json
import os
import shlex
import shutil
import sqlite3
import tempfile
from contextlib import chdir, closing
from importlib.metadata import version
from pathlib import Path

import gaugeline
from support import otlp
from support.frozen import PASSWORD, read, row_counts
from support.project import Project
from support.server import serving
from support.service import PICTURE

WRITES = """
rubric copy tone_and_format --out polite.yaml
dataset import cases.jsonl --name support --tag first --corpus handbook --note 第一版
prompt save prompt.yaml --name support
run suite.yaml --name release
baseline set prod release/old
review queue release/new --double 1
review import release/new labels.csv
gate prod release/new
signoff prod release/new --by 王芳 --reason 已知问题 --rollback "deploy the old one"
runs export release/new --out run.zip
dataset generate support --methods empty_input
traces expiry 0
traces import log.csv --timezone Asia/Shanghai
traces score suite.yaml --since 2026-01-01
traces to-cases --dataset complaints --since 2026-01-01
admin workspace add search
admin person add ci --no-password
admin member set ci editor
admin token create nightly --person ci --scope edit
admin dataset publish support
admin target add shop target.yaml
channel add releases webhook --url-env TEAM_HOOK
submit plain.yaml --name queued
schedule add plain.yaml --name yearly --cron "0 0 1 1 *"
"""
IN_THE_ARCHIVE = """
runs show release/new
report release/new --out answers.jsonl
review agreement release/new
releases list
"""
IN_THE_STORE = f"""{IN_THE_ARCHIVE}
runs list
report release/old --out answers.jsonl
baseline history prod
compare prod release/new
dataset list
dataset export support@first --out exported.jsonl
dataset export complaints --out exported.jsonl
dataset lineage support
dataset draft support
prompt show support@1
traces list
traces show {otlp.trace_id(1)}
traces expiry
jobs list
admin person list
admin target list
admin workspace list
channel list
"""


def write_files(project):
    picture = {"images": [PICTURE], "context": ["退款三个工作日到账。"], "order": 2**53 + 1}
    project.cases(
        [
            {"id": "007", "input": "退款多久到账？", "reference": "三个工作日", "old": "三个工作日", "new": "七天"}
            | picture,
            {"id": "ship", "input": "Do you ship?", "reference": ["yes", "是"], "old": "yes", "new": "yes 😀"},
            {"id": "lost", "input": "Where is it?", "reference": "here", "old": "here", "tags": ["=1+1"]},
        ]
    )
    targets = {name: {"provider": "recorded", "column": name} for name in ("old", "new")}
    project.write("judge.py", 'def judge(case):\n    return \'{"reason": "礼貌", "label": "pass"}\'\n')
    project.suite(
        name="shop",
        dataset="support",
        prompt="support@1",
        repeats=2,
        targets=targets,
        judges={"main": {"provider": "python", "function": "judge.py:judge"}},
        metrics={"correct": {"scorer": "contains"}, "polite": {"scorer": "judge", "rubric": "polite.yaml"}},
    )
    project.suite("plain.yaml", name="plain", dataset="support", targets={"old": targets["old"]})
    project.write("handbook/refunds.md", "退款三个工作日到账。\n")
    project.write("prompt.yaml", "system: 你是商店的客服。\n")
    project.write("target.yaml", "{provider: openai, base_url: 'http://127.0.0.1:1/v1', model: shop}\n")
    labels = "007,correct,ann,fail\n007,correct,bo,fail\nship,correct,ann,pass\nship,correct,bo,fail\n"
    project.write("labels.csv", "case_id,metric,annotator,label\n" + labels)
    project.write(
        "log.csv", "时间,问题,回答,反馈\n2027-01-01 09:00,手机 13912345678 收不到验证码,抱歉，我无法回答。,踩\n"
    )


def use(project):
    for command in WRITES.strip().splitlines():
        outcome = project.cli(*shlex.split(command))
        assert outcome.code in (0, 3), (command, outcome.err)
    with serving(project) as server:
        said = {"input.value": "运费多少？", "output.value": "免运费", "llm.token_count.prompt": 12}
        model = otlp.span(1, 2, said | {"openinference.span.kind": "LLM"}, parent=1)
        assert otlp.send(server, model, otlp.span(1)).status == 200
        assert server.post(f"/api/v1/traces/{otlp.trace_id(1)}/feedback", data={"thumb": "up"}).status < 300
        assert server.post("/api/v1/tries", data={"run": "prod", "cases": ["ship"]}).status < 300
        assert project.cli("jobs", "show", "latest", "--wait").code == 0
    gaugeline.add_person("ann", password=PASSWORD)


def main():
    fixtures = Path(__file__).parent.absolute() / version("gaugeline")
    fixtures.mkdir()
    with tempfile.TemporaryDirectory(prefix="shop") as folder, chdir(folder):
        os.environ |= {"GAUGELINE_HOME": ".gaugeline", "LOGNAME": "owner"}
        write_files(Project(Path(folder)))
        use(Project(Path(folder)))
        with closing(sqlite3.connect(".gaugeline/gaugeline.db")) as database:
            database.execute("VACUUM INTO 'copy.db'")
        store, expected = Path("copy.db").read_bytes(), {"rows": row_counts("copy.db")}
        shutil.copy("run.zip", fixtures)
    # Read where the tests will: far from the files that it was made of.
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        project = Project(Path(folder))
        project.write(".gaugeline/gaugeline.db", store)
        expected["store"] = {each: read(project, each) for each in IN_THE_STORE.splitlines() if each}
    expected["archive"] = {each: expected["store"][each] for each in IN_THE_ARCHIVE.splitlines() if each}
    (fixtures / "store.db.gz").write_bytes(gzip.compress(store))
    (fixtures / "expected.json").write_text(json.dumps(expected, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    main()
