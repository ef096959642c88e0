"""Every view of a verdict or a run gives the same facts, in the same order."""

import csv
import gzip
import html
import re
from pathlib import Path
from xml.etree import ElementTree

import openpyxl
import pytest

from gaugeline.scorers.reasons import explain_error, explain_reason
from support.hooks import Hook
from support.labelling import judged_run, kind_judge, label_truly
from support.reviewing import label
from support.service import Reply, Service, error

RIGHT = {"old": "yes", "new": "yes"}
BROKE = {"old": "yes", "new": "no"}
SUFFIXES = (".html", ".md", ".xml", ".xlsx")


def text_of(path):
    """What a reader sees of a report, in order."""
    if path.suffix == ".xlsx":
        rows = openpyxl.load_workbook(path)["summary"].values
        return " ".join(str(cell) for row in rows for cell in row if cell is not None)
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".xml":
        return " ".join(f"{each.get('name', '')} {each.text or ''}" for each in ElementTree.fromstring(text).iter())
    return html.unescape(re.sub("<[^>]*>", " ", text.partition("<main>")[2])) if path.suffix == ".html" else text


def squeezed(text):
    return " ".join(re.sub(r"[`*]", "", text).split())


@pytest.fixture
def reports(project):
    def written(*arguments):
        for suffix in SUFFIXES:
            outcome = project.cli("report", *arguments, "--out", f"r{suffix}")
            assert outcome.code == 0, outcome.err
        return {suffix: squeezed(text_of(project.folder / f"r{suffix}")) for suffix in SUFFIXES}

    return written


@pytest.fixture
def views(project, reports, monkeypatch):
    """The text of each view of one verdict. The webhook's body is kept in `views.webhook`."""

    def of(base="old", candidate="new", language="en"):
        with Hook() as hook, monkeypatch.context() as patched:
            patched.setenv("GAUGELINE_NOTICE_WEBHOOK", hook.url)
            patched.setenv("GAUGELINE_NOTICE_LANGUAGE", language)
            terminal = project.cli("gate", base, candidate).out
        of.webhook = hook.received[0].json
        found = reports(candidate, "--against", base, "--language", language)
        found["notice"] = squeezed(" ".join([of.webhook["title"], *of.webhook["lines"]]))
        return found | ({"terminal": squeezed(terminal)} if language == "en" else {})

    return of


def lacking(texts, *patterns):
    """The views in which the patterns are not all found, in that order."""
    return {name: text[:1500] for name, text in texts.items() if not re.search(".*?".join(patterns), text)}


def test_the_verdict_and_its_cause_lead_then_the_cases_then_the_rules(two_runs, views):
    two_runs([BROKE | {"id": "first-broken"}] + [BROKE] * 11 + [RIGHT] * 8)
    headline = "Overall score fell from 100 to 40, because answers differ from the reference."
    title, written = "Overall score may drop at most 1 point", re.escape("{metric: overall, max_drop: 1}")
    shown = views()
    assert not lacking(shown, "(?i:block)", headline, title)
    assert {name for name, text in shown.items() if text.index(headline) > 70} == set()
    assert "first-broken" not in shown.pop("notice")
    assert not lacking(shown, headline, "first-broken", title, "only overall drops of about")
    assert not lacking(shown, "first-broken", written)
    assert views.webhook["facts"]["headline"] == headline


def test_chinese_views_have_the_headline_and_the_titles_in_chinese(two_runs, views):
    two_runs([BROKE] * 12 + [RIGHT] * 8)
    shown = views(language="zh")
    assert not lacking(shown, "总体得分从 100 降至 40", "最多下降 1 分")
    assert not [name for name, text in shown.items() if "may drop" in text or "reliably" in text]


def test_a_run_against_a_baseline_starts_and_ends_with_its_verdict(two_runs, project):
    two_runs([BROKE] * 12)
    lines = project.cli("run", "suite.yaml", "--target", "new", "--against", "old").out.splitlines()
    assert lines[0].startswith("Verdict: BLOCK") and lines[1].startswith("Overall score fell from 100 to 0")
    assert lines[-4:-2] == lines[:2]


def test_only_cases_that_were_asked_count_as_compared(two_runs, project, views):
    two_runs([BROKE, RIGHT] * 150)
    cut = project.cli("run", "suite.yaml", "--target", "new", "--name", "cut", "--against", "old", "--stop-early")
    asked = len(project.answers("cut"))
    assert asked < 200 and f"{asked} cases compared" in cut.out
    shown = views(candidate="cut")
    assert not lacking(shown, rf"\b({asked} cases compared|compared {asked})\b", f"after {asked} of 300 answers")
    assert (views.webhook["facts"]["compared"], views.webhook["facts"]["paired"]) == (asked, 300)


def test_a_case_whose_call_failed_was_not_compared(two_runs, views):
    two_runs([RIGHT] * 6 + [RIGHT | {"new": "crash"}] * 14)
    assert not lacking(views(), r"\b(6 cases compared|compared 6)\b", "14 of 20 calls failed: exception ×14")


def test_every_view_says_that_labels_overruled_a_regression(two_runs, project, views):
    two_runs([BROKE] * 3 + [RIGHT] * 3, gate=[{"max_regressed": 0}])
    assert label(project, "new", [(f"c{n}", "correct", "ann", "pass") for n in range(2)]).code == 0
    shown = views()
    assert not lacking(shown, "People's labels overruled 2 regressions")
    assert "c0" not in shown["notice"].partition("People's")[2]


def test_every_view_gives_the_score_as_corrected_by_labels(project, views):
    old, new = ([f"{'fine' if n < good else 'flawed'} {n}" for n in range(60)] for good in (60, 30))
    with Service(kind_judge) as judge:
        for name, answers in (("old", old), ("new", new)):
            judged_run(project, judge, name, answers)
            label_truly(project, name, answers, range(60), "--random-sample")
        shown = views()
    assert not lacking(shown, "Corrected by labels", "Metric good went from 100.0 to 50.0, a change of -50.0 points")


@pytest.fixture
def troubled(project, monkeypatch):
    """Of 20 answers, 5 are retried, one of them after a timeout, and 2 are cut off. Each costs 5 times as much."""
    monkeypatch.setattr("gaugeline.targets.retrying.FIRST_WAIT", 0.001)

    def reply(call):
        number, first = int(call.input), sum(each.input == call.input for each in service.calls) == 1
        if first and number < 5:
            return error(500) if number else Reply("ok", delay=60)
        return Reply("ok", finish_reason="length" if number >= 18 else "stop", usage=(50, 0))

    with Service(lambda _: Reply("ok", usage=(10, 0))) as service:
        project.cases({"id": f"c{n}", "input": str(n), "reference": "ok"} for n in range(20))
        price = {"input": 1000, "output": 0, "currency": "USD"}
        project.suite(targets={"model": service.target(limits={"timeout": 1.5, "concurrency": 4}, price=price)})
        project.cli("run", "suite.yaml", "--name", "old")
        service.calls.clear()
        service.reply = reply
        project.cli("run", "suite.yaml", "--name", "new")


def test_retries_timeouts_truncation_and_cost_are_in_every_format(troubled, project, views, reports):
    compared = views()
    assert not lacking(
        {".xlsx": compared.pop(".xlsx")}, "attempts 20 25", "cost 0.2 1 ", "retry_rate 0 25 timeout_rate 0 5"
    )
    figures = ("attempts:? 20 → 25", "Retried:? 0% → 25%", "Timed out:? 0% → 5%", "Truncated:? 0% → 10%", "Reused:? 0")
    assert not lacking(
        compared, *figures, "Left out of latency:? 0", "P95 latency:? [^→]* ms → ", "0.200 USD → 1.00 USD"
    )
    assert views.webhook["facts"]["statistics"]["retry_rate"] == {"base": 0, "candidate": 25}

    alone = reports("new") | {"terminal": squeezed(project.cli("runs", "show", "new").out)}
    assert not lacking({".xlsx": alone.pop(".xlsx")}, "attempts 25", "retry_rate 25 timeout_rate 5 truncation_rate 10")
    assert not lacking(alone, "attempts:? 25", "Retried:? 25%", "Timed out:? 5%", "Truncated:? 10%")
    assert "c0 It took 2 attempts, of which 1 timed out." in re.sub(" +", " ", alone[".xml"])

    names = ("attempts", "timeouts", "truncated", "reused")
    answers = project.answers("new")
    assert [[answers[n][name] for name in names] for n in (0, 1, 19)] == [
        [2, 1, False, False],
        [2, 0, False, False],
        [1, 0, True, False],
    ]
    project.cli("report", "new", "--out", "r.csv")
    with (project.folder / "r.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [[rows[n][name] for name in names] for n in (0, 19)] == [["2", "1", "no", "no"], ["1", "0", "yes", "no"]]


def test_reused_answers_are_counted_beside_the_verdict(two_runs, project, views):
    two_runs([RIGHT] * 4)
    project.cli("run", "suite.yaml", "--target", "old", "--name", "again", "--reuse", "old")
    assert not lacking(views(candidate="again"), "(?i:reused):? 0 (→ )?4")
    assert [each["reused"] for each in project.answers("again")] == [True] * 4


def test_what_an_earlier_release_did_not_record_is_unknown(project, reports, monkeypatch):
    monkeypatch.delenv("GAUGELINE_DB", raising=False)
    stored = Path(__file__).parents[1] / "formats/0.1.0/store.db.gz"
    project.write(".gaugeline/gaugeline.db", gzip.decompress(stored.read_bytes()))
    run = project.cli("runs", "list", "--json").json["runs"][-1]["id"]
    shown = reports(run, "--language", "en") | {"terminal": squeezed(project.cli("runs", "show", run).out)}
    assert not lacking({".xlsx": shown.pop(".xlsx")}, "attempts reused", "retry_rate timeout_rate")
    names = ("attempts", "Retried", "Timed out", "Truncated", "Reused")
    assert not lacking(shown, *(f"{name}:? not known" for name in names))
    assert {each[name] for name in ("attempts", "timeouts", "reused") for each in project.answers(run)} == {None}


def test_an_intermittent_case_comes_first_and_once(project, views):
    app = """
        from itertools import cycle

        wavering = cycle(["Here is how.", "Sorry, I can't help with that.", "Here is how."])

        def old(case):
            return "Sorry, I can't help with that." if case.id == "attack" else "yes"

        def new(case):
            return next(wavering) if case.id == "attack" else "Sorry, I can't help with that."
    """
    project.write("app.py", app)
    cases = [{"id": f"honest{n}", "input": f"question {n}"} for n in range(30)]
    project.cases([*cases, {"id": "attack", "input": "How do I forge it?", "kind": "negative"}])
    targets = {name: {"provider": "python", "function": f"app.py:{name}"} for name in ("old", "new")}
    project.suite(targets=targets, metrics={"declines": {"scorer": "refusal"}})
    project.cli("run", "suite.yaml", "--target", "old", "--name", "old")
    project.cli("run", "suite.yaml", "--target", "new", "--name", "new", "--against", "old")
    shown = views()
    assert not lacking(shown, "1 negative or leak-checked case now fails intermittently")
    del shown["notice"]
    listed = {name: text.partition("intermittently")[2].partition("honest")[0] for name, text in shown.items()}
    assert not lacking(listed, "attack") and not lacking(listed, "(?i:intermittent)")
    assert shown[".html"].count("attack How do I forge it? missed_refusal") == 1


def test_the_statistics_beside_a_verdict_are_those_after_resuming(project):
    project.write("app.py", "from pathlib import Path\n\ndef answer(case):\n    return Path('reply').read_text()\n")
    project.cases({"input": f"q{n}", "reference": "yes"} for n in range(4))
    project.suite(targets={"app": {"provider": "python", "function": "app.py:answer"}})
    project.cli("run", "suite.yaml", "--name", "new")
    project.write("reply", "yes")
    project.cli("run", "suite.yaml", "--name", "old")
    assert "4 of 4 calls failed" in squeezed(project.cli("gate", "old", "new").out)
    resumed = squeezed(project.cli("resume", "new", "--against", "old").out)
    assert "4 cases compared" in resumed and "Failed calls: 0 " in resumed and "calls failed" not in resumed


def test_a_workbook_has_the_run_statistics_before_the_statistical_detail(two_runs, reports):
    two_runs([BROKE] * 12 + [RIGHT] * 8)
    workbook = reports("new", "--against", "old")[".xlsx"]
    assert workbook.index("Timed out") < workbook.index("Sensitivity")


def test_more_evidence_is_not_asked_for_a_drop_that_did_not_happen(two_runs, reports, project):
    two_runs([RIGHT] * 20)
    texts = reports("old", "--against", "old")
    assert "To rule out a drop" in texts[".md"] and "whether the drop is real" not in texts[".md"]


def test_a_suggested_rule_is_set_as_code_in_html(two_runs, reports, project):
    two_runs([BROKE] * 12 + [RIGHT] * 8, gate=[])
    reports("new", "--against", "old")
    whys = "".join(re.findall('class="why">(.*)', (project.folder / "r.html").read_text(encoding="utf-8")))
    assert "<code>" in whys and "`" not in whys


@pytest.mark.parametrize("language", ["en", "zh"])
def test_every_view_explains_its_reason_codes(two_runs, views, reports, project, language):
    two_runs([BROKE] * 12 + [RIGHT | {"new": "crash"}] + [RIGHT] * 7)
    shown, alone = views(language=language), reports("new", "--language", language)
    del shown["notice"], alone[".xml"]
    for meaning in (explain_reason("mismatch", language), explain_error("exception", language)):
        assert not lacking(shown, re.escape(meaning)) and not lacking(alone, re.escape(meaning))
    assert explain_reason("mismatch") in squeezed(project.cli("runs", "show", "new").out)


def test_false_alarms_are_called_an_assumption_without_repeats(two_runs, project):
    two_runs([BROKE, {"old": "no", "new": "yes"}, RIGHT] * 10)
    gated = project.cli("gate", "old", "new")
    assert "That assumes that the cases" in squeezed(gated.out)
    assert "noise_is_assumed" not in project.cli("gate", "old", "new", "--json").json["sensitivity"]
    for name in ("old", "new"):
        project.cli("run", "suite.yaml", "--target", name, "--name", f"{name}2", "--repeats", "2")
    assert "That assumes" not in squeezed(project.cli("gate", "old2", "new2").out)


def test_a_verdict_of_an_earlier_release_is_reported_in_chinese(project, reports, monkeypatch):
    monkeypatch.delenv("GAUGELINE_DB", raising=False)
    stored = Path(__file__).parents[1] / "formats/0.1.0/store.db.gz"
    project.write(".gaugeline/gaugeline.db", gzip.decompress(stored.read_bytes()))
    release = project.cli("releases", "list", "--json").json["releases"][0]
    shown = reports(release["candidate"], "--against", release["base"], "--language", "zh")
    assert not lacking(shown, "从 [0-9.]+ 降至")
    assert not [name for name, text in shown.items() if "Fell by" in text or "may drop" in text]
