"""The metadata that a target adds to an answer."""

from typing import Any

from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import dumps
from gaugeline.core.messages import msg
from gaugeline.lib.tables.python_values import NotJsonError, json_value

MAX_METADATA = 1_000_000  # characters of JSON, for one call


def check_metadata(value: Any) -> Any:
    """Return a copy of the metadata as JSON, or raise ValueError. It is never cut, as scorers would misread it."""
    try:
        plain = json_value(value)
    except NotJsonError as error:
        message = msg("should hold only text, numbers, dates, lists and dicts, not {kind}", kind=error.kind)
        raise ValueError(message) from None
    except (InputError, RecursionError):
        raise ValueError(msg("is nested too deeply, or holds itself")) from None
    if (size := len(dumps(plain))) > MAX_METADATA:
        message = msg("has {size:,} characters as JSON, over the limit of {limit:,}", size=size, limit=MAX_METADATA)
        raise ValueError(message)
    return plain
