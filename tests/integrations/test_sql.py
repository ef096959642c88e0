import json
import sqlite3
import sys
import tracemalloc
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from sqlalchemy import inspect, make_url

import gaugeline
from gaugeline.db.store import Store
from gaugeline.integrations.builtin.sql import _check_reads
from support.service import PICTURE, Raw, Service


def read(project, url, query, *more):
    return project.cli("dataset", "import", url, "--from", "sql", "--name", "s", "--with", f"query={query}", *more)


@pytest.fixture
def faq(other):
    other.sql(
        "CREATE TABLE faq (n integer, q text, a text)",
        "INSERT INTO faq VALUES (1, '怎么退款？', '007'), (2, '50% off at 10:30; ok?', NULL)",
    )
    return other


def test_rows_are_mapped_appended_and_recorded(project, faq, stored):
    mapped = ("--map", "input=q", "--map", "reference=a", "--map", "id=n")
    query = "-- all of them\nSELECT * FROM faq WHERE q LIKE '%' AND q <> ':x;' ORDER BY n;"
    assert read(project, faq.url, query, *mapped).code == 0
    assert stored() == [
        {"id": "1", "input": "怎么退款？", "reference": "007"},
        {"id": "2", "input": "50% off at 10:30; ok?"},
    ]
    faq.sql("INSERT INTO faq VALUES (3, 'new', 'x')")
    added = read(project, faq.url, query, *mapped, "--append", "--json").json
    assert (added["dataset"], added["added"], added["skipped"]) == ("s@2", 1, 2)
    [origin] = gaugeline.lineage("s@2").datasets[-1].origins
    assert (origin.parents, origin.settings["options"]) == (["s@1"], {"query": query})
    assert f"read by sql from {faq.url.partition('://')[0]}://" in project.cli("dataset", "lineage", "s").out


def test_values_arrive_as_they_read_in_the_database(project, other, stored):
    blob, bytes_of = ("bytea", "'\\x{}'") if other.kind == "postgresql" else ("blob", "x'{}'")
    exact = "text" if other.kind == "sqlite" else "decimal(30, 10)"  # SQLite has no decimals

    blobs = [b"\x00\x01", "好".encode(), b64decode(PICTURE.partition(",")[2])]
    other.sql(
        f"""CREATE TABLE t (id bigint, input text, day date, at timestamp, reference {exact}, context json,
            nothing_ text, raw {blob}, words {blob}, images {blob})""",
        f"""INSERT INTO t VALUES (9007199254740993, 'q', '2027-01-02', '2027-01-02 03:04:05', '0.0000000100',
            '["a, b", "c"]', NULL, {", ".join(bytes_of.format(each.hex()) for each in blobs)})""",
    )
    assert read(project, other.url, "SELECT * FROM t").err == ""
    assert stored() == [
        {
            "id": "9007199254740993",
            "input": "q",
            "day": "2027-01-02",
            "at": "2027-01-02 03:04:05",
            "reference": "0.0000000100",
            "context": ["a, b", "c"],
            "raw": "data:application/octet-stream;base64,AAE=",
            "words": "好",
            "images": [PICTURE],
        }
    ]


def test_json_columns_keep_their_structure_and_digits(project, other, stored):
    flag, no = ("bit(1)", "b'0'") if other.kind == "mysql" else ("integer", "0")
    other.sql(
        f"CREATE TABLE t (input text, facts json, flag {flag})",
        f"""INSERT INTO t VALUES ('q', '{{"order": 9007199254740993, "tags": ["a"]}}', {no})""",
    )
    assert read(project, other.url, "SELECT * FROM t").code == 0
    [case] = stored()
    is_text = other.kind == "sqlite" or "MariaDB" in str(other.sql("SELECT version()"))  # they have no JSON type
    assert (json.loads(case["facts"]) if is_text else case["facts"]) == {"order": 9007199254740993, "tags": ["a"]}
    assert case["flag"] == 0


def test_no_query_changes_the_source(project, faq):
    queries = [
        "DELETE FROM faq RETURNING q AS input",
        "DROP TABLE faq",
        "SELECT q AS input FROM faq; COMMIT; DELETE FROM faq; COMMIT",
        "WITH gone AS (DELETE FROM faq RETURNING q) SELECT q AS input FROM gone",
        "WITH one AS (SELECT 1) DELETE FROM faq",
        "SELECT * INTO copied FROM faq",
        f"SELECT * FROM faq INTO OUTFILE '{project.folder}/out'",
        f"VACUUM INTO '{project.folder}/out'",
    ]
    if faq.kind == "postgresql":
        faq.sql("CREATE SEQUENCE counter")
        queries.append("SELECT nextval('counter') AS input")
    for query in queries:
        assert read(project, faq.url, query).code == 2, query
    assert (faq.sql("SELECT count(*) FROM faq"), inspect(faq.engine).get_table_names()) == ([(2,)], ["faq"])
    assert not (project.folder / "out").exists()


def test_a_database_with_no_read_only_mode_gets_no_word_that_writes():
    _check_reads("SELECT created_at, updated_by FROM t", "mssql", "pymssql")
    with pytest.raises(gaugeline.InputError, match="the word 'DELETE'"):
        _check_reads("SELECT 1 DELETE FROM t", "mssql", "pymssql")
    with pytest.raises(gaugeline.InputError, match="semicolon"):
        _check_reads("SELECT 1; COMMIT", "postgresql", "psycopg2")


def test_faults_name_their_place_and_store_nothing(project, faq):
    for query, said in {
        "SELECT a AS input, q FROM faq ORDER BY n": ":row 2: the case has no input",
        "SELECT q, a FROM faq": "no column holds the input; the columns are 'q', 'a'",
        "SELECT q AS input, a AS input FROM faq": "2 columns are called 'input'",
        "SELECT q AS input FROM faq WHERE n > 5": "there are no rows",
        "SELECT missing FROM faq": "the query failed",
    }.items():
        outcome = read(project, faq.url, query)
        assert (outcome.code, said in outcome.err) == (2, True), outcome.err
    assert gaugeline.list_datasets().datasets == []


def test_rows_are_streamed(project, other):
    other.sql(
        "CREATE TABLE t (n integer, text_ text)",
        "INSERT INTO t VALUES " + ",".join(f"({n}, '{'x' * 10_000}')" for n in range(60)),
    )
    # The last row is bad, so that only reading is measured.
    query = "SELECT a.n * 60 + b.n AS id, CASE WHEN a.n + b.n < 118 THEN a.text_ END AS input, 1 AS c FROM t a, t b"
    read(project, other.url, "SELECT 1")
    tracemalloc.start()
    outcome = read(project, other.url, query)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "has no input" in outcome.err
    assert peak < 12_000_000  # of 36 MB


def test_a_query_comes_from_a_file_and_a_missing_database_is_not_made(project, faq, stored):
    project.write("q.sql", "\ufeffSELECT q AS 问题\r\nFROM faq WHERE n = 1;\r\n".encode())
    gaugeline.import_dataset(faq.url, name="s", connector="sql", options={"query_file": "q.sql"})
    assert stored()[0]["input"] == "怎么退款？"
    assert "问题" in gaugeline.lineage("s").datasets[0].origins[0].settings["options"]["query"]
    assert "no such file" in read(project, "sqlite:///typo.db", "SELECT 1").err
    assert not (project.folder / "typo.db").exists()


def test_no_password_is_kept(project, postgres_url, kept, monkeypatch):
    url = make_url(postgres_url)
    password = url.password or "p@ss/w?rd#9"
    monkeypatch.setenv("LOGIN", password)
    for address in (
        url.set(password="STAND_IN").render_as_string(False).replace("STAND_IN", "${LOGIN}"),
        url.set(password=password).render_as_string(False),
        url.set(query={"password": password}).render_as_string(False),
    ):
        outcome = read(project, address, "SELECT 'q' AS input", "--json")
        assert outcome.json["source"] == f"postgresql://{url.host}:{url.port}/{url.database}"
    assert not any(part in kept() for part in ("w?rd", "w%3Frd", f":{password}@"))


@pytest.mark.parametrize(
    ("address", "said"),
    [
        ("mysql://me:hunter22@127.0.0.1/db", "pip install pymysql"),
        ("postgres://me:hunter22@127.0.0.1/db", 'pip install "psycopg[binary]"'),
        ("dm://me:hunter22@127.0.0.1/db", "pip install dmSQLAlchemy"),
        ("mysql://me:x@hunter22@127.0.0.1/db", "%40"),
        ("mysql://me:hunter22@127.0.0.1:port/db", "not a database URL"),
        ("host=127.0.0.1 password=hunter22", "not a database URL"),
        ("me:hunter22@127.0.0.1/db", "not a database URL"),
        ("mysql://me:${UNSET}@127.0.0.1/db", "UNSET is not set"),
    ],
)
def test_a_bad_address_says_what_to_do_and_hides_its_password(project, monkeypatch, address, said):
    for driver in ("pymysql", "psycopg"):
        monkeypatch.setitem(sys.modules, driver, None)
    outcome = read(project, address, "SELECT 1")
    assert (outcome.code, said in outcome.err, "hunter22" in outcome.err) == (2, True, False), outcome.err


def test_wrong_usage_is_explained(project):
    start = ("dataset", "import", "sqlite:///a.db", "--name", "s")
    for arguments, said in {
        start: "--from sql",
        (*start, "--from", "sq"): "Did you mean 'sql'?",
        (*start, "--from", "sql"): "`query` and `query_file`",
        (*start, "--from", "sql", "--with", "qurey=x"): "Did you mean 'query'?",
        (*start, "--from", "sql", "--with", "SELECT 1"): "OPTION=VALUE",
        ("write-back", "x", "--to", "alldata"): "cannot write\n  These can: sql",
        ("write-back", "sqlite:///a.db"): "no runs",
    }.items():
        outcome = project.cli(*arguments)
        assert (outcome.code, said in outcome.err) == (2, True), outcome.err


def test_a_served_store_connects_nowhere(project):
    local = gaugeline.Workspace.local()
    served = replace(local, store=Store(local.store.database, served=True))
    with pytest.raises(gaugeline.InputError, match="does not connect to an address"):
        gaugeline.import_dataset("sqlite:///a.db", name="s", connector="sql", workspace=served)
    with pytest.raises(gaugeline.InputError, match="does not connect to an address"):
        gaugeline.write_back("sqlite:///a.db", workspace=served)
    local.close()


def two_runs(project):
    for name, second in (("old", "好"), ("new", "😀")):
        cases = [("a", "对", "对"), ("A", "好", second)]  # MySQL takes these ids for equal
        project.cases([{"id": i, "input": i, "reference": r, "answer": a, "task": "退款😀"} for i, r, a in cases])
        project.suite(gate=[{"metric": "correct", "min": 100}])
        project.cli("run", "suite.yaml", "--name", name)
    assert project.cli("gate", "old", "new").code == 4


def test_writing_twice_leaves_each_row_once(project, other, database):
    two_runs(project)
    first = project.cli("write-back", other.url, "--json").json
    assert project.cli("signoff", "old", "new", "--by", "李", "--reason", "known", "--rollback", "revert").code == 0
    assert project.cli("write-back", other.url, "new", "latest").code == 0
    counts = {name: other.sql(f"SELECT count(*) FROM gaugeline_{name}")[0][0] for name in first["rows"]}
    assert counts == first["rows"] == dict.fromkeys(counts, 2) | {"answer_scores": 4, "verdicts": 1}
    figure = gaugeline.show_run("new").run.overall
    [row] = other.sql("SELECT score, low, high, cases FROM gaugeline_runs WHERE run_name = 'new'")
    assert row == pytest.approx((50, figure.low, figure.high, 2))
    failed = other.sql("SELECT run_name, case_id, task, metric, value FROM gaugeline_answer_scores WHERE passed = 0")
    assert failed == [("new", "A", "退款😀", "correct", 0)]
    assert other.sql("SELECT verdict, delta, signed_off_by FROM gaugeline_verdicts") == [("block", -50, "李")]
    if other.kind != "sqlite":  # which has no comments
        found = inspect(other.engine)
        assert all(found.get_table_comment(name)["text"] for name in found.get_table_names())
        assert all(column["comment"] for name in found.get_table_names() for column in found.get_columns(name))


def test_a_resumed_run_replaces_its_rows(project, other):

    down = {"b"}
    with Service(lambda call: Raw(500, "busy") if call.input in down else call.input) as service:
        project.cases([{"input": each, "reference": each} for each in "abc"])
        project.suite(targets={"model": service.target(limits={"retries": 0})})
        project.cli("run", "suite.yaml")
        seen = []
        for _ in range(2):
            gaugeline.write_back(other.url, "latest")
            seen += other.sql("SELECT errors, (SELECT count(*) FROM gaugeline_answer_scores) FROM gaugeline_runs")
            down.clear()
            project.cli("resume", "latest")
    assert seen == [(1, 2), (0, 3)]


def test_a_table_that_is_not_ours_is_left_alone(project, other):
    two_runs(project)
    other.sql("CREATE TABLE gaugeline_verdicts (run_id text)", "INSERT INTO gaugeline_verdicts VALUES ('mine')")
    outcome = project.cli("write-back", other.url)
    assert (outcome.code, "gaugeline_verdicts exists and is not Gaugeline's" in outcome.err) == (2, True)
    assert inspect(other.engine).get_table_names() == ["gaugeline_verdicts"]
    assert project.cli("write-back", other.url, "--with", "prefix=eval_").code == 0
    assert other.sql("SELECT * FROM gaugeline_verdicts") == [("mine",)]


def test_older_tables_get_the_scale_of_a_raw_metric(project, other):
    two_runs(project)
    gaugeline.write_back(other.url, "old")
    other.sql(*(f"ALTER TABLE gaugeline_metric_scores DROP COLUMN {name}" for name in ("scale", "better")))
    other.sql("ALTER TABLE gaugeline_runs DROP COLUMN reused")
    steps = {"function": lambda case, answer: 7, "scale": "raw", "better": "lower"}
    gaugeline.write_back(other.url, gaugeline.evaluate([{"input": "q"}], lambda case: "a", {"steps": steps}))
    rows = other.sql("SELECT metric, score, scale, better FROM gaugeline_metric_scores ORDER BY metric")
    assert rows == [("correct", 100, None, None), ("steps", 7, "raw", "lower")]
    assert other.sql("SELECT reused FROM gaugeline_runs WHERE run_name IS NULL") == [(0,)]


def test_a_write_that_fails_leaves_the_run_as_it_was(project, other):
    two_runs(project)
    gaugeline.write_back(other.url, "new")
    other.sql("ALTER TABLE gaugeline_answer_scores ADD COLUMN extra integer DEFAULT 0")
    other.sql("UPDATE gaugeline_answer_scores SET extra = slot + 1")
    other.sql("CREATE UNIQUE INDEX one_each ON gaugeline_answer_scores (extra)")
    assert project.cli("write-back", other.url, "new").code == 1
    assert other.sql("SELECT extra FROM gaugeline_answer_scores ORDER BY extra") == [(1,), (2,)]


def test_an_archive_is_written_with_its_figures(project, monkeypatch):

    two_runs(project)
    gaugeline.export_run("old", "old.zip")
    monkeypatch.delenv("GAUGELINE_DB", raising=False)
    monkeypatch.setenv("GAUGELINE_HOME", "elsewhere")
    assert project.cli("write-back", "sqlite:///bi.db", "old.zip").code == 0
    assert sqlite3.connect("bi.db").execute("SELECT score FROM gaugeline_runs").fetchall() == [(100,)]


def test_writers_at_once_leave_each_row_once(project, other):
    two_runs(project)
    with ThreadPoolExecutor(4) as pool:  # they also race to make the tables
        list(pool.map(lambda _: gaugeline.write_back(other.url), range(4)))
    assert other.sql("SELECT count(*) FROM gaugeline_answer_scores") == [(4,)]
