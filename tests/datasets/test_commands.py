import inspect

import gaugeline


def test_a_sheet_as_excel_saves_it_is_scored(project):
    sheet = "客服用例;;\r\n\r\n问题;参考答案;answer\r\n运费多少？;2.50;2.50\r\n订单号是什么？;007;七\r\n;;\r\n"
    project.write("用例.csv", sheet.encode("gb18030"))
    run = project.cli("run", project.suite(dataset="用例.csv"), "--json").run
    assert (run["cases"], run["overall"]["score"]) == (2, 50)


def test_a_stored_version_runs_without_its_file(project):
    file = project.cases([{"input": "q", "reference": 7, "answer": "7"}])
    assert project.cli("run", project.suite()).code == 0
    file.unlink()
    assert project.cli("run", project.suite(dataset="cases@1"), "--json").run["overall"]["score"] == 100


def test_check_names_every_bad_row(project):
    project.write("cases.csv", "input,reference,answer\nprice?,1,200,x\n,b,c\n")
    outcome = project.cli("check", project.suite(dataset="cases.csv"))
    assert outcome.code == 2
    assert "cases.csv:2: the row has 4 cells" in outcome.err
    assert "cases.csv:3: the case has no input" in outcome.err


def test_a_column_that_only_looks_like_a_field_is_mapped_away(project):
    project.write("cases.csv", "input,reference,answer,source\nq,a,a,wiki\nr,a,b,blog\n")
    assert 'map: {source: ""}' in project.cli("check", project.suite(dataset="cases.csv")).err
    suite = project.suite(dataset={"file": "cases.csv", "map": {"source": ""}})
    run = project.cli("run", suite, "--where", "original_source=wiki", "--json").run
    assert (run["cases"], run["overall"]["score"]) == (1, 100)


def test_options_models_show_as_keywords():
    keywords = inspect.signature(gaugeline.import_dataset).parameters.keys()
    assert {"name", "map", "header_row", "tags", "append", "connector", "options"} <= keywords
    assert "settings" not in keywords
    assert {"size", "tasks", "sheet"} <= inspect.signature(gaugeline.sample_dataset).parameters.keys()
