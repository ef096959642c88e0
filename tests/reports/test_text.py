import pytest
from hypothesis import given
from hypothesis import strategies as st

from gaugeline.reports import excerpts
from gaugeline.reports.excerpts import pick_evenly
from gaugeline.ui import numbers

TEXTS = st.text("ab 退款\n", max_size=200)


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (numbers.score(None), "–"),
        (numbers.score(0), "0.0"),
        (numbers.score(0.01), "<0.1"),
        (numbers.score(82.4), "82.4"),
        (numbers.score(99.99), ">99.9"),
        (numbers.score(100 - 1e-13), "100.0"),
        (numbers.points(-1e-15), "0.0"),
        (numbers.points(-0.004), "-0.004"),
        (numbers.points(10.66), "+10.7"),
        (numbers.duration(-0.00015), "0.00 ms"),
        (numbers.duration(0.254), "0.25 ms"),
        (numbers.duration(1234.5), "1,234 ms"),
        (numbers.duration(12_340), "12.3 s"),
        (numbers.money(0.00012345, "CNY"), "0.000123 CNY"),
        (numbers.money(1234.5, None), "1,234.50"),
        (numbers.money(0, "USD"), "0.00 USD"),
    ],
)
def test_rounding_never_misleads(shown, expected):
    assert shown == expected


@given(TEXTS, TEXTS)
def test_marking_keeps_both_texts_and_leaves_only_shared_words_unmarked(old, new):
    sides = excerpts.marked(old, new)
    assert ["".join(piece.text for piece in side) for side in sides] == [old, new]
    assert len({"".join(piece.text for piece in side if not piece.differs) for side in sides}) == 1


@given(TEXTS, TEXTS, st.integers(0, 100))
def test_whatever_is_cut_is_counted(old, new, times):
    old, new = old * times, new * times
    for text, pieces in ((old, excerpts.clipped(old, 300, new)), (new, excerpts.marked(old, new)[1])):
        assert sum(len(piece.text) + piece.left_out for piece in pieces) == len(text)
        assert sum(len(piece.text) for piece in pieces) <= excerpts.MAX_MARKED


def test_a_long_answer_is_shown_from_where_it_parts_from_the_other():
    shared = "x" * 5000
    skipped, shown = excerpts.clipped(shared + "approved", 1500, beside=shared + "denied")
    assert (skipped.left_out, shown.text) == (4850, "x" * 150 + "approved")


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 2), st.uuids())), st.integers(15, 20))
def test_spreading_drops_no_task_and_no_reason_while_there_is_room(items, most):
    chosen = pick_evenly(items, most, lambda item: item[0], lambda item: item[1])
    assert len(set(chosen)) == min(most, len(items))
    assert {item[:2] for item in chosen} == {item[:2] for item in items}
