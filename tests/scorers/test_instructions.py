import json

import pytest

from gaugeline.core.answer import Answer
from gaugeline.core.case import Case
from gaugeline.scorers.base import scorer
from support.scoring import assert_reasons, refused, scored

INSTRUCTIONS = {"scorer": "instructions"}
# A check, an answer that meets it, one that does not, and the reason then.
CHECKS = [
    ("不超过 5 个字", "**已经**发货。", "已经发货了。", "too_long"),
    ("回答控制在二十字以内", "好" * 20, "好" * 21, "too_long"),
    ("２－３句话", "好。行！", "好。", "too_short"),
    ("字数不超过2", "好的", "好的呢", "too_long"),
    ("不少于2字不超过3字", "好的", "好", "too_short"),
    ("2+ words", "a b c", "a", "too_short"),
    ("包含关键词：退款、发货", "发货后退款", "退款", "missing_text"),
    ("不得出现“退款”二字", "退货", "退款", "forbidden_text"),
    ("至少 3 句话", "已发货。明天到！还有问题吗？", "已发货，明天到。", "too_short"),
    ("用一句话回答", "好。", "好。行。", "too_long"),
    ("At most 3 words.", "It's well-known - yes", "a b c d", "too_long"),
    ("fewer than three words", "a b", "a b c", "too_long"),
    ("The answer must be between 2 and 3 paragraphs", "a\n\nb", "a\nb", "too_short"),
    ("3 words or more", "a b c d", "a b", "too_short"),
    ("exactly 2 bullet points", "Do:\n- a\n- b", "**a**\n- b", "too_short"),
    ("不少于2字，且不得超过4个字符", "abc好", "ab c好", "too_long"),
    ("必须包含“退款”", "可以退款", "可以退货", "missing_text"),
    ("必须包含“退款”、“7天，包邮”", "7 天，包邮，可退款", "可退款", "missing_text"),
    ('must mention "refund", "credit" or "swap"', "Refunds are fine", "No", "missing_text"),
    ("不要出现「保证」或「一定」", "也许", "一定", "forbidden_text"),
    ("do not use the word 'sorry' and end with \"bye\"", "Ok, bye.", "Sorry, bye", "forbidden_text"),
    ("以“您好”开头", "**您好**，在", "你好", "wrong_start"),
    ("请用中文回答", "请在 App Store 下载", "Download 它 from the store", "wrong_language"),
    ("Answer in English", "Yes", "Die Bestellung wird morgen von uns an Sie verschickt", "wrong_language"),
    ("以 JSON 格式输出", '```json\n{"a": 1}\n```', 'Here: {"a": 1}', "not_json"),
    ("不使用逗号", "好。", "好，行", "comma"),
    ("no markdown", "2 * 3", "# Title", "markdown"),
    ("all lowercase", "ok", "Ok", "wrong_case"),
    ({"max_length": 2}, "好的", "好的呢", "too_long"),
    ({"contains": ["Tea", 7]}, "7 Tea", "7 tea", "missing_text"),
    ({"contains_any": ["Tea", "米"], "ignore_case": True}, "tea", "rice", "missing_text"),
    ({"not_contains": ["tea"]}, "Tea", "tea", "forbidden_text"),
    ({"regex": r"^\d+$"}, "12\n", "12a", "no_match"),
    ({"equals": "yes", "ignore_case": True}, "Yes", "yes sir", "not_equal"),
    ({"starts_with": "Dear"}, "Dear Li", "dear Li", "wrong_start"),
    ({"json": True}, "[1]", "[1", "not_json"),
    ("punctuation:no_comma", "好", "好，行", "punctuation:no_comma"),
    ({"id": "keywords:forbidden_words", "forbidden_words": "退款"}, "退货", "可退款吗", "keywords:forbidden_words"),
]  # fmt: skip


def test_each_check_is_met_and_missed(project):
    table = {"followed": [([check], good) for check, good, _, _ in CHECKS]}
    for check, _, bad, reason in CHECKS:
        table.setdefault(reason, []).append(([check], bad))
    table["timeout"] = [([{"regex": "^(a|aa)+$"}], "a" * 80 + "!")]
    assert_reasons(project, INSTRUCTIONS, table, field="checks")


def test_figures_by_prompt_and_by_instruction(project):
    cases = [{"answer": "ok"}, {"answer": "a, b", "checks": ["at most 2 words"]}, {"answer": ""}]
    figure, _ = scored(project, INSTRUCTIONS | {"checks": "no commas"}, cases)
    assert figure["details"] == pytest.approx({"prompt_level": 100 / 3, "instruction_level": 50}, abs=1e-3)


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ("不超过 20 个字，语气友好", "'语气友好' is not understood"),
        ("50字左右", "not understood"),
        ("must include an apology", "in quotes"),
        ("不要以“好”开头", "not understood"),
        ("5-3 sentences", "no answer can have"),
        ({"contain": ["a"]}, "Did you mean 'contains'"),
        ({"contains": []}, "empty"),
        ({"ignore_case": True}, "requires nothing"),
        ({"regex": "("}, "not a valid pattern"),
        ({"id": "keywords:exist"}, "keywords:existence"),
        ({"id": "length_constraints:number_words", "num_words": 3}, "needs the key 'relation'"),
        ({"id": "language:response_language", "language": "xx"}, "cannot be detected"),
    ],
)
def test_a_check_that_is_not_understood_stops_the_run(project, check, cause):
    message = refused(project, INSTRUCTIONS, [{"answer": "a", "checks": [check]}])
    assert cause in message
    assert "cases.jsonl:1" in message


def test_a_metrics_own_check_is_read_before_any_case(project):
    assert "suite.yaml" in refused(project, INSTRUCTIONS | {"checks": ["be kind"]}, [{"answer": "a"}])


def test_length_from_the_metric_and_from_a_spreadsheet(project):
    project.write("cases.csv", "问题,长度限制,answer\na,3,好的。\nb,3,好的呢。\nc,2句以内,好。行。对。\nd,,好\n")
    _, scores = scored(project, {"scorer": "length", "min": 2}, [], dataset="cases.csv")
    assert [score["reason"] for score in scores] == ["within_limits", "too_long", "too_long", "too_short"]
    table = {"within_limits": [" ab c "], "too_long": ["ab cd"]}
    assert_reasons(project, {"scorer": "length", "max": 4, "unit": "characters"}, table)
    assert "no `min` or `max`" in refused(project, {"scorer": "length"}, [{"answer": "a"}])
    assert "not understood" in refused(project, {"scorer": "length"}, [{"answer": "a", "长度限制": "短一点"}])


def test_ifeval_columns_as_a_data_frame_saves_them(project):
    row = {"instruction_id_list": "['keywords:existence']", "kwargs": "[{'keywords': ['tea'], 'num_words': None}]"}
    assert_reasons(project, INSTRUCTIONS, {"followed": ["Teas"], "keywords:existence": ["rice"]}, **row)


def test_ifeval_equals_googles_checker(project, reference_data):
    def rows(name):
        return [json.loads(line) for line in (reference_data / "ifeval" / name).read_bytes().splitlines()]

    said = {row["prompt"]: row["response"] for row in rows("gpt4_responses.jsonl")}
    cases = [row | {"answer": said[row["prompt"]]} for row in rows("input_data.jsonl")]
    project.cases(cases)
    project.suite(metrics={"m": INSTRUCTIONS})
    details = project.cli("run", "suite.yaml", "--json").run["metrics"]["m"]["details"]
    assert details == pytest.approx({"prompt_level": 76.89, "instruction_level": 83.57}, abs=1)

    verdicts = {row["key"]: row["strict"] for row in rows("expected_strict.jsonl")}
    rule, agrees = scorer.get("instructions")(), []
    for case in cases:
        for name, given, verdict in zip(
            case["instruction_id_list"], case["kwargs"], verdicts[case["key"]], strict=True
        ):
            if verdict is not None:
                alone = Case({"instruction_id_list": [name], "kwargs": [given]})
                agrees.append((rule.score(alone, Answer(case["answer"])).passed == verdict, case["key"], name))
    differing = [each for each in agrees if not each[0]]
    assert len(agrees) == 755
    assert len(differing) <= 7, differing


def test_a_case_whose_kwargs_changed_is_not_paired(project):
    project.suite(metrics={"m": {"scorer": "instructions"}})
    for word in ("tea", "rice"):
        shared = {"answer": "tea", "instruction_id_list": ["keywords:existence"]}
        words = {"same": "tea", "edited": word}
        project.cases([shared | {"id": id, "input": id, "kwargs": [{"keywords": [words[id]]}]} for id in words])
        assert project.cli("run", "suite.yaml", "--name", word).code == 0
    assert project.cli("compare", "tea", "rice", "--json").json["changed"] == ["edited"]
