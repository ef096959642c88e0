import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaugeline.core.answer import Answer
from gaugeline.core.case import Case
from gaugeline.scorers.base import scorer
from support.scoring import assert_reasons, refused

NUMBERS = {
    "match": [
        (64, "It is (64)!"), (64, "共64。"), (64, "共６４个"), ("15%", "Of 80 orders, that is 15%"),
        ("15%", "15% of 80 orders"), ("15%", "0.15"), (0.15, "百分之十五"), (15, "15 percent"),
        (18, "1. Add 9\n2. Add 9\n\n**Answer:** 18\n\nI checked it 2 times."), (18, "It is 18 (3 × 6) [1]."),
        (7, "The answer is 3 + 4 = 7, in 2 steps"), (18, r"So $\boxed{18}$ of 20"), (0.5, r"$\frac{1}{2}$"),
        ("9 + 9 = 18\n#### 18", "18.00"), (1234.5, "$1,234.50"), (-7, "−7"), (-7, "零下7度"), (-7, "-$7"),
        (15000, "约 1.5 万元"), ("3.5亿", "3亿5000万"), (35000, "三万五"), (2005, "一共两千零五人"), (3.5, "三点五"),
        (2e6, "2 million"), (206, "two hundred and six"), (1500, "1.5e3"), (1500, "1.5 × 10^3"), (0.25, "四分之一"),
        ("5 kg", "5000克"), ("5 kg", "5千克"), ("5 kg", "五千克"), ("7天", "7 days, for 2 items"), ("7天", "7"),
        (0.5, "about .5"), (3, '```json\n{"answer": 3, "confidence": 0.9}\n```'), ([1, 2], "2"), (0, "答案是0"),
        (5, "答案是五，共算了3遍"), (18, "She makes **$18** from 9 eggs."), (18, "The result is 9.\nSo she makes 18."),
        (18, "答：有3个苹果时，花了18元。"), (18, "共18个，而不是20个"), (18, "It is 18, not 20."), ("18元", "RMB18"),
        (1.5, "1 1/2"), (18, "答案是一个偶数：18"), (18, "18. That is all."), (1, "答案是一。"),
    ],
    "wrong_number": [
        (18, "118"), (-7, "7"), (7, "-7"), (18, "18.5"), (18, "18万"), (18, "First 18, then 20"), ("15%", "0.15%"),
        ("9007199254740993", "9007199254740992"), (0.33, "1/3"),
    ],
    "wrong_unit": [("5 kg", "5 g"), ("5元", "$5")],
    "no_number": [(1, "No one knows."), (1, "一般不知道"), (4, "Ask GPT4"), (1, "9" * 5000)],
}  # fmt: skip
QUESTION = "Which city?\nA. Rome\nB. Paris\nC. New York\nD. York"
CHOICES = {
    "match": [
        ("C", "Answer: Both seem close, but I pick C"), ("D", "A不对，B也不对，只有选项D是对的"), ("B", "（ｂ）"),
        ("B", "**B**. Paris"), ("B", "A good guess is B."), ("B", "A) no\nB) yes\n\nThe answer is **(B)**."),
        ("B", "Answer: A. Wait, the correct answer is B"), ("B", "B 的说法错误，故选B。"), ("A", "选A，B不对"),
        ("B", "It is not A, it is B"), ("B", "the answer is b."), ("C", "I think it is New York"), ("Paris", "B"),
        ("B. Paris", "B"), ("ACD", "答案：A、C 和 D"), ("A,C", "C and A"), ("A", "A is correct; B is close"),
        ("B", '{"answer": "B"}'), ("B", r"\boxed{\text{B}}"), ("B", "B\n\nA is in Italy."), ("A", "A"),
        ("C", "**C) New York**\n\nA and B are in Europe."), ("C", "不应该选择A，应该是C"),
    ],
    "wrong_choice": [("A", "B"), ("A", "A, B, C, D"), ("D", "New York")],
    "incomplete_choice": [("AC", "A")],
    "several_choices": [("A", "The answer is A or B"), ("A", "A. Rome\nB. Paris")],
    "no_choice": [("A", "A city, I think."), ("A", "Answer: Both"), ("A", "不选A"), ("B", "bad")],
}  # fmt: skip


def test_number(project):
    assert_reasons(project, {"scorer": "number"}, NUMBERS)


def test_tolerances(project):
    table = {
        "match": [(0.3, "0.4"), (1000, "1010"), ("1 kg", "1100 g")],
        "wrong_number": [(0.3, "0.41"), (1000, "1011")],
    }
    assert_reasons(project, {"scorer": "number", "tolerance": 0.1, "relative_tolerance": 0.01}, table)


@given(st.decimals(-(10**15), 10**15, places=2), st.sampled_from(["{}", "共 {:,} 元。", "It is **{:,}**."]))
def test_a_number_is_itself_and_not_its_neighbour(number, wording):
    rule, case = scorer.get("number")(), Case({"reference": str(number)})
    assert rule.score(case, Answer(wording.format(number))).passed
    assert not rule.score(case, Answer(wording.format(number + 1))).passed


def test_choice(project):
    assert_reasons(project, {"scorer": "choice"}, CHOICES, input=QUESTION)
    table = {"match": [("米", "B"), ("B", "是米")]}
    assert_reasons(project, {"scorer": "choice", "options_column": "menu"}, table, menu=["茶", "米"])


@pytest.mark.parametrize(
    ("name", "reference", "cause"),
    [("number", "many", "no number"), ("number", "3 to 5", "several numbers"), ("choice", "2", "is no option")],
)
def test_a_reference_that_cannot_be_met_stops_the_run(project, name, reference, cause):
    assert cause in refused(project, {"scorer": name}, [{"reference": reference, "answer": "a"}])


PIECES = [
    *"0159.,/-%$ \n=()eAB一两十千万点负",
    "分之",
    "百分之",
    "one ",
    "hundred",
    "k",
    " million",
    "×10^",
    "answer: ",
    "**",
]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join))
def test_any_answer_gets_a_verdict(text):
    for name, reference in [("number", "15%"), ("choice", "A"), ("fields", "a: 1")]:
        assert scorer.get(name)().score(Case({"reference": reference}), Answer(text)).passed in (True, False)
