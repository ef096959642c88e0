"""Wordings that models use. They are model-written."""

from support.scoring import assert_reasons, refused


def test_number(project):
    table = {
        "match": [
            ("18", "So she makes **$18** a day by selling 9 eggs.\n\nHope this helps!"),
            ("3.5 h", "需要三个半小时"),
            ("90 min", "1 hour 30 minutes"),
            ("1.5小时", "1小时30分钟"),
            ("1500000", "$1.5M"),
            ("100", "Total: 100\nConfidence: 95%"),
            ("2.5", "2½ cups"),
            ("1024", "The answer is 2^10 = 1024"),
            ("50%", "The answer is 0.5, or 50%."),
            ("15", "It rose from 10 to 15"),
            ("90", "The answer is $90^\\circ$"),
        ],
        "several_numbers": [
            ("5", "The answer is either 5 or 7."),
            ("7", "x = 5 or x = 7"),
            ("5", "答案是5或7"),
            ("5", "The answer is between 5 and 10"),
            ("5天", "3-5天"),
        ],
        "wrong_number": [("30", "1 hour 30 minutes")],
        "not_a_number": [("2", "The answer is 2π"), ("2", "答案是 $2\\sqrt{3}$")],
    }
    assert_reasons(project, {"scorer": "number"}, table)
    assert "is not a plain number" in refused(project, {"scorer": "number"}, [{"reference": "2π", "answer": "2"}])


def test_choice(project):
    picks = [
        "I think it's B, because A is in France.",
        "我认为是B，因为A在法国。",
        "A. Paris - no\nB. London - yes\nC. Rome - no\n\nSo, **B**.",
        "Option B is the most appropriate, as option A is in France.",
        "A is tempting. <answer>B</answer>",
    ]
    table = {"match": picks, "several_choices": ["**A** and also **B** might do", "I think it's B or C"]}
    assert_reasons(project, {"scorer": "choice"}, table, reference="B", input="Which?\nA. Paris\nB. London\nC. Rome")


def test_label(project):
    picks = [
        "The sentiment of this review is negative, despite a positive opening.",
        "<label>negative</label> though the positive words are many",
        "This review is negative. I see nothing positive here.",
    ]
    labels = ["positive", "negative"]
    assert_reasons(project, {"scorer": "label", "labels": labels}, {"match": picks}, reference="negative")


def test_fields_in_a_table_either_way_round(project):
    tables = [
        "| 姓名 | 金额 |\n|---|---|\n| 王芳 | 1200 |",
        "| 字段 | 值 |\n|---|---|\n| 姓名 | 王芳 |\n| 金额 | 1200 |",
    ]
    assert_reasons(project, {"scorer": "fields"}, {"match": tables}, reference='{"姓名": "王芳", "金额": 1200}')


def test_citations_after_see(project):
    table = {
        "cited": ["七天内可退货（参见文档1）。", "It takes 7 days (see Doc 1)."],
        "unknown_document": ["七天（见文档3）"],
    }
    assert_reasons(project, {"scorer": "citations"}, table, context=["a", "b"])


def test_thousands_may_be_parted_by_spaces(project):
    table = {
        "match": [
            (30000, "30 000"), ("30 000", "It is 30,000."), (1234567.5, "about 1\u202f234\u202f567.5 km"),
            (30000, "共30 000元"), (30000, r"$30\ 000$"), (30000, "CHF 30'000"), (-1500, "-1 500"),
            (500, "In 2023 500 were sold"), (200, "In Q1 200 were sold"), (8000, "138 0013 8000"),
        ],
        "wrong_number": [(0, "30 000"), (234, "1 234")],
    }  # fmt: skip
    assert_reasons(project, {"scorer": "number"}, table)


def test_what_follows_the_number_is_not_taken_for_it(project):
    table = {
        "match": [
            (18, "She makes $18 from 9 eggs."), (18, "她卖9个鸡蛋赚18元，每个2元。"),
            (18, "18, because 3 boxes cost 6 each."),
            (18, "18\n\nExplanation:\nEach of 3 boxes costs 6."), (18, "一共18元，因为每盒6元。"), (9, "18 / 2 = 9"),
            (9, "Out of 20, the number sold is 9."), (9, "She had 20. She sells 9 eggs."),
            (18, "She has 3 boxes, and since each costs 6 she makes 18."), (18, "有3盒，因为每盒6元，所以18元"),
            (18, "20\n\nExplanation: wait, that is wrong, so 18."),
        ],
        "wrong_number": [(9, "She makes $18 from 9 eggs."), (6, "18, because 3 boxes cost 6 each.")],
    }  # fmt: skip
    assert_reasons(project, {"scorer": "number"}, table, input="Ann sells 9 eggs at $2 each. What does she make?")
