# ruff: noqa: F811
"""The terminal, JSON, every report format, notices and pages tell the same verdict, headline, count and sign-off."""

import csv
import html
import io
import json
import re
from collections import Counter
from xml.etree import ElementTree

import openpyxl
import pytest

from support.hooks import Hook
from support.shop import WORDS, shop, site  # noqa: F401


# Each scenario gives the candidate, the options of its last gate, and its verdict, cases compared and regressions.
def stopped_early(shop, base):
    shop.suite("bad")
    run = shop.cli("run", "suite.yaml", "--against", base, "--stop-early", "--json").run
    answers = shop.project.answers(run["id"])
    assert run["status"] == "stopped_early" and len(answers) < 200
    return run["id"], [], ("block", len(answers), sum(each["output"] == "n" for each in answers))


def had_errors(shop, base):
    return shop.with_a_failed_call(), [], ("block", 19, 10)


def resumed(shop, base):
    new = shop.with_a_failed_call()
    shop.cli("signoff", base, new, "--by", "Earlier", *WORDS[2:])
    shop.project.write(f"{shop.name}.up", "")
    shop.cli("resume", new)
    return new, [], ("block", 20, 10)


def relabelled(shop, base):
    new = shop.run("bad")
    shop.cli("signoff", base, new, "--by", "Earlier", *WORDS[2:])
    shop.label(new, "c0", "pass")
    return new, [], ("block", 20, 9)


def under_other_rules(shop, base):
    new = shop.run("same", "--against", base)
    shop.suite("same", file="strict.yaml", gate=[{"max": 50, "on_fail": "review"}])
    return new, ["--suite", "strict.yaml"], ("review", 20, 0)


def plain(markup):
    return html.unescape(re.sub("<[^>]*>", " ", markup))


def texts_of_the_comparison(shop, base, new):
    """What a reader sees first in each view that compares the two runs."""
    page = shop.server.get(f"/compare?run={base}&run={new}").text
    download = html.unescape(re.search(r'href="([^"]*/report\?[^"]*)"', page)[1])
    files = {kind: shop.server.get(download.replace("=html", f"={kind}")) for kind in ("html", "md", "xml", "xlsx")}
    sheet = openpyxl.load_workbook(io.BytesIO(files["xlsx"].body))["summary"]
    panel = re.compile(r'<section id="verdict".*?</section>', re.DOTALL)
    return {
        "compare": shop.cli("compare", base, new).out,
        "page": plain(panel.search(page)[0]),
        "html": plain(panel.search(files["html"].text)[0]),
        "md": files["md"].text,
        "xml": " ".join(ElementTree.fromstring(files["xml"].text).itertext()),
        "xlsx": " ".join(str(cell) for row in sheet.values for cell in row if cell is not None),
    }


def texts_of_the_record(shop, new):
    def first_row(path):
        return plain(re.search(r'<ul class="card verdicts">.*?class="pairing"', shop.page(path), re.DOTALL)[0])

    return {
        "releases show": shop.cli("releases", "show", new).out,
        "home": plain(shop.card()),
        "verdicts": first_row(f"/releases?suite={shop.name}"),
        "run": first_row(f"/runs/{new}"),
    }


def squeezed(text):
    return " ".join(re.sub(r"[`*]", "", text).split())


def told(text, headline):
    """The first verdict that the text names, whether it has the headline, its count of cases, and who signed."""
    text = squeezed(text)
    counted = re.search(r"(\d+) cases compared|compared (\d+)", text)
    signed = re.search(r"(?i)signed[ _]off[ _]by:? (\w+)", text)
    verdict = re.search(r"(?i)\b(pass|review|block|lapsed)\b", text)[1].lower()
    return verdict, headline in text, int(counted[1] or counted[2]), signed and signed[1]


@pytest.mark.parametrize(
    ("scenario", "signer"),
    [
        (stopped_early, "王芳"),
        (had_errors, None),
        (resumed, None),
        (relabelled, None),
        (under_other_rules, "王芳"),
    ],
)
def test_every_view_tells_the_same(shop, monkeypatch, scenario, signer):
    shop.cases(300 if scenario is stopped_early else 20)
    base = shop.run("good")
    new, options, (verdict, compared, regressed) = scenario(shop, base)
    with Hook() as hook:
        monkeypatch.setenv("GAUGELINE_NOTICE_WEBHOOK", hook.url)
        if signer:
            shop.cli("signoff", base, new, *WORDS, *options)
        terminal = shop.cli("gate", base, new, *options)
        gated = shop.cli("gate", base, new, *options, "--json").json
    [notice] = (each.json for each in hook.received)
    assert terminal.code == (0 if signer else {"review": 3, "block": 4}[verdict])

    texts = {"gate": terminal.out, "notice": " ".join([notice["title"], *notice["lines"]])}
    texts |= texts_of_the_comparison(shop, base, new)
    assert {name for name, text in texts.items() if "are the rules of strict" in squeezed(text)} == (
        set(texts) if options else set()
    )
    texts |= texts_of_the_record(shop, new)
    said = {name: told(text, gated["headline"]) for name, text in texts.items()}
    assert said == dict.fromkeys(texts, (verdict, True, compared, signer))

    def api(path):
        return shop.server.get(f"/api/v1{path}").json

    report = f"/runs/{new}/report?against={base}&format="
    comparisons = [gated, api(f"/compare?run={base}&run={new}"), api(report + "json")["runs"][0]["comparison"]]
    records = [shop.record(new), api(f"/releases?suite={shop.name}")["releases"][0], notice["facts"]]
    records += [each["release"] for each in api(f"/runs?suite={shop.name}")["runs"] if each["id"] == new]
    records += [each["release"] for each in api("/suites")["suites"] if each["suite"] == shop.name]
    for each in (*records, *comparisons):
        found = [each[key] for key in ("verdict", "headline", "compared", "regressed", "may_ship")]
        assert found == [verdict, gated["headline"], compared, regressed, bool(signer)]

    rows = csv.DictReader(io.StringIO(shop.server.get(f"/api/v1{report}csv").body.decode("utf-8-sig")))
    assert Counter(row["change"] for row in rows)["regressed"] == regressed
    lines = shop.server.get(f"/api/v1{report}jsonl").text.splitlines()
    assert sum(json.loads(line)["scores"].get("correct", {}).get("passed") is False for line in lines) == regressed


def test_every_view_says_that_a_signoff_has_lapsed(shop):
    base = shop.run("good")
    new, *_ = resumed(shop, base)
    texts = texts_of_the_comparison(shop, base, new) | texts_of_the_record(shop, new)
    said = {
        name: ("The sign-off by Earlier no longer holds" in squeezed(text), "igned off" in text)
        for name, text in texts.items()
    }
    assert said == dict.fromkeys(texts, (True, False))
