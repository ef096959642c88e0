import json
import tracemalloc

import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st

from gaugeline.core.answer import Answer
from gaugeline.core.case import Case
from gaugeline.lib.text.tokens import words
from gaugeline.scorers.base import scorer
from support.text_references import WORDNET, NoWordNet, Snowball, english_pairs, nltk_wordnet

ROUGES = ["rouge1", "rouge2", "rougeL"]
ALL = [*ROUGES, "token_f1", "bleu", "chrf", "meteor"]


def value(name, answer, reference, **options):
    return scorer.get(name)(**options).score(Case({"reference": reference}), Answer(answer)).value


def run(project, pairs, metrics, *more):
    project.cases([{"input": f"q{n}", "answer": said, "reference": wanted} for n, (said, wanted) in enumerate(pairs)])
    project.suite(metrics=metrics)
    return project.cli("run", "suite.yaml", "--json", *more)


def plain(*names):
    return {name: {"scorer": name} for name in names}


@pytest.fixture(scope="module")
def english(reference_data):
    sentences, paragraphs = english_pairs(reference_data)
    return sentences + paragraphs[::12]


@pytest.mark.parametrize(
    ("name", "answer", "reference", "expected"),
    [
        ("rouge1", "今天发货", "明天发货", 0.75),
        ("rouge1", "今天发货", "今天发货", 1),
        ("rouge2", "今天发货", "明天发货", 2 / 3),
        ("rougeL", "发货今天", ["退款", "今天发货"], 0.5),
        ("rouge1", "Привет, мир", "привет друг", 0.5),
        ("rouge1", "✓", "✓", 1),
        ("rouge1", "refunds", "refund", 0),
        ("bleu", "Blue Lake", "Blue Lake", 1),
        *[(name, "明天下午发货。", "明天下午发货。", 1) for name in ALL[:-1]],
        ("meteor", "orders shipped", "order ships", 1 - 0.5 / 8),
        ("token_f1", "The answer is: **the Eiffel Tower**.", "Eiffel tower", 1),
        ("token_f1", "```text\nParis\n```", "Paris", 1),
        ("token_f1", "答案是：７ 天。", "7天", 1),
        ("token_f1", "用 iPhone 支付", ["现金", "iphone支付"], 6 / 7),
        ("token_f1", "1,200 yuan", "1200 yuan", 1),
        ("token_f1", "5.1", "1.5", 0),
        ("token_f1", "7", "-7", 0),
        ("token_f1", "1.5kg", "1.5 kg", 1),
        ("token_f1", "A", "a", 1),
        ("token_f1", "go go go", "go", 0.5),
    ],
)
def test_values_worked_out_by_hand(name, answer, reference, expected):
    assert value(name, answer, reference) == pytest.approx(expected)


def test_words_in_chinese_text_can_be_kept_whole():
    assert value("rouge1", "用Android付款！", "用iPhone付款。", tokens="words") == 0.75


@given(st.text(), st.text().filter(str.strip), st.sampled_from(ALL))
def test_any_text_gets_a_value_from_0_to_1(answer, reference, name):
    assert 0 <= value(name, answer, reference) <= 1


def test_the_threshold_decides_the_pass(project):
    metrics = {"at": {"scorer": "rouge1", "threshold": 0.75}, "over": {"scorer": "rouge1", "threshold": 0.76}}
    run(project, [("今天发货", "明天发货")], metrics)
    scores = project.answers()[0]["scores"]
    assert [(scores[m]["passed"], scores[m]["reason"]) for m in metrics] == [(True, "close"), (False, "low_overlap")]
    refused = run(project, [("a", "a")], {"m": {"scorer": "chrf", "threshold": 75}})
    assert refused.code == 2 and "threshold" in refused.err


def test_corpus_figures_count_wrong_and_empty_answers(project):
    wanted = ["we ship your order today", "the refund takes three days", "please call us at nine"]
    said = [wanted[0], "no idea about that one", " "]
    metrics = run(project, zip(said, wanted, strict=True), plain("bleu", "chrf")).run["metrics"]
    assert metrics["bleu"]["details"]["corpus"] == pytest.approx(sacrebleu.corpus_bleu(said, [wanted]).score)
    assert metrics["chrf"]["details"]["corpus"] == pytest.approx(sacrebleu.corpus_chrf(said, [wanted]).score)
    short = run(project, [("Blue Lake", "Blue Lake")], plain("bleu")).run["metrics"]["bleu"]
    assert (short["score"], short["details"]["corpus"]) == (100, 0)


def test_bleu_takes_one_tokenizer_for_all_cases(project):
    chinese, english = ("我们今天下午发货", "我们明天下午发货"), ("we ship today", "we ship it today")
    for pairs, tokenize in (([chinese, chinese, english], "zh"), ([chinese, english, english], "13a")):
        run(project, pairs, plain("bleu"))
        expected = sacrebleu.sentence_bleu(chinese[0], chinese[1:], tokenize=tokenize).score / 100
        assert project.answers()[0]["scores"]["bleu"]["value"] == pytest.approx(expected)


def test_english_equals_the_reference_tools(english):
    from nltk.translate.meteor_score import meteor_score
    from rouge_score.rouge_scorer import RougeScorer

    rouge = RougeScorer(ROUGES)
    for said, wanted in english:
        expected = {name: found.fmeasure for name, found in rouge.score_multi(wanted, said).items()} | {
            "bleu": sacrebleu.sentence_bleu(said, wanted).score / 100,
            "chrf": sacrebleu.sentence_chrf(said, wanted).score / 100,
            "meteor": meteor_score(map(words, wanted), words(said), stemmer=Snowball, wordnet=NoWordNet()),
        }
        assert {name: value(name, said, wanted) for name in expected} == pytest.approx(expected, abs=1e-9)


@pytest.mark.skipif(not WORDNET.is_dir(), reason="install wordnet-base")
def test_meteor_with_wordnet_equals_nltk(english, project):
    from nltk.translate.meteor_score import meteor_score

    wordnet = nltk_wordnet(project.folder)
    expected = [meteor_score(map(words, w), words(s), stemmer=Snowball, wordnet=wordnet) for s, w in english]
    run(project, english, plain("meteor") | {"m": {"scorer": "meteor", "synonyms": str(WORDNET)}})
    scores = [line["scores"] for line in project.answers()]
    assert [each["m"]["value"] for each in scores] == pytest.approx(expected, abs=1e-9)
    assert sum(each["m"]["value"] != each["meteor"]["value"] for each in scores) > 30


def test_chinese_corrections_get_the_reference_tools_figures(reference_data, project):
    project.suite(dataset=str(reference_data / "mucgec/cases.jsonl"), metrics=plain("bleu", "chrf", *ROUGES))
    metrics = project.cli("run", "suite.yaml", "--json").run["metrics"]
    found = [metrics[name]["details"]["corpus"] for name in ("bleu", "chrf")] + [metrics[n]["score"] for n in ROUGES]
    assert found == pytest.approx([83.0086, 75.0528, 93.3315, 84.6437, 92.1087], abs=5e-5)


def test_a_persons_answer_that_equals_anothers_gets_full_marks(reference_data):
    passages = json.loads((reference_data / "cmrc2018/dev_200.json").read_bytes())
    answers = [list(map(str, question["answers"])) for passage in passages for question in passage["qas"]]
    assert sum(first in rest for first, *rest in answers) == 696  # the other 34 differ in punctuation
    assert [value("token_f1", first, rest) for first, *rest in answers] == [1] * 730
    assert 0 < sum(value("token_f1", first, last) < 1 for first, _, last in answers) < 211


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gb18030", "utf-16"])
def test_a_file_of_synonyms_holds_words_and_phrases(project, encoding):
    project.write("s.txt", "# 同义词\r\n退款，退钱\r\n\r\nRefund\tmoney back\r\nlarge huge\r\n".encode(encoding))
    pairs = [("我要退钱", "我要退款"), ("a huge money back", "a large refunds")]
    run(project, pairs, {"m": {"scorer": "meteor", "synonyms": "s.txt"}})
    assert [line["scores"]["m"]["value"] for line in project.answers()] == pytest.approx([1 - 0.5 / 27] * 2)


def test_changed_synonyms_are_not_compared_with_the_old(project):
    pairs, metrics = [("a huge box", "a large box")], {"m": {"scorer": "meteor", "synonyms": "s.txt"}}
    project.write("s.txt", "small, tiny")
    before = run(project, pairs, metrics, "--name", "old").run["overall"]["score"]
    project.write("s.txt", "large, huge")
    compared = run(project, pairs, metrics, "--against", "old").run["comparison"]["overall"]
    assert compared["delta"] == 0 and compared["base"] > before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"synonyms": "one.txt"}, "no line has two"),
        ({"synonyms": "s.json"}, "cannot be read from .json"),
        ({"synonyms": "."}, "no file data.noun"),
        ({"language": "englsh"}, "Did you mean 'english'"),
    ],
)
def test_unusable_resources_are_refused(project, options, message):
    project.write("one.txt", "word\nother\n")
    project.write("s.json", '[["a", "b"], ["c", "d"]]')
    outcome = run(project, [("a", "a")], {"m": {"scorer": "meteor"} | options})
    assert outcome.code == 2 and message in outcome.err


@pytest.mark.parametrize("long_answer", [True, False])
def test_chrf_holds_no_runs_of_a_long_text(long_answer):
    long, short = "theorderhasshipped" * 3_000, "the order has not shipped"
    said, wanted = (long, short) if long_answer else (short, long)
    expected = sacrebleu.sentence_chrf(said, [wanted]).score / 100
    value("chrf", short, short)  # so that loading it is not counted
    tracemalloc.start()
    try:
        assert value("chrf", said, wanted) == pytest.approx(expected, abs=1e-12)
        assert tracemalloc.get_traced_memory()[1] < 20 * len(long)
    finally:
        tracemalloc.stop()
