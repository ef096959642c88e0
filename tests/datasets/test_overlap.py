import gzip
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaugeline.auth.workspace import authorize
from gaugeline.datasets.quality import overlap as searching
from gaugeline.datasets.quality.overlap import letter_offsets, normalize_letters
from gaugeline.datasets.queries import DatasetQueries
from gaugeline.datasets.sources import find_version

ENGLISH = "How long does it take to get a refund for a cancelled order?"
CHINESE = "我上周买的耳机到现在还没有发货，请问什么时候能发？"
FILLER = "The river runs past the old mill, and nobody minds. 河水从老磨坊边流过。"


@pytest.fixture
def asked(project):
    other = {"id": "other", "input": "Which payment methods are accepted in Norway?"}
    project.cases([{"id": "en", "input": ENGLISH, "tags": ["billing"]}, {"id": "zh", "input": CHINESE}, other])
    return project


def overlap(project, name, content, *options):
    project.write(name, content if isinstance(content, bytes) else content.encode())
    return project.cli("dataset", "overlap", "cases.jsonl", name, "--dry-run", "--json", *options).json


def matched(result):
    return {match["case_id"]: (match["match"], match["line"]) for match in result["matches"]}


def as_jsonl(text):
    return "".join(json.dumps({"text": line + '\n"quoted" C:\\new 😀'}) + "\n" for line in text.splitlines()).encode()


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("a.txt", str.encode),
        ("a.txt", lambda text: text.replace("\n", "\r\n").encode("utf-16")),
        ("a.txt", lambda text: text.replace("\n", "\r").encode()),
        ("a.txt", lambda text: text.encode("gb18030")),
        ("a.txt.gz", lambda text: gzip.compress(text.encode())),
        ("a.jsonl", as_jsonl),
        ("A.JSONL.GZ", lambda text: gzip.compress(as_jsonl(text))),
        ("part-0001", as_jsonl),
    ],
)
def test_a_buried_question_is_found_in_any_kind_of_file(asked, name, encode):
    text = f"{FILLER}\n{FILLER * 50} {ENGLISH} {FILLER * 50}\n{FILLER}\n{FILLER}{CHINESE}{FILLER}\n"
    result = overlap(asked, name, encode(text))
    assert matched(result) == {"en": ("exact", 2), "zh": ("exact", 4)}
    assert ENGLISH in result["matches"][0]["passage"]
    assert CHINESE in result["matches"][1]["passage"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("HOW LONG does it take\nto get a refund, for a cancelled order", {"en": ("exact", 1)}),
        ("我上周买的耳机 到现在还没有发货,请问什么时候能发", {"zh": ("exact", 1)}),
        ("How long will it take to get a refund for a canceled order?", {"en": ("near", 1)}),
        ("How long does it usually take to get a full refund for a cancelled order?", {"en": ("near", 1)}),
        ("我上周买的耳机到今天还没发货，请问什么时候能发？", {"zh": ("near", 1)}),
        ("How long does it take to boil an egg? 我上周买的耳机很好用。", {}),
    ],
)
def test_what_counts_as_a_copy(asked, text, expected):
    assert matched(overlap(asked, "a.txt", f"{FILLER} {text} {FILLER}")) == expected


def test_the_closest_copy_is_shown(asked):
    near = ENGLISH.replace("does", "will")
    assert matched(overlap(asked, "a.txt", f"{near}\n{FILLER}\n{ENGLISH}\n{ENGLISH}")) == {"en": ("exact", 3)}


@pytest.mark.parametrize("size", [61, 64, 67, 1000])
def test_a_copy_may_straddle_pieces_and_so_may_an_escape(asked, monkeypatch, size):
    monkeypatch.setattr(searching, "CHUNK_CHARACTERS", size)
    content = as_jsonl(f"{FILLER}\n" * 70 + f"{CHINESE}\n{ENGLISH}")
    assert matched(overlap(asked, "a.jsonl", content)) == {"zh": ("exact", 71), "en": ("exact", 72)}


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030", "utf-16"])
@pytest.mark.parametrize("lead", ["", "a", "ab"])
def test_a_long_line_is_decoded_wherever_its_sample_ends(asked, lead, encoding):
    content = (lead + ("河水从老磨坊边流过😊" * 90 + " ") * 50 + CHINESE).encode(encoding)
    assert matched(overlap(asked, "a.txt", content)) == {"zh": ("exact", 1)}


def test_pictures_in_a_corpus_are_passed_over(asked):
    asked.write("kb/a.png", bytes(range(256)))
    asked.write("kb/a.md", ENGLISH)
    result = asked.cli("dataset", "overlap", "cases.jsonl", "kb", "--dry-run", "--json").json
    assert (matched(result), len(result["skipped_files"])) == ({"en": ("exact", 1)}, 1)


@given(st.text('u\\"/n0a退😀', max_size=20), st.integers(1, 13))
def test_escapes_are_decoded_wherever_they_are_cut(text, size):
    written = json.dumps(text)
    pieces = [written[at : at + size] for at in range(0, len(written), size)]
    assert "".join(searching._unescaped(pieces)) == f'"{text}"'


@given(st.text())
def test_each_byte_of_the_letters_has_a_place(text):
    assert len(letter_offsets(text)) == len(normalize_letters(text))


def test_short_questions_and_instructions_raise_no_alarm(project):
    summarise = "Please summarise the following article in three sentences."
    cases = [{"id": "hi", "input": "Thank you!"}, {"id": "你好", "input": "你好，在吗"}]
    project.cases([*cases, *({"id": name, "input": summarise, "context": [name + FILLER]} for name in "ab")])
    text = f"Thank you! 你好，在吗 {summarise} b{FILLER}"
    result = overlap(project, "a.txt", text)
    assert (result["matches"], result["unchecked"]) == ([], ["hi", "你好", "a", "b"])
    assert matched(overlap(project, "a.txt", text, "--column", "context"))["b"] == ("exact", 1)


def test_a_shared_instruction_neither_hides_a_copy_nor_makes_one(project):
    lead = "You are the assistant of a shop. Answer the customer politely and briefly, and never make up a fact. " * 3
    own = {"en": ENGLISH, "zh": CHINESE, "hi": "Hello there", "bye": "Goodbye"}
    project.cases([{"id": name, "input": lead + text} for name, text in own.items()])
    assert matched(overlap(project, "a.txt", f"{lead} Where is it?\n{CHINESE}")) == {"zh": ("exact", 2)}


def test_questions_from_a_template_are_told_apart_by_their_numbers(project):
    project.cases([{"id": str(n), "input": f"Please tell me the status of my order {n}"} for n in range(1500)])
    assert matched(overlap(project, "a.txt", "Please tell me the status of my order 1234.")) == {"1234": ("exact", 1)}


def test_matches_and_their_variants_are_tagged_in_a_new_version(project):
    variant = {"id": "v", "input": "Refund time?", "parent": "en"}
    project.cases([{"id": "en", "input": ENGLISH, "tags": ["billing"]}, {"id": "zh", "input": CHINESE}, variant])
    project.write("train/deep/a.txt", ENGLISH)
    project.write("train/logo.png", b"\x89PNG\0\0\0\0")
    outcome = project.cli("dataset", "overlap", "cases.jsonl", "train")
    assert "en: exact match at train/deep/a.txt:1" in outcome.out
    assert "Tagged 2 cases contaminated and high_risk in cases@2" in outcome.out
    assert "logo.png" in outcome.err
    assert project.cli("dataset", "overlap", "cases", "train", "--json").json["dataset"] == "cases@2"
    with authorize(None) as place:
        tags = [case.tags for case in DatasetQueries.of(place.store).cases(find_version("cases", place.store))]
    assert tags == [["billing", "contaminated", "high_risk"], [], ["contaminated", "high_risk"]]


def test_tagging_a_frozen_version_leaves_the_rolling_one_current(asked):
    asked.cli("dataset", "import", "cases.jsonl", "--name", "shop", "--tag", "frozen")
    asked.cli("dataset", "import", asked.cases([{"input": "new"}], "new.jsonl"), "--name", "shop", "--append")
    asked.write("train.txt", ENGLISH)
    assert asked.cli("dataset", "overlap", "shop@frozen", "train.txt", "--json").json["dataset"] == "shop@3"
    assert asked.cli("dataset", "show", "shop", "--json").json["dataset"] == "shop@2"


def test_a_dry_run_stores_nothing(asked):
    assert overlap(asked, "a.txt", ENGLISH)["version"] is None
    assert "no stored dataset" in asked.cli("dataset", "lint", "cases").err


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("gone", "no such file"),
        ("cut.gz", "damaged or cut short"),
        ("a.parquet", "a.parquet: the file is not text"),
        ("mixed", "b.parquet: the file is not text"),
        ("empty.txt", "no text to search"),
    ],
)
def test_a_corpus_that_cannot_be_read_is_never_called_clean(asked, name, cause):
    asked.write("cut.gz", gzip.compress(FILLER.encode())[:-12])
    asked.write("empty.txt", b"")
    asked.write("mixed/README.md", FILLER)
    asked.write("mixed/b.parquet", bytes(range(256)))
    asked.write("a.parquet", b"PAR1\0\0\x15\x04")
    outcome = asked.cli("dataset", "overlap", "cases.jsonl", name)
    assert outcome.code == 2
    assert cause in outcome.err


def test_memory_does_not_grow_with_one_huge_line(asked):
    overlap(asked, "warm.txt", FILLER)
    asked.write("a.jsonl", json.dumps({"text": FILLER * 200_000 + ENGLISH}).encode())
    tracemalloc.start()
    result = asked.cli("dataset", "overlap", "cases.jsonl", "a.jsonl", "--json").json
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert matched(result) == {"en": ("exact", 1)}
    assert peak < (asked.folder / "a.jsonl").stat().st_size / 2


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ('{"instruction": "怎么申请退款", "output": "Where is my parcel"}', {"zh", "en"}),
        ('{"text": "常见问题\\n怎么申请退款\\n在订单页"}', {"zh"}),
        (FILLER + "问：怎么申请退款？答：在订单页。 Where is my parcel? Here.", {"zh", "en"}),
        ("他不知道怎么申请退款。怎么申请退款的问题很多。I asked where is my parcel. Where is my parcel van?", set()),
        ("他不知道怎么申请退款。" + FILLER + "怎么申请退款？", {"zh"}),
    ],
)
def test_a_short_question_is_found_as_a_whole_sentence(project, text, found):
    project.cases([{"id": "zh", "input": "怎么申请退款？"}, {"id": "en", "input": "Where is my parcel?"}])
    result = overlap(project, "a.jsonl", text)
    assert matched(result).keys() == found
    assert result["unchecked"] == ([] if found else ["zh", "en"])


def test_a_question_that_was_not_checked_is_not_counted_as_clean(project):
    project.cases([{"id": "short", "input": "在吗"}, {"input": ENGLISH}])
    said = project.cli("dataset", "overlap", "cases.jsonl", project.write("a.txt", "在吗")).out
    assert "Found 0 of 1 checked case" in said and "Not known to be clean: 1 of 2 cases" in said
