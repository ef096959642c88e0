"""Applies promptfoo's assertions as promptfoo does. `gaugeline init --from` copies this file beside the suite.

Gaugeline's own scorers forgive differences of form, so they would pass some answers that promptfoo fails.
"""

import asyncio
import importlib.util
import inspect
import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import jsonschema_rs
import regex
from rapidfuzz.distance import Levenshtein

Json = dict[str, Any]
_NOT_IN_CONTEXT = {"prompt", "provider", "providerResponse", "logProbs", "trace"}
_SPACE = r"\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_TOKENS = {"$": r"\Z", ".": r"[^\n\r\u2028\u2029]", r"\s": f"[{_SPACE}]", r"\S": f"[^{_SPACE}]"}


class Result(NamedTuple):
    passed: bool
    value: float
    comment: str


class Context(Json):
    """Raises for what only promptfoo supplies, since a check against a default would pass unnoticed."""

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in _NOT_IN_CONTEXT else super().get(key, default)

    def __missing__(self, key: str) -> Any:
        raise KeyError(f"the context has no {key}, only {', '.join(self)}")


def pattern(source: str) -> "regex.Pattern[str]":
    r"""Compile a JavaScript pattern, in which `\w`, `\d` and `\b` know only ASCII and `$` is the very end."""

    def translate(token: re.Match[str]) -> str:
        if token[0].startswith("["):
            return token[0].replace(r"\s", _SPACE)
        return _TOKENS.get(token[0], token[0])

    return regex.compile(re.sub(r"\\.|\[(?:\\.|[^\]\\])*\]|[$.]", translate, source), regex.ASCII)


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _whole_json(text: str) -> Iterator[Any]:
    with suppress(ValueError):
        yield json.loads(text, parse_constant=_no_constant)


def _json_objects(text: str) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(parse_constant=_no_constant), 0
    while (start := text.find("{", end)) >= 0:
        end = start + 1
        with suppress(ValueError):
            value, end = decoder.raw_decode(text, start)
            yield value


def validator(schema: Any) -> Any:
    """Compile a JSON schema. One that names no draft is of draft 7."""
    names_draft = isinstance(schema, dict) and "$schema" in schema
    build = jsonschema_rs.validator_for if names_draft else jsonschema_rs.Draft7Validator
    return build(schema or {}, offline=True, validate_formats=True)


def _any_fits(values: Iterator[Any], schema: Any) -> bool:
    return any(map(validator(schema).is_valid, values))


def _equals(output: str, value: Any) -> bool:
    return output == value if isinstance(value, str) else _any_fits(_whole_json(output), {"const": value})


RULES: dict[str, Callable[[str, Any], bool]] = {
    "equals": _equals,
    "contains": lambda output, value: value in output,
    "icontains": lambda output, value: value.lower() in output.lower(),
    "contains-any": lambda output, values: any(each in output for each in values),
    "contains-all": lambda output, values: all(each in output for each in values),
    "icontains-any": lambda output, values: any(each.lower() in output.lower() for each in values),
    "icontains-all": lambda output, values: all(each.lower() in output.lower() for each in values),
    "starts-with": lambda output, value: output.startswith(value),
    "regex": lambda output, value: bool(pattern(value).search(output, timeout=1)),
    "is-json": lambda output, schema: _any_fits(_whole_json(output), schema),
    "contains-json": lambda output, schema: _any_fits(_json_objects(output), schema),
}
LIMITS: dict[str, Callable[[Any, Any], float | None]] = {
    "latency": lambda answer, _: answer.latency_ms,
    "cost": lambda answer, _: answer.cost,
    "levenshtein": lambda answer, value: Levenshtein.distance(answer.output, value),
}


def score(case: Any, answer: Any, metric: str, functions: Mapping[str, Callable[..., Any]]) -> Json:
    """Score an answer by those of the case's `assertions` that belong to the metric."""

    def apply(assertion: Json) -> Result:
        kind, value = assertion["type"].removeprefix("not-"), assertion.get("value")
        if kind == "assert-set":
            return combine(assertion["assert"], assertion.get("threshold"))
        if kind == "python":
            context = Context(vars=_variables(case), config=_with_keys(assertion["config"]))
            context["test"] = {"vars": context["vars"], "metadata": case.get("test_metadata", {})}
            returned = _call(functions[assertion["value"]], _output(answer), context)
            result = _python_result(returned, assertion.get("threshold"))
        else:
            passed = RULES[kind](_output(answer), value) if kind in RULES else _is_within(kind, answer, assertion)
            result = Result(passed, passed, f"{assertion['type']} {assertion.get('threshold', value or '')}")
        if kind != assertion["type"]:
            return Result(not result.passed, not result.passed, result.comment)
        return result

    def combine(assertions: list[Json], threshold: float | None) -> Result:
        results = [(apply(each), each.get("weight", 1)) for each in assertions]
        total = sum(weight for _, weight in results)
        value = sum(result.value * weight for result, weight in results) / total if total else 1
        failures = [result.comment for result, weight in results if weight and not result.passed]
        return Result(not failures if threshold is None else value >= threshold, value, "; ".join(failures))

    result = combine([each for each in case.get("assertions", ()) if each["metric"] == metric], case.get("min_score"))
    return {"passed": result.passed, "value": min(max(result.value, 0), 1), "comment": result.comment}


def _is_within(kind: str, answer: Any, assertion: Json) -> bool:
    if (figure := LIMITS[kind](answer, assertion.get("value"))) is None:
        raise ValueError(f"the answer's {kind} is not known")
    return bool(figure <= assertion["threshold"])


def _output(answer: Any) -> str:
    if answer.output or not answer.tool_calls:
        return str(answer.output)
    calls = [{"name": call.name, "arguments": _compact(call.arguments)} for call in answer.tool_calls]
    return _compact([{"type": "function", "function": call} for call in calls])


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _python_result(returned: Any, threshold: float | None) -> Result:
    if isinstance(returned, str):
        returned = json.loads(returned.lower() if returned.lower() in ("true", "false") else returned)
    if isinstance(returned, bool):
        return Result(returned, returned, "the Python assertion returned False")
    if hasattr(returned, "__dict__"):
        returned = vars(returned)
    if isinstance(returned, dict):
        verdict = returned["pass"] if "pass" in returned else returned["pass_"]
        passed = verdict.lower() == "true" if isinstance(verdict, str) else bool(verdict)
        value = float(returned.get("score", passed))
        return Result(passed and (threshold is None or value >= threshold), value, str(returned.get("reason", "")))
    value = float(returned)
    return Result(value > 0 if threshold is None else value >= threshold, value, f"the Python assertion gave {value}")


def _variables(case: Any) -> Json:
    return {name: case.get(column, "") for name, column in case.get("var_names", {}).items()}


def _with_keys(config: Json) -> Any:
    """Replace each `${NAME}` by that environment variable."""
    return json.loads(re.sub(r"\$\{(\w+)\}", lambda match: json.dumps(os.environ[match[1]])[1:-1], json.dumps(config)))


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    returned = function(*arguments)
    return asyncio.run(returned) if inspect.iscoroutine(returned) else returned


def load(file: str) -> ModuleType:
    """Run a Python file, which may import the files beside it."""
    path = Path(__file__).parent / file  # not resolved: signatures cover the paths that start with the suite's folder
    spec = importlib.util.spec_from_file_location(f"promptfoo_{path.stem}", path)
    assert spec
    assert spec.loader
    sys.path.insert(0, str(path.parent))
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def ask(function: Callable[..., Any], prompt: str, config: Json, case: Any) -> Json:
    """Call a promptfoo provider, and return its reply as a Gaugeline target does."""
    reply = _call(function, prompt, {"config": _with_keys(config)}, Context(vars=_variables(case)))
    if reply.get("error"):
        return {"error": str(reply["error"])}
    output, usage = reply["output"], reply.get("tokenUsage") or {}
    text = output if isinstance(output, str) else _compact(output)
    figures = {"input_tokens": usage.get("prompt"), "output_tokens": usage.get("completion"), "cost": reply.get("cost")}
    return {"output": text} | {name: figure for name, figure in figures.items() if figure is not None}
