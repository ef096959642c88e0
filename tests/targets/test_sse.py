from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from gaugeline.targets.http.replies import EventStream

lines = st.text(st.sampled_from("a :好\u0085\u2028\x0b\x0c😀"), min_size=1, max_size=6)
noise = st.sampled_from([[], [": keep-alive"], ["event: message", "id: 1"], [""], ["", "", ": ping", ""]])


@given(
    events=st.lists(st.tuples(noise, st.lists(lines, min_size=1, max_size=3)), max_size=5),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    cuts=st.sets(st.integers(0, 200), max_size=80),
    mark=st.sampled_from(["", "\ufeff"]),
)
def test_events_are_the_same_however_the_bytes_are_cut(events, ending, cuts, mark):
    written = [line for before, data in events for line in (*before, *(f"data: {each}" for each in data), "")]
    raw = (mark + "".join(line + ending for line in written)).encode()
    stream = EventStream()
    bounds = sorted({0, len(raw), *(cut for cut in cuts if cut < len(raw))})
    read = [event for start, end in pairwise(bounds) for event in stream.feed(raw[start:end])]
    assert [event.decode() for event in read] == ["\n".join(data) for _, data in events]
    assert stream.rest() == []
