"""Converting Python's values, including those of NumPy, pandas and Pydantic, to JSON that can be stored."""

import datetime
import os
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from gaugeline.core.jsonio import MAX_NESTING, storable, too_deep
from gaugeline.core.yaml_file import TypedFloat, TypedInt
from gaugeline.lib.tables.cells import to_json_value

_CELLS = (int, float, bytes, Decimal, UUID, datetime.date, datetime.time, datetime.timedelta)


class NotJsonError(TypeError):
    def __init__(self, value: object) -> None:
        self.kind = type(value).__name__


def json_value(value: Any, depth: int = 0) -> Any:
    """Return a copy of a value as JSON. Raises NotJsonError, or InputError if it is nested too deeply."""
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, str):
        return storable(str.__str__(value))
    if depth == MAX_NESTING:
        raise too_deep()
    if isinstance(value, Mapping):
        if value.keys() == {"bytes", "path"}:
            return to_json_value(dict(value))
        return {storable(str(key)): json_value(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        return [json_value(item, depth + 1) for item in items]
    if value is None or type(value).__name__ in ("NAType", "NaTType"):  # the empty cells of pandas
        return None
    if isinstance(value, TypedInt | TypedFloat):  # such as 007 in YAML
        return value.typed
    if hasattr(value, "tolist"):
        return json_value(_from_numpy(value), depth + 1)
    if isinstance(value, BaseModel):
        return json_value(value.model_dump(), depth + 1)
    if is_dataclass(value) and not isinstance(value, type):
        return json_value(asdict(value), depth + 1)
    if isinstance(value, (*_CELLS, os.PathLike)):
        return to_json_value(value)
    raise NotJsonError(value)


def _from_numpy(value: Any) -> Any:
    if type(value).__name__.startswith("float"):  # a short float's text has fewer digits than its value
        return float(str(value))
    if str(getattr(value, "dtype", "")) == "datetime64[ns]":  # `tolist` would give a count of nanoseconds
        return value.astype("datetime64[us]").tolist()
    return value.tolist()
