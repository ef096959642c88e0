"""Runs the shell lines of docs/ci.md. Each job has a fresh checkout and home, and only artifacts pass between them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from support.service import Service

PAGE = (Path(__file__).parents[2] / "docs/ci.md").read_text("utf-8")
FILES = dict(re.findall(r"^```\w+ file=(\S+)\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL))
REASON = '-1 is "fine"; $(exit 1) 已确认'
# Stand-ins for the services' clients, over the folder $ARTIFACTS.
TOOLS = {
    "pip": "",
    "gaugeline": f'exec "{sys.executable}" -m gaugeline "$@"',
    "gh": """
        if [ "$1" = api ]; then name=${2#*name=}; if [ -d "$ARTIFACTS/${name%%&*}" ]; then echo 1; fi
        else mkdir -p "${7:-.}" && cp "$ARTIFACTS/$5"/* "${7:-.}"; fi
    """,
    "curl": """
        if cp "$ARTIFACTS/baseline/baseline.zip" "$3" 2>/dev/null; then echo 200; else echo "{}" >"$3"; echo 404; fi
    """,
}

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the recipes need a POSIX shell")


class Runner:
    def __init__(self, project):
        self.root, self.jobs = project.folder, 0
        self.artifacts = self.root / "artifacts"
        for name, text in FILES.items():
            project.write(f"repo/{name}", text.encode())
        for name, text in TOOLS.items():
            project.write(f"bin/{name}", f"#!/bin/sh\n{text}\n".encode()).chmod(0o755)

    def checkout(self):
        self.jobs += 1
        self.folder = shutil.copytree(self.root / "repo", self.root / f"job{self.jobs}")

    def shell(self, script, **variables):
        variables |= {"PATH": f"{self.root / 'bin'}:{os.environ['PATH']}", "ARTIFACTS": str(self.artifacts)}
        variables |= {"GAUGELINE_HOME": str(self.folder / ".gaugeline")}
        return subprocess.run(["sh", "-ec", script], cwd=self.folder, env=os.environ | variables).returncode

    def upload(self, name, paths):
        (self.artifacts / name).mkdir(parents=True, exist_ok=True)
        for path in (self.folder / each for each in paths if (self.folder / each).is_file()):
            shutil.copy(path, self.artifacts / name)

    def download(self, name):
        if (self.artifacts / name).exists():
            shutil.copytree(self.artifacts / name, self.folder, dirs_exist_ok=True)

    def github(self, job):
        values = {"inputs.run": "7", "inputs.reason": REASON, "inputs.rollback": "revert", "github.actor": "wang"}

        def filled(text):
            return re.sub(r"\$\{\{ (\S+) \}\}", lambda match: values.get(match[1], "x"), text)

        file = FILES[f".github/workflows/{'signoff' if job == 'signoff' else 'evaluate'}.yml"]
        given = {"GITHUB_REPOSITORY": "o/r", "GITHUB_RUN_ID": "7", "GITHUB_STEP_SUMMARY": "summary.md"}
        self.checkout()
        code = 0
        for step in YAML(typ="safe").load(file)["jobs"][job]["steps"]:
            if code and step.get("if") != "always()":
                continue
            if "run" in step:
                variables = {name: filled(value) for name, value in step.get("env", {}).items()}
                code = self.shell(step["run"], **given, **variables) or code
            elif "upload-artifact" in step["uses"]:
                self.upload(filled(step["with"]["name"]), step["with"]["path"].split())
            elif "download-artifact" in step["uses"]:
                self.download(step["with"]["name"])
        return code

    def gitlab(self, job):
        pipeline = YAML(typ="safe").load(FILES[".gitlab-ci.yml"])
        self.checkout()
        for earlier in pipeline["stages"][: pipeline["stages"].index(pipeline[job]["stage"])]:
            self.download(earlier)
        given = {"BASELINE_TOKEN": "x", "GITLAB_USER_LOGIN": "wang", "REASON": REASON, "ROLLBACK": "revert"}
        given |= {"MY_KEY": "x"} if job == "run" else {}
        code = self.shell("\n".join(pipeline["default"]["before_script"] + pipeline[job]["script"]), **given)
        self.upload("baseline" if job == "gate" else job, pipeline[job]["artifacts"]["paths"])
        return code


@pytest.mark.parametrize("service", ["github", "gitlab"])
def test_no_baseline_then_review_then_signoff_then_ship(project, service):
    runner = Runner(project)
    job = getattr(runner, service)
    project.cases([{"id": f"c{n}", "input": f"q{n}"} for n in range(4)], "repo/cases.jsonl")
    project.write("repo/r.yaml", "metric: m\nscope: s\nlabel_values: [pass, fail]\npass_rule: [a]\nfail_rule: [b]\n")

    def verdict(call):
        return f'{{"reason": "so", "label": "{"fail" if "GRUMPY" in call.input else "pass"}"}}'

    with Service(lambda call: "hello") as target, Service(verdict) as judge:
        called = {"targets": {"app": target.target()}, "judges": {"main": judge.target(api_key_env="MY_KEY")}}
        project.suite("repo/suite.yaml", metrics={"m": {"scorer": "judge", "rubric": "r.yaml"}}, **called)
        assert (job("run"), job("gate")) == (0, 0)
        target.reply = lambda call: "GRUMPY" if call.input == "q0" else "hello"
        assert job("run") == 0
        paid = [len(each) for each in (target.calls, target.probes, judge.calls, judge.probes)]
        assert job("gate") == 3
        assert "GRUMPY" in (runner.folder / "reports/report.md").read_text()
        assert not (runner.folder / "next").exists()
        assert (job("signoff"), job("gate")) == (0, 0)
        assert [len(each) for each in (target.calls, target.probes, judge.calls, judge.probes)] == paid
    assert project.cli("runs", "import", runner.artifacts / "baseline/baseline.zip").code == 0
    signed = project.cli("releases", "show", "main", "--json").json["signoff"]
    assert (signed["by"], signed["reason"]) == ("wang", REASON)
    assert len(project.cli("baseline", "history", "main", "--json").json["history"]) == 2


def test_a_judge_that_drifts_or_is_changed_needs_its_key_only_in_the_run_job(project):
    runner = Runner(project)
    project.cases([{"id": f"c{n}", "input": f"q{n}"} for n in range(8)], "repo/cases.jsonl")
    rubric = "metric: m\nscope: s\nlabel_values: [pass, fail]\npass_rule: [a]\nfail_rule: [{}]\n"
    with Service(lambda call: "hello") as target, Service() as judge:
        called = {"targets": {"app": target.target()}, "judges": {"main": judge.target(api_key_env="MY_KEY")}}
        project.suite("repo/suite.yaml", metrics={"m": {"scorer": "judge", "rubric": "r.yaml"}}, **called)
        for answer, label, rule in (("hello", "pass", "b"), ("hi", "fail", "b"), ("hey", "pass", "c")):
            project.write("repo/r.yaml", rubric.format(rule))
            target.reply = lambda call, answer=answer: answer
            judge.reply = lambda call, label=label: f'{{"reason": "so", "label": "{label}"}}'
            assert runner.gitlab("run") == 0
            paid = len(judge.calls), len(judge.probes)
            assert (runner.gitlab("gate"), (len(judge.calls), len(judge.probes))) == (0, paid)


def test_a_run_that_lacks_scores_never_becomes_the_baseline(project):
    runner, kept = Runner(project), project.folder / "artifacts/baseline/baseline.zip"
    project.cases([{"input": str(n), "reference": "y"} for n in range(4)], "repo/cases.jsonl")
    project.suite("repo/suite.yaml", targets={"app": {"provider": "python", "function": "app.py:answer"}})

    def run(unanswered):
        project.write("repo/app.py", f"def answer(case): return 'y' if int(case['input']) >= {unanswered} else 1 / 0")
        assert runner.gitlab("run") == 0

    run(unanswered=1)
    assert runner.gitlab("gate") != 0 and not kept.exists()
    run(unanswered=0)
    assert runner.gitlab("gate") == 0
    whole = kept.read_bytes()
    run(unanswered=1)
    assert [runner.gitlab(job) for job in ("signoff", "gate")] == [0, 0]
    assert kept.read_bytes() == whole
