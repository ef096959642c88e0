"""Loads a suite from YAML."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from gaugeline.core import keys
from gaugeline.core.errors import InputError, Location, Problems, nearest
from gaugeline.core.jsonio import Json
from gaugeline.core.options import explain, keys_at, validate
from gaugeline.core.suite import Suite, TargetSpec
from gaugeline.core.yaml_file import KeyPath, TypedFloat, TypedInt, YamlFile

_CALLED = ("targets", "judges")
_ESCAPABLE_VARIABLE = re.compile(r"(\$?)" + keys.VARIABLE.pattern)
_BEFORE_URL_SECRET = re.compile(r"\?|://[^/]*$")


def load_suite(path: Path) -> Suite:
    problems = Problems()
    suite = load_suite_leniently(path, problems)
    problems.raise_any()
    return suite


def load_suite_leniently(path: Path, problems: Problems) -> Suite:
    """Records faults and goes on without the faulty keys, so that later checks can add theirs. Raises if it cannot."""
    data, places = _read(path, problems)
    data.setdefault("name", path.stem)
    if isinstance(data.get("task_tree"), str):
        tree_path = path.parent / data.pop("task_tree")
        with problems.caught():
            tree, tree_places = _read(tree_path, problems)
            if "task_tree" not in tree:
                raise InputError("the file has no key 'task_tree'", where=Location(tree_path))
            data["task_tree"] = tree["task_tree"]
            places |= {path: place for path, place in tree_places.items() if path[:1] == ("task_tree",)}
    _keep_spelling(data.get("metrics"))
    try:
        return Suite.model_validate(data).located(path, places)
    except ValidationError as error:
        faults = error.errors()
    lines = Suite.model_construct().located(path, places)  # type: ignore[call-arg]
    misspelt = {(*fault["loc"][:-1], _meant(fault)) for fault in faults if fault["type"] == "extra_forbidden"}
    for fault in faults:
        if not (fault["type"] == "missing" and fault["loc"] in misspelt):
            problems.add(explain(fault, Suite, "the suite"), lines.at(*fault["loc"]))
    for fault in reversed(faults):
        _set_aside(data, fault)
    with suppress(ValidationError):
        return Suite.model_validate(data).located(path, places)
    problems.raise_any()
    raise AssertionError("a failed validation has at least one fault")


def load_target(path: Path, section: str, name: str) -> Suite:
    """A file of one target's settings, as a suite that holds it under that section and name."""
    problems = Problems()
    data, places = _read(path, problems, within=(section, name))
    problems.raise_any()
    spec = validate(TargetSpec, data, subject=repr(name), locate=lambda _: Location(path), folder=path.parent)
    suite = Suite.model_validate({"name": name, "targets": {name: spec}, section: {name: spec}})
    return suite.located(path, {(section, name, *keys): place for keys, place in places.items()})


def _read(path: Path, problems: Problems, within: KeyPath = ()) -> tuple[Json, dict[KeyPath, Location]]:
    def expand(text: str, key_path: KeyPath, where: Location) -> str:
        with problems.caught(where):
            return _ESCAPABLE_VARIABLE.sub(lambda match: _variable(match, (*within, *key_path)), text)
        return text

    file = YamlFile(path, expand)
    if not isinstance(file.data, dict):
        hint = "`gaugeline init` writes one to start from."
        raise InputError("this is not a suite: it holds no `key: value` lines", where=Location(path), hint=hint)
    return file.data, file.places


def _variable(match: re.Match[str], key_path: KeyPath) -> str:
    """A key stays `${NAME}`, so that a suite is always safe to store and to show."""
    escaped, name = match.groups()
    if escaped:
        return match[0][1:]
    if not key_path or key_path[0] not in _CALLED or "prompt" in key_path[2:3]:
        if keys.names_a_key(name):
            raise InputError(f"{name} is named like a key, and a key may stand only in a target's own settings")
        return keys.read_variable(name)
    setting = str(key_path[-1])
    if setting == "api_key_env":
        raise InputError("api_key_env takes the variable's name", hint=f"Write `api_key_env: {name}`.")
    in_url_secret = setting.endswith("url") and _is_url_secret(match)
    if in_url_secret or "headers" in key_path or keys.names_a_key(name) or keys.names_a_key(setting):
        return match[0]
    return keys.read_variable(name)


def _is_url_secret(match: re.Match[str]) -> bool:
    """Whether a variable stands in the query or before the host."""
    before, after = match.string[: match.start()], match.string[match.end() :]
    return "?" in before or (_BEFORE_URL_SECRET.search(before) is not None and "@" in after.partition("/")[0])


def _keep_spelling(metrics: Any) -> None:
    """Turns a metric's `1.10` and `007` into text, which is stored as typed. An option that wants a number reads it."""

    def spelled(value: Any) -> Any:
        if isinstance(value, list):
            return [spelled(item) for item in value]
        return value.typed if isinstance(value, TypedInt | TypedFloat) else value

    for metric in metrics.values() if isinstance(metrics, dict) else ():
        if isinstance(metric, dict):
            metric.update({key: spelled(value) for key, value in metric.items()})


def _meant(fault: ErrorDetails) -> str | None:
    return nearest(str(fault["loc"][-1]), keys_at(Suite, fault["loc"][:-1]))


def _set_aside(data: Json, fault: ErrorDetails) -> None:
    """Renames a misspelt key to the one that was meant, and drops any other faulty one."""
    *parents, key = fault["loc"] or (None,)
    if parents[:1] == ["gate"] and len(parents) > 1:
        data["gate"] = []  # without its faulty key, a rule may be none
    with suppress(LookupError, TypeError, AttributeError):
        holder: Any = data
        for parent in parents:
            holder = holder if parent == 0 and isinstance(holder, dict) else holder[parent]
        if fault["type"] == "missing":
            return
        value = holder.pop(key)
        if fault["type"] == "extra_forbidden" and (meant := _meant(fault)):
            holder.setdefault(meant, value)
