import json

from hypothesis import given, settings
from hypothesis import strategies as st

from gaugeline.scorers.matching import count_matches, max_matching, same_value
from support.scoring import scored

SPELLINGS = ["$1200", "1200元", "1200kg", "2027-1-2", "2 Jan 2027", "1/2/2027", "9:30", "09:30:00"]
scalars = st.sampled_from(
    [*SPELLINGS, None, "", " ", 0, "0", 7, 7.0, "7", "007", "7.0", 1200, "1,200", True, "true", "A.", "a", "ａ"]
)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("k"), inner), max_leaves=3
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(values, max_size=4), st.lists(values, max_size=6), st.booleans())
def test_comparing_only_like_values_loses_no_pair(expected, said, ignore_case):
    pairs = max_matching(expected, said, lambda first, second: same_value(first, second, ignore_case=ignore_case))
    assert count_matches(expected, said, ignore_case=ignore_case) == len(pairs)


def test_the_longest_list_is_compared_with_that_of_a_model_in_a_loop(project):
    case = {"reference": json.dumps({"a": list(range(500))}), "answer": json.dumps({"a": ["7"] * 19_500})}
    assert scored(project, {"scorer": "fields"}, [case])[1][0]["value"] == 2 / 20_000
