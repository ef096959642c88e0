"""python with_inspect.py URL [AT_ONCE]"""

import sys

import inspect_ai
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.scorer import includes

task = inspect_ai.Task(json_dataset("cases.jsonl", FieldSpec(input="input", target="reference")), scorer=includes())
[log] = inspect_ai.eval(
    task,
    model="openai-api/bench/mock",
    model_base_url=sys.argv[1],
    model_args={"api_key": "none"},
    display="none",
    **({"max_connections": int(sys.argv[2])} if sys.argv[2:] else {}),
)
assert log.status == "success", log.error
