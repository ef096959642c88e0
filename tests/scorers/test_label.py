import csv

import pytest
from sklearn import metrics

from gaugeline.scorers.base import scorer
from support.scoring import assert_reasons, refused, scored

LABELS = ["card_not_working", "virtual_card_not_working", "reverted_payment?", "spam", "yes", "no", "满意", "不满意"]


def test_answers_are_mapped_to_the_set(project):
    table = {
        "match": [
            ("card_not_working", "**Card not working**."),
            ("virtual_card_not_working", "This is about `virtual_card_not_working`, I think"),
            ("reverted_payment?", "Intent: reverted_payment"),
            ("spam", '```json\n{"why": "no link", "label": "ＳＰＡＭ"}\n```'),
            ("spam", "It could be card_not_working.\n\n**Label:** spam"),
            ("spam", "This is **spam**, though it says yes."),
            ("yes", "Yes, there is no fee."),
            ("不满意", "用户不满意。"),
            ("满意", "不是不满意，而是满意"),
            (["yes", "no"], "no"),
        ],
        "wrong_label": [("card_not_working", "It is virtual_card_not_working"), ("满意", "情感：不满意")],
        "no_label": [("spam", "This is not spam"), ("spam", "non-spam"), ("spam", "spam_link"), ("满意", "不太满意")],
        "several_labels": [("yes", "yes, no"), ("yes", "Answer: yes or no"), ("spam", "spam\nyes")],
    }
    assert_reasons(project, {"scorer": "label", "labels": LABELS}, table)


def test_other_wordings_and_answers_with_no_label(project):
    metric = {"scorer": "label", "labels": {"pos": ["positive", "正面"], "neg": "负面", "mixed": None}}
    pairs = [("pos", "正面"), ("positive", "负面"), ("neg", "neg"), ("neg", " ")]
    figure, _ = scored(project, metric, [{"reference": right, "answer": said} for right, said in pairs])
    expected = {"accuracy": 50, "macro_precision": 75, "macro_recall": 50, "micro_f1": 400 / 7, "macro_f1": 175 / 3}
    assert {name: figure["details"][name] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert "Did you mean 'neg'" in refused(project, metric, [{"reference": "negs", "answer": "a"}])


def test_the_set_comes_from_all_references_and_stays_with_the_run(project):
    cases = [{"reference": "spam", "answer": "It is not spam"}, {"reference": "not spam", "answer": "It is not spam"}]
    figure, scores = scored(project, {"scorer": "label"}, cases)
    assert [score["reason"] for score in scores] == ["wrong_label", "match"]
    assert project.cli("run", "suite.yaml", "--where", "reference=spam", "--name", "part").code == 0
    (project.folder / "cases.jsonl").unlink()
    assert project.cli("rescore", "part", "--json").run["metrics"]["m"]["reasons"] == {"wrong_label": 1}
    assert figure["score"] == 50
    assert "not labels" in refused(project, {"scorer": "label"}, [{"reference": "long " * 50, "answer": "a"}])


@pytest.mark.parametrize(("model", "wording"), [("svm", "{}"), ("naive_bayes", "I think this is about **{}** here.")])
def test_banking77_equals_scikit_learn(project, reference_data, model, wording):
    def column(file, name):
        with (reference_data / "banking77" / file).open(newline="", encoding="utf-8") as rows:
            return [row[name] for row in csv.DictReader(rows)]

    right, said = column("test.csv", "category"), column("predictions.csv", model)
    pairs = list(zip(right, said, strict=True))
    figure, _ = scored(project, {"scorer": "label"}, [{"reference": a, "answer": wording.format(b)} for a, b in pairs])
    expected = {"accuracy": 100 * metrics.accuracy_score(right, said)}
    for average in ("macro", "micro"):
        values = metrics.precision_recall_fscore_support(right, said, average=average, zero_division=0)
        expected |= {f"{average}_{name}": 100 * values[at] for at, name in enumerate(("precision", "recall", "f1"))}
    assert figure["details"] == pytest.approx(expected, abs=1e-6)

    found = scorer.get("label").tables({f"{a}\t{b}": pairs.count((a, b)) for a, b in set(pairs)})
    names = sorted(set(right))
    assert [found["classes"][name]["f1"] / 100 for name in names] == pytest.approx(
        metrics.f1_score(right, said, average=None, labels=names)
    )
    matrix = [[found["confusion"][a].get(b, 0) for b in names] for a in names]
    assert matrix == metrics.confusion_matrix(right, said, labels=names).tolist()


def test_an_everyday_word_is_a_label_only_where_it_stands_as_one(project):
    table = {
        "match": [
            ("billing", "This is billing, as there is no other way to read it."),
            ("other", "I would file this under other."),
            ("other", "It belongs to the other category"),
            ("no", "No it is not."),
            ("no", "The answer is no because it expired."),
            ("否", "这是过期商品，所以答案是否。"),
            ("是", "是的，可以退。"),
            ("其他", "属于其他类"),
        ],
        "no_label": [
            ("no", "I have no idea."),
            ("other", "On the other hand, they like each other."),
            ("是", "这是一个好问题，但是，我不确定是否可以"),
            ("其他", "请问还有其他问题吗"),
        ],
        "several_labels": [("是", "是或否")],
    }
    assert_reasons(project, {"scorer": "label", "labels": ["billing", "other", "no", "是", "否", "其他"]}, table)


@pytest.mark.parametrize(("turn", "accuracy"), [(1, 50), ("all", 75)])
def test_the_set_comes_from_the_references_of_the_selected_turns(project, turn, accuracy):
    project.write("app.py", "def f(case): return 'closed' if case.history else 'billing'")
    cases = [{"followups": ["and?"], "reference_1": first, "reference": "closed"} for first in ("billing", "spam")]
    app = {"app": {"provider": "python", "function": "app.py:f"}}
    figure, scores = scored(project, {"scorer": "label", "turn": turn}, cases, targets=app)
    assert [score["reason"] for score in scores] == ["match", "wrong_label"]
    assert figure["details"]["accuracy"] == accuracy
    assert project.cli("rescore", "latest", "--json").run["metrics"]["m"]["reasons"] == {"wrong_label": 1}
