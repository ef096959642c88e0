"""The values of typed sources, such as Parquet and databases, as a case holds them."""

import math
from base64 import b64encode
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from typing import Any


def to_json_value(value: Any) -> Any:
    match value:
        case None | str() | int():
            return value
        case float():
            return value if math.isfinite(value) else None if math.isnan(value) else str(value)
        case Decimal():
            return None if value.is_nan() else f"{value:f}"
        case bytes() | bytearray() | memoryview():
            with suppress(UnicodeDecodeError):
                if "\0" not in (text := bytes(value).decode()):
                    return text
            return f"data:application/octet-stream;base64,{b64encode(value).decode()}"
        case {"bytes": data, "path": file} if len(value) == 2 and isinstance(
            data, bytes | None
        ):  # a picture in a Hugging Face dataset
            return to_json_value(data or file)
        case dict():
            return {str(key): to_json_value(item) for key, item in value.items()}
        case list() | tuple():
            return [to_json_value(item) for item in value]
        case datetime() if value.time() == time() and not value.tzinfo:
            return str(value.date())
    return str(value)
