import tempfile
import tracemalloc
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaugeline.core.errors import InputError
from gaugeline.datasets.queries import DatasetQueries


def ids(cases):
    return [case["id"] for case in cases]


def test_an_id_rests_on_what_is_asked(read):
    [first] = ids(read([{"input": "q", "reference": "a"}]))
    assert ids(read("问题,answer\nq,b\n")) == [first]
    assert first not in ids(read([{"input": "q", "context": "c"}, {"input": "q", "history": [["a", "b"]]}]))


def test_twins_keep_their_ids_when_answers_change(read):
    before = ids(read("input,answer,city,note\nq,1,Oslo,a\nq,2,Rome,b\n"))
    assert len(set(before)) == 2
    assert ids(read("input,answer,city,note\nq,3,Rome,c\nq,3,Oslo,d\n")) == before[::-1]


def test_fields_tell_twins_apart_before_other_columns(read):
    assert ids(read("input,city,task\nq,a,x\nq,b,y\n")) == ids(read("input,city,task\nq,c,x\nq,d,y\n"))


letter = st.sampled_from("ab")
row = st.fixed_dictionaries({"input": letter}, optional=dict.fromkeys(["reference", "z", "city", "answer"], letter))


@given(st.lists(row, min_size=1, max_size=12), st.randoms())
def test_ids_are_distinct_and_ignore_row_order(read, rows, random):
    by_id = {case.pop("id"): case for case in read(rows)}
    assert len(by_id) == len({frozenset(row.items()) for row in rows})
    random.shuffle(rows)
    assert {case.pop("id"): case for case in read(rows)} == by_id


def test_identical_rows_count_once(opened):
    with opened("id,input\n1,a\n1,a\n2,a\n,b\n,b\n\n,c\n") as dataset:
        assert (dataset.count, dataset.duplicates) == (4, 2)
        assert [dataset.place(position).line for position in range(4)] == [2, 4, 5, 8]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,input\n1,a\n2,b\n1,c\n", "csv:4: the id '1' is also that of another case, on line 2"),
        ("id,input,parent\n1,a,2\n2,b,\n3,c,9\n", "^[^\n]*csv:4: the parent '9' is not the id of any case$"),
        ("id,input,parent\n1,a,2\n2,b,3\n3,c,2\n", "csv:3: the case '2' is a variant of itself"),
    ],
)
def test_bad_ids(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_the_same_content_is_one_version(opened):
    def saved(content):
        with opened(content) as dataset:
            return str(dataset.save())

    assert saved('input,reference,tags,city\nq,7,"a,b",\n') == "cases@1"
    assert saved("TAGS;参考答案;问题\r\na|b;7;q\r\n") == "cases@1"
    assert saved([{"reference": 7, "tags": ["a", "b"], "input": "q"}]) == "cases@1"
    assert saved([{"reference": 8, "tags": ["a", "b"], "input": "q"}]) == "cases@2"


def test_what_was_read_is_what_is_stored(project, store, opened, read):
    with opened("id,input\n7,old\n", name="faq") as dataset:
        assert not (project.folder / ".gaugeline").exists()
        with opened("id,input\n7,new\n", name="faq") as later:
            dataset.save()
            later.save()
    assert read(name="faq@1") == [{"id": "7", "input": "old"}]
    with opened(name="faq") as stored:
        assert (str(stored.save()), str(stored.place(0))) == ("faq@2", "faq@2:case 7")
    with pytest.raises(InputError, match="The newest is faq@2"):
        read(name="faq@3")
    with pytest.raises(InputError, match="Did you mean 'faq'"):
        read(name="faqs")


def test_no_temporary_file_stays(project, read, monkeypatch):
    (folder := project.folder / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    read("input\na\n")
    with pytest.raises(InputError):
        read("input\na,b\n")
    assert not list(folder.iterdir())


def test_large_cases_are_not_held_in_memory(project, store, opened):
    project.cases([{"input": f"{number}", "answer": "x" * 100_000} for number in range(300)])
    DatasetQueries.of(store).versions()
    tracemalloc.start()
    try:
        with opened(file="cases.jsonl") as dataset:
            assert sum(1 for _ in DatasetQueries.of(store).cases(dataset.save())) == 300
        assert tracemalloc.get_traced_memory()[1] < 10_000_000  # of 30 MB
    finally:
        tracemalloc.stop()


def test_banking77(read, reference_data):
    cases = read(file=str(reference_data / "banking77/test.csv"), map={"input": "text", "reference": "category"})
    assert len(set(ids(cases))) == 3080
    assert list(Counter(case["reference"] for case in cases).values()) == [40] * 77
    assert sum("\n" in case["input"] for case in cases) == 3
