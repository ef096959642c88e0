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
        "wrong_number": [("30", "1 hour 30 minutes"), ("2", "The answer is 2π"), ("2", "答案是 $2\\sqrt{3}$")],
    }
    assert_reasons(project, {"scorer": "number"}, table)
    assert "is no plain number" in refused(project, {"scorer": "number"}, [{"reference": "2π", "answer": "2"}])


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
