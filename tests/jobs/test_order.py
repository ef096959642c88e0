"""A job's order: its stored form, and the values that it accepts."""

import pytest
from pydantic import TypeAdapter

from gaugeline import InputError, Order

STORED_BY_0_1_0 = [
    (
        '{"target":["a"],"tier":"quick","name":"n","against":"prod","stop_early":true,"max_cost":2.5,"score":null,'
        '"to_cases":null,"priority":"normal","window":"22:00-06:00","timezone":"UTC"}'
    ),
    (
        '{"target":[],"tier":null,"name":null,"against":null,"stop_early":false,"max_cost":null,"score":{"sample":'
        '100,"since":"1d","service":null,"trace_name":null,"task":null,"mask":true},"to_cases":null,"priority":"no'
        'rmal","window":null,"timezone":"UTC"}'
    ),
    (
        '{"target":[],"tier":null,"name":null,"against":null,"stop_early":false,"max_cost":null,"score":null,"to_c'
        'ases":{"dataset":"live","traces":[],"rating":null,"failed_metric":null,"failed":false,"novel":false,"know'
        'n":[],"since":null,"until":null,"service":null,"limit":200,"task":null,"reference":null,"checks":["x",{"a'
        '":1}],"mask":true,"keep":[]},"priority":"normal","window":null,"timezone":"UTC"}'
    ),
]


@pytest.mark.parametrize("stored", STORED_BY_0_1_0, ids=["run", "score", "to-cases"])
def test_an_order_is_stored_as_the_first_release_stored_it(stored):
    adapter = TypeAdapter(Order)
    assert adapter.dump_json(adapter.validate_json(stored)).decode() == stored


def test_values_from_python_are_converted():
    order = Order(target="a", max_cost="2", to_cases={"dataset": "live", "keep": 12345})
    assert (order.target, order.max_cost, order.to_cases.keep) == (["a"], 2, ["12345"])
    assert order.timezone


@pytest.mark.parametrize(
    ("given", "cause"),
    [({"priority": "urgent"}, "priority"), ({"score": {"sampel": 5}}, "sampel"), ({"tire": "quick"}, "tire")],
)
def test_a_bad_value_or_key_is_named(given, cause):
    with pytest.raises(InputError, match=cause):
        Order.parse(given)
