"""Reading a config's tests, from wherever it keeps them, and starting a case for each."""

import base64
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from gaugeline.conversion.keys import data_without_keys
from gaugeline.conversion.models import Omissions, Test
from gaugeline.conversion.source import DATA_SUFFIXES, FILE, Node, NotConvertibleError, read_rows, why
from gaugeline.conversion.templates import column_of, compact_json
from gaugeline.core.errors import InputError
from gaugeline.core.files import read_text
from gaugeline.core.jsonio import Json, as_text, digest
from gaugeline.datasets.parsing.names import FIELD_NAMES, fold
from gaugeline.datasets.parsing.promptfoo import combinations, parse_assertion

_KEYS = {"vars", "assert", "options", "threshold", "description", "metadata"}
_OPTIONS = {"prefix", "suffix", "provider", "disableVarExpansion", "disableDefaultAsserts", "transform", "postprocess"}
_MEDIA = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".mp3", ".wav", ".mp4")
_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_TEMPLATE = re.compile(r"\{\{.*\}\}|\{%.*%\}")
_CELL_ALIASES = {"grade": "llm-rubric", "fn": "javascript", "eval": "javascript"}
MAX_FILE_DEPTH = 10


def read_tests(config: Node, omissions: Omissions, key_variables: set[str]) -> list[Test]:
    default = next(_listed(config["defaultTest"], omissions), config["defaultTest"])
    layers = [[default, test] for test in _listed(config["tests"], omissions)]
    for scenario in _listed(config["scenarios"], omissions):
        own = list(_listed(scenario["tests"], omissions))
        for shared in _listed(scenario["config"], omissions):
            layers += [[default, shared, test] for test in own] if scenario.has("tests") else [[default, shared]]
    if not (config["tests"].value or config["scenarios"].value):
        layers = [[default]]  # promptfoo then sends each prompt once
    tests: list[Test] = []
    for each in layers:
        try:
            tests += list(_expand(each, omissions, key_variables))
        except (NotConvertibleError, InputError) as error:
            omissions.add(each[-1], "test", "left out", why(error))
            _list_assertions(each[1:], omissions)
    if not tests:
        _list_assertions([default], omissions)
    _start_cases(tests)
    return tests


def _list_assertions(layers: list[Node], omissions: Omissions) -> None:
    for assertion in (each for layer in layers for each in layer["assert"].items()):
        omissions.add(assertion, "assertion", assertion["type"].value, "its test was left out")
        _list_assertions([assertion], omissions)


def _listed(node: Node, omissions: Omissions, depth: int = 0) -> Iterator[Node]:
    """Yield each test of a list, and of the files that it names."""
    for item in node.items():
        if isinstance(item.value, dict) and not item.has("path"):
            yield item
            continue
        try:
            if depth > MAX_FILE_DEPTH:
                raise NotConvertibleError("its files name each other in a circle")
            for path in (item["path"] if item.has("path") else item).paths():
                if path.suffix in DATA_SUFFIXES:
                    yield from _listed(item.open(path), omissions, depth + 1)
                else:
                    rows = read_rows(path, item.document.home)
                    yield from rows if path.suffix == ".jsonl" else map(_from_row, rows)
        except (NotConvertibleError, InputError) as error:
            omissions.add(item, "test", "file", f"its tests and their assertions were left out: {why(error)}")


def _from_row(row: Node) -> Node:
    test: Json = {"vars": {}, "assert": [], "options": {}, "metadata": {}}
    for heading, value in row.value.items():
        column, cell = heading.strip(), "" if value is None else as_text(value)
        if not column.startswith("__"):
            test["vars"][column] = cell
        elif not cell.strip():
            continue
        elif column.startswith("__expected"):
            test["assert"].append(_from_cell(cell.strip()) | {"metric": row.value.get("__metric") or None})
        elif column in ("__prefix", "__suffix"):
            test["options"][column[2:]] = cell
        elif column.startswith("__metadata:"):
            test["metadata"][column.partition(":")[2].removesuffix("[]")] = cell
        elif column != "__metric":
            test[column[2:]] = cell
    return replace(row, value=test)


def _from_cell(cell: str) -> Json:
    if code := re.fullmatch(rf"{FILE}.*\.(py|[cm]?[jt]s)(:\w+)?", cell):
        return {"type": "python" if code[1] == "py" else "javascript", "value": cell}
    assertion = parse_assertion(cell)
    kind = _CELL_ALIASES.get(assertion["type"]) or str(assertion["type"])
    written = re.match(rf"{re.escape(kind)}\((\d+(?:\.\d+)?)\)", cell)
    usual = {"similar": 0.8, "levenshtein": 0.75, "latency": 0.75, "cost": 0.75}.get(kind.removeprefix("not-"))
    return assertion | {"type": kind, "threshold": float(written[1]) if written else usual}


def _expand(layers: list[Node], omissions: Omissions, key_variables: set[str]) -> Iterator[Test]:
    """Yield the tests that `defaultTest`, perhaps a scenario, and a test make together."""
    settings = {key: node for layer in layers for key, node in layer.entries().items()}
    if own := [key for key in ("provider", "providerOutput") if key in settings]:
        raise NotConvertibleError(f"it has its own `{own[0]}`, and every case of a suite goes to the same targets")
    options = {key: node for layer in layers for key, node in layer["options"].entries().items()}
    variables: dict[str, Node] = {}
    for layer in layers:
        omissions.other_keys(layer, _KEYS)
        omissions.other_keys(layer["options"], _OPTIONS)
        for part in layer["vars"].items():
            for each in [part] if isinstance(part.value, dict) else map(part.open, part.paths()):
                variables |= each.entries()
    inherits = not ("disableDefaultAsserts" in options and options["disableDefaultAsserts"].value)
    assertions = [each for layer in layers[0 if inherits else 1 :] for each in _assertions(layer["assert"])]
    threshold = number(settings["threshold"]) if "threshold" in settings else None
    written = {key: node for layer in layers for key, node in layer["metadata"].entries().items()}
    metadata = {key: data_without_keys(node.value, node, omissions, key, set()) for key, node in written.items()}
    columns = {"description": layers[-1]["description"].value, "test_metadata": metadata or None}
    values: Json = {}
    for name, node in variables.items():
        values[name] = data_without_keys(_variable(node), node, omissions, name, key_variables)
        if values[name] and isinstance(node.value, str) and _TEMPLATE.search(_PLACEHOLDER.sub("", node.value)):
            omissions.add(node, "setting", name, "the template in this variable is sent as written")
    is_single = "disableVarExpansion" in options and options["disableVarExpansion"].value
    for chosen in [values] if is_single else combinations(values):
        yield Test(layers[-1], _resolved(chosen), assertions, options, threshold, dict(columns))


def _assertions(node: Node) -> Iterator[Node]:
    for item in node.items():
        if item.is_file:
            yield from (each for path in item.paths() for each in item.open(path).items())
        else:
            yield item


def number(node: Node) -> float:
    try:
        return float(node.value)
    except (TypeError, ValueError):
        raise NotConvertibleError("its threshold or weight is not a number") from None


def _variable(node: Node) -> Any:
    if isinstance(node.value, str) and node.value.startswith("package:"):
        raise NotConvertibleError("a variable is computed by code, which is not run")
    if node.is_file:
        texts = [_file_text(node, path) for path in node.paths()]
        return texts if len(texts) > 1 else texts[0]
    return list(map(_variable, node.items())) if isinstance(node.value, list) else node.value


def _file_text(node: Node, path: Path) -> str:
    if path.suffix.lower() == ".pdf":
        raise NotConvertibleError("a variable is a PDF file. Save its text, and name that file")
    if path.suffix.lower() in _MEDIA:
        return base64.b64encode(path.read_bytes()).decode()
    return compact_json(node.open(path).value) if path.suffix in (".yaml", ".yml") else read_text(path).strip()


def _resolved(variables: Json) -> Json:
    """Drop a final line break from each text, and fill in the variables that it names, as promptfoo does."""
    values = {name: each.removesuffix("\n") if isinstance(each, str) else each for name, each in variables.items()}
    for name, value in values.items():
        if isinstance(value, str):
            values[name] = _PLACEHOLDER.sub(lambda match: as_text(values.get(match[1], match[0])), value)
    return values


def _start_cases(tests: list[Test]) -> None:
    seen: Counter[str] = Counter()
    for test in tests:
        name = digest(test.variables)[:12]
        seen[name] += 1
        identity = {"id": name if seen[name] == 1 else f"{name}-{seen[name]}", "input": _input(test)}
        test.columns = identity | {column_of(name): value for name, value in test.variables.items()} | test.columns


def _input(test: Test) -> str:
    """Return what reports and judges show as the question. A target gets the prompt instead."""
    texts = {name: text for name, value in test.variables.items() if (text := as_text(value)).strip()}
    named = [text for name, text in texts.items() if len(texts) == 1 or FIELD_NAMES.get(fold(name)) == "input"]
    listed = "\n".join(f"{name}: {text[:2000]}" for name, text in texts.items())
    return named[0] if named else listed or "(no variables)"
