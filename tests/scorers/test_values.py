"""Dates and amounts are compared by value, and identifiers as text, in every scorer that compares values."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from gaugeline.scorers.matching import same_value
from support.scoring import assert_reasons, refused, replied

SAME = """
    2027-01-02 | 2027-1-2 | 2027/01/02 | 2027.1.2 | 2027年1月2日 | 2027 年 1 月 2 號 | 二〇二七年一月二日
    2027-01-02 | January 2, 2027 | 2nd of Jan. 2027 | 02-Jan-2027 | 2027-01-02 00:00:00
    2027-01-13 | 13/01/2027 | 1/13/2027
    01/02/2027 | 1/2/2027
    2027-01 | 2027年1月 | January 2027
    2027-01-02T15:30:00 | 2027-01-02 15:30 | Jan 2, 2027 at 3:30 PM | 2027年1月2日下午3:30
    2027-01-02T00:30:00Z | 2027-01-02T08:30:00+08:00
    09:00 | 9:00 | 9 a.m.
    1200 | 1,200.00 | 1200.0 | ¥1,200 | 1200元 | 0.12万 | 壹仟贰佰元整 | USD 1,200 | １２００
    $1,200 | 1200 dollars | 1,200.00 USD | 1200
    12.50 | 12.5
    -5 | -$5.00 | $-5
    5 kg | 5.0kg
"""
DIFFERENT = """
    2027-01-02 | 2027-02-01 | 2027-01 | January 2 | 2027-01-02 10:30 | 2027-01-02 or 2027-01-03 | 20270102
    2027-01-01 | 2027-01 | 2027
    2027-03-02 | 2027-02-30
    2027-01-02T08:30:00Z | 2027-01-02T08:30:00 | 2027-01-02T08:30:00+08:00
    09:00 | 9 pm | 9
    1200 | 1.200 | 12,00 | -1200 | 1200 kg | 1200% | 01200 | 1.2e3 | 1200万 | about 1200 | $1200元
    $1,200 | €1,200 | 1200元
    007 | 7 | 7.0
    3.10 | 3.1
    5 kg | 5 g | 5
    9007199254740993 | 9007199254740992 | 9,007,199,254,740,992.0
"""


def forms(table):
    rows = [line.strip().split(" | ") for line in table.strip().splitlines()]
    return [({"a": reference}, json.dumps({"a": said})) for reference, *answers in rows for said in answers]


def test_fields_compares_dates_and_amounts_by_value(project):
    ambiguous = forms("2027-01-02 | 01/02/2027 | 02/01/2027\n01/02/2027 | 2027-01-02")
    table = {"match": forms(SAME), "wrong_value": forms(DIFFERENT), "ambiguous_date": ambiguous}
    assert_reasons(project, {"scorer": "fields"}, table)


def test_the_name_of_a_field_tells_an_identifier_from_an_amount(project):
    table = {
        "match": [
            ({"price": "3.10"}, "price: 3.1"),
            ({"order_id": "123"}, '{"order_id": 123}'),
            ({"amount_paid": "1200"}, "amount paid: 1,200"),
            ({"items": [{"day": "2027-01-02", "金额": "1200"}]}, '{"items": [{"day": "2027/1/2", "金额": "1,200"}]}'),
        ],
        "wrong_value": [
            ({"version": "2.0"}, "version: 2"),
            ({"订单号": "2027-01-02"}, "订单号：2027-1-2"),
            ({"items": [{"skuCode": "1200"}]}, '{"items": [{"skuCode": "1,200"}]}'),
            ({"order": "9007199254740992"}, '{"order": 9007199254740993.0}'),
            ({"order": 123456789012345680000}, '{"order": 1.2345678901234568e20}'),
        ],
    }
    assert_reasons(project, {"scorer": "fields"}, table)


def test_fields_never_picks_a_part_of_the_answer(project):
    item = {"sku": "k1"}
    records = json.dumps([item, {"sku": "k2"}], indent=2)
    table = {
        "match": [(records, '[{"sku": "k2"}, {"sku": "k1"}]'), ({"a": 1}, "a: 1\na: 1"), ({"a": []}, '{"a": null}')],
        "wrong_value": [
            *(({"a": [item]}, json.dumps({"a": [item, empty]})) for empty in ({}, None, "", [])),
            ({"a": [item, {}]}, json.dumps({"a": [item]})),
            ({"a": 1}, "a: 2\na: 1"),
            (records, '[{"sku": "k2"}]'),
        ],
        "missing_field": [({"sku": "k2"}, records)],
        "extra_field": [({"a": []}, '{"a": [{}]}')],
    }
    assert_reasons(project, {"scorer": "fields"}, table)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.dates().filter(lambda day: 1000 <= day.year < 3000) | st.dates().map(lambda day: day.replace(2028)), st.data()
)
def test_a_date_equals_only_itself(day, data):
    other = data.draw(st.sampled_from([day, day.replace(day=1), day.replace(month=1)]))
    for spelling in (f"{other.year}年{other.month}月{other.day}日", f"{other:%B %d, %Y}", f"{other:%d %b %Y}"):
        assert same_value(day.isoformat(), spelling, ignore_case=False) == (day == other)


def test_exact(project):
    table = {
        "match": [("1.5", "1.50"), ("1200", "1,200"), ("2027-01-02", "2027年1月2日")],
        "mismatch": [("007", "7"), ("3.10", "3.1"), ("1.5", "It is 1.5"), ("2027-01-02", "01/02/2027")],
    }
    assert_reasons(project, {"scorer": "exact"}, table)
    assert_reasons(project, {"scorer": "exact", "literal": True}, {"wrong_format": table["match"]})
    unconverted = {"wrong_format": [("2027-01-02", "2 January 2027")]}
    assert_reasons(project, {"scorer": "exact"}, unconverted, input="Write 2 January 2027 as an ISO date.")


def test_json(project):
    table = {"valid": ["{}", "[]"], "wrong_type": ["42", '"Sorry, I cannot."', "null"]}
    assert_reasons(project, {"scorer": "json"}, table)
    assert_reasons(project, {"scorer": "json", "schema": {}}, {"valid": ["42"]})
    schema = {"properties": {"id": {"const": 2**53 + 1}, "price": {"multipleOf": 0.01}}, "maxItems": 1}
    table = {
        "valid": ['{"id": 9007199254740993, "price": 19.99}'],
        "schema_mismatch": ['{"id": 9007199254740992}', '{"price": 19.999}', "[1, {}]"],
    }
    assert_reasons(project, {"scorer": "json", "schema": schema}, table)


def book(**arguments):
    return {"name": "book", "arguments": arguments}


def reasons(project, cases, **options):
    return [score["reason"] for score in replied(project, {"scorer": "tool_calls", **options}, cases)[1]]


def test_arguments_are_compared_by_value_unless_the_tool_demands_a_format(project):
    tools = [{"name": "book", "parameters": {"properties": {"iso": {"format": "date"}}}}]
    rows = [
        (book(day="2027-01-02", total="1200"), book(day="2027-1-2", total="1,200.00"), "match"),
        (book(iso="2027-01-02"), book(iso="2027-1-2"), "wrong_arguments"),
        (book(room="007"), book(room=7), "wrong_arguments"),
        (book(order_id="1200"), book(order_id="1,200"), "wrong_arguments"),
        (book(guests=[{"name": "a"}]), book(guests=[{"name": "a"}, {}]), "wrong_arguments"),
    ]
    cases = [{"tools": tools, "expected_calls": [call], "reply": {"tool_calls": [made]}} for call, made, _ in rows]
    assert reasons(project, cases) == [reason for *_, reason in rows]


def test_any_of_several_plans_is_right(project):
    case = {"expected_calls": [book(room=1)], "alternative_calls": json.dumps([[book(room=2), book(room=3)], []])}
    plans = [[book(room=1)], [book(room=3), book(room=2)], [], [book(room=2)]]
    cases = [case | {"reply": {"output": "ok", "tool_calls": plan}} for plan in plans]
    assert reasons(project, cases) == ["match", "match", "no_call_needed", "wrong_arguments"]
    broken = case | {"alternative_calls": [book(room=2)], "answer": "a"}
    assert "does not contain lists of calls" in refused(project, {"scorer": "tool_calls"}, [broken])


def test_calls_that_are_written_as_text(project):
    call = json.dumps(book(room=1))
    texts = [call, f"Booking.\n<tool_call>\n{call}\n</tool_call>", f"```json\n[{call}]\n```", '{"name": "book"}']
    cases = [{"expected_calls": [book(room=1)], "reply": {"output": text}} for text in texts]
    assert reasons(project, cases) == ["match"] * 3 + ["missing_call"]
    offered = [case | {"tools": [{"name": "book"}]} for case in cases]
    assert reasons(project, offered) == ["call_as_text"] * 3 + ["missing_call"]
    assert reasons(project, offered, text_calls=True) == ["match"] * 3 + ["missing_call"]


def test_a_plain_number_in_a_reference_is_no_pattern(project):
    table = {
        "found": [("1.5", "It is 1.5."), ("$5", "Pay $5"), (r"1.5|x", "125")],
        "not_found": [("1.5", "125"), ("18", "118"), ("1.5 kg", "125 kg")],
    }
    assert_reasons(project, {"scorer": "regex"}, table)
    assert_reasons(project, {"scorer": "regex", "value": "1.5"}, {"found": ["125"]})


def test_a_list_of_numbers_is_no_citation(project):
    table = {
        "cited": ["The result is [7, 8], by the rule [1].", "排序后得到 [7, 8]【2】", "The sources are [1, 2]."],
        "no_citation": ["x = [1, 2]"],
        "unknown_document": ["It takes a week [7, 8].", "来源是[7, 8]"],
    }
    assert_reasons(project, {"scorer": "citations"}, table, context=["a", "b"])
