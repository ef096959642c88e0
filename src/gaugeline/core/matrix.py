"""Expanding a target's `matrix` into one target for each combination of its settings."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any
from urllib.parse import urlsplit

from gaugeline.core.errors import InputError, Location, Problems
from gaugeline.core.functions import FunctionObject, function_name
from gaugeline.core.jsonio import Json, digest, dumps
from gaugeline.core.keys import VARIABLE, is_key_name
from gaugeline.core.options import as_written
from gaugeline.core.plugins import PROVIDERS
from gaugeline.core.suite import PROMPT_ROLES, describe_entry
from gaugeline.core.yaml_file import MAX_DEPTH, KeyPath

MAX_COMBINATIONS = 100
MAX_LABEL_LENGTH = 40
MAX_NAME_LENGTH = 120
OPENING_LENGTH = 20  # of a long text, in its label
_UNSAFE = re.compile(r"[^\w.@=-]+")
_SELF_EXPLAINING = ("provider", "model", "name", "prompt", "saved", "function", "column", *PROMPT_ROLES)


@dataclass(frozen=True)
class Choice:
    """One of the values that a matrix gives a setting."""

    setting: tuple[str, ...]  # such as ("params", "temperature")
    value: Any
    label: str  # its part of a target's name
    keys: KeyPath  # where it is written, within the target


def expand_matrices(targets: Json, locations: dict[KeyPath, Location], problems: Problems) -> Json:
    """Return the targets with each matrix expanded, and add the new targets' lines to `locations`.

    A target with an invalid matrix is kept, with the first value of each setting, so that it is still checked.
    """
    expanded: Json = {}
    for name, settings in targets.items():
        if not _has_matrix(settings):
            expanded[name] = settings
            continue
        lines = {keys[2:]: location for keys, location in locations.items() if keys[:2] == ("targets", name)}
        own = Problems()
        axes = _axes(settings["matrix"], lines, own)
        for error in own.errors:
            problems.add(error.within(describe_entry("targets", name)))
        for choices in product(*(axis[:1] if own else axis for axis in axes)):
            combined = name if own else _name(name, choices)
            if not own and (combined in targets or combined in expanded):
                message = "the matrix of target {name!r} makes the name {combined!r}, which another target has"
                error = InputError(message, code="matrix_name_taken", name=name, combined=combined)
                problems.add(error, lines.get(("matrix",)))
            expanded[combined] = _settings(settings, choices) | {"matrix_name": name}
            locations |= {("targets", combined, *keys): line for keys, line in _lines(lines, choices)}
    return expanded


def _has_matrix(settings: Any) -> bool:
    """Return whether a target has a `matrix`, other than an option of that name that its plug-in takes."""
    if not (isinstance(settings, dict) and "matrix" in settings):
        return False
    with suppress(InputError):  # preflight reports an unknown provider
        return "provider" not in settings or "matrix" not in PROVIDERS.get(str(settings["provider"])).model_fields
    return True


def _axes(matrix: Any, lines: dict[KeyPath, Location], problems: Problems) -> list[list[Choice]]:
    """Return the choices of each setting."""
    if not isinstance(matrix, dict) or not matrix:
        message = "`matrix` should give settings and their values, as in `matrix: {model: [a, b]}`"
        problems.add(InputError(message, code="invalid_matrix"), lines.get(("matrix",)))
        return []
    axes: dict[tuple[str, ...], list[Choice]] = {}
    for setting, values, keys in _flattened(matrix, (), ("matrix",)):
        with problems.caught(lines.get(keys)):
            if setting in axes or setting[0] in ("matrix", "anchor") or "" in setting or len(setting) > MAX_DEPTH:
                message = "the matrix cannot vary {setting!r}, or names it twice"
                raise InputError(message, code="invalid_matrix_setting", setting=".".join(setting)[:200])
            axes[setting] = _choices(setting, values, keys)
    if (count := prod(map(len, axes.values()))) > MAX_COMBINATIONS:
        message = "the matrix has {count:,} combinations, and the limit is {limit}"
        error = InputError(message, code="matrix_too_large", count=count, limit=MAX_COMBINATIONS)
        problems.add(error, lines.get(("matrix",)))
    return list(axes.values())


def _flattened(matrix: Json, within: tuple[str, ...], keys: KeyPath) -> Iterator[tuple[tuple[str, ...], Any, KeyPath]]:
    """Yield each setting with its values. `params: {seed: [1, 2]}` means `params.seed: [1, 2]`."""
    for key, values in matrix.items():
        setting = (*within, *key.split("."))
        if isinstance(values, dict) and any(isinstance(each, list) for each in values.values()):
            yield from _flattened(values, setting, (*keys, key))
        else:
            yield setting, values, (*keys, key)


def _choices(setting: tuple[str, ...], values: Any, keys: KeyPath) -> list[Choice]:
    """Label the values of a setting: by their names if they are a mapping, or else by what they are."""
    if not isinstance(values, list | dict) or not values:
        message = "the matrix needs a list of one or more values for {setting!r}"
        raise InputError(message, code="matrix_without_values", setting=".".join(setting))
    if isinstance(values, dict):
        choices = [Choice(setting, value, _shortened(label), (*keys, label)) for label, value in values.items()]
    else:
        choices = [Choice(setting, value, _label(setting, value), (*keys, index)) for index, value in enumerate(values)]
    alike = Counter(choice.label for choice in choices)
    for index, choice in enumerate(choices):
        if alike[choice.label] > 1:  # two lambdas differ only in their position
            suffix = index + 1 if isinstance(choice.value, FunctionObject) else _short_digest(choice.value)
            choices[index] = replace(choice, label=f"{choice.label}_{suffix}")
    if len({choice.label for choice in choices}) < len(choices):
        message = "the matrix gives {setting!r} the same value twice"
        raise InputError(message, code="matrix_value_repeated", setting=".".join(setting))
    return choices


def _label(setting: tuple[str, ...], value: Any) -> str:
    """Return a value's part of a name. It does not depend on the other values, so adding one renames nothing."""
    key = setting[-1]
    if isinstance(value, FunctionObject):
        return _shortened(function_name(value.call))
    if isinstance(value, dict) and len(value) == 1:
        [(inner, only)] = value.items()
        return _label((*setting, inner), only)
    if isinstance(value, dict) and (text := next(filter(None, map(value.get, PROMPT_ROLES)), None)) and key == "prompt":
        return _opening(str(text), value)
    if isinstance(value, str) and key.endswith("url") and (host := _host(value)):
        return _shortened(host)
    if isinstance(value, dict | list) or _may_hold_key(setting, value):
        return _shortened(f"{key}={_short_digest(value)}")
    text = "none" if value is None else str(as_written(value))
    if key in PROMPT_ROLES and value is not None:
        return _opening(text, value)
    if key in ("model", "function"):  # without the vendor, the folder or the file
        text = text.rpartition("/" if key == "model" else ":")[2]
    return _shortened(text if key in _SELF_EXPLAINING and isinstance(value, str) else f"{key}={text}")


def _host(url: str) -> str | None:
    with suppress(ValueError):
        if (parts := urlsplit(url)).hostname and not VARIABLE.search(parts.netloc.rpartition("@")[2]):
            return f"{parts.hostname}_{parts.port}" if parts.port else parts.hostname
    return None


def _may_hold_key(setting: tuple[str, ...], value: Any) -> bool:
    named = any(is_key_name(key) or key == "headers" or key.endswith("url") for key in setting)
    return named or VARIABLE.search(str(value)) is not None


def _opening(text: str, value: Any) -> str:
    return f"{_shortened(text.strip()[:OPENING_LENGTH])}_{_short_digest(value)}".lstrip("_")


def _shortened(text: str, limit: int = MAX_LABEL_LENGTH) -> str:
    safe = _UNSAFE.sub("_", text).strip("_.")
    return safe if len(safe) <= limit else f"{safe[: limit - 7]}_{_short_digest(text)}"


def _short_digest(value: Any) -> str:
    return digest(dumps(value))[:6]


def _name(matrix_name: str, choices: tuple[Choice, ...]) -> str:
    return _shortened("-".join([matrix_name, *(choice.label for choice in choices)]), MAX_NAME_LENGTH)


def _settings(target: Json, choices: tuple[Choice, ...]) -> Json:
    settings = {key: value for key, value in target.items() if key != "matrix"}
    for choice in sorted(choices, key=lambda choice: len(choice.setting)):  # `params.seed` goes on top of `params`
        value = choice.value
        for key in reversed(choice.setting):
            value = {key: value}
        settings = _merged(settings, value, ())
    return settings


def _merged(base: Any, value: Any, keys: KeyPath) -> Any:
    """Return a setting with a value laid over it. Mappings are merged, and anything else is replaced."""
    if keys == ("prompt",) and dict in (type(base), type(value)):
        base, value = ({"saved": each} if isinstance(each, str) else each for each in (base, value))
    if isinstance(base, dict) and isinstance(value, dict):
        return base | {key: _merged(base.get(key), each, (*keys, key)) for key, each in value.items()}
    return value


def _lines(lines: dict[KeyPath, Location], choices: tuple[Choice, ...]) -> Iterator[tuple[KeyPath, Location]]:
    """Yield the line of each key of one combination."""
    yield from ((keys, line) for keys, line in lines.items() if keys[:1] != ("matrix",))
    for choice in choices:
        depth = len(choice.keys)
        for keys, line in lines.items():
            if keys == choice.keys[:-1]:
                parents = (choice.setting[:end] for end in range(1, len(choice.setting)))
                yield from ((parent, line) for parent in parents if parent not in lines)
            elif keys[:depth] == choice.keys:
                yield (*choice.setting, *keys[depth:]), line
