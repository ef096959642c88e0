"""Paths into a JSON reply: `data.answer`, `choices[0].text`, `sources.*.id`, and `type=token:text` in a stream."""

import re
from typing import Any

MAX_KEYS_SHOWN = 20
_PATH = re.compile(r"(?:([^=:]+)=([^=]+):)?\s*(?:\$(?![^.\[?]))?\.?([^?=]*)(\?)?")
_INDEX = re.compile(r"-?[0-9]{1,9}")


class Missed(Exception):
    def __init__(self, walked: list[str], found: Any) -> None:
        self.walked = walked
        self.found = found

    def __str__(self) -> str:
        place = ".".join(self.walked) or "the reply"
        if isinstance(self.found, dict):
            return f"{place} has {listed(list(self.found))}"
        kinds = {type(None): "null", str: "text", bool: "true or false"}
        kind = f"a list of {len(self.found)}" if isinstance(self.found, list) else kinds.get(type(self.found))
        return f"{place} is {kind or 'a number'}"


def listed(keys: list[str]) -> str:
    more = ", …" if len(keys) > MAX_KEYS_SHOWN else ""
    return f"the keys {', '.join(keys[:MAX_KEYS_SHOWN])}{more}" if keys else "no keys"


class Path:
    """Raises ValueError if `source` is none."""

    def __init__(self, source: str) -> None:
        self.source = source
        if not (match := _PATH.fullmatch(source.strip())):
            raise ValueError("should be a path such as data.answer, choices[0].text or type=token:text")
        key, value, path, mark = match.groups()
        dotted = re.sub(r"\[['\"]?([^\]'\"]*)['\"]?\]", r".\1", path).removeprefix(".")
        self.steps = dotted.split(".") if dotted else []
        if not all(self.steps):
            raise ValueError("has an empty step: write it as in data.answer or sources[*].text")
        self.optional = bool(mark)
        self._condition = (Path(key), value.strip()) if key else None

    def applies(self, event: Any, name: str) -> bool:
        """`event=…` also means the name on a stream's `event:` line."""
        if self._condition is None:
            return True
        key, wanted = self._condition
        if name == wanted and key.steps == ["event"]:
            return True
        try:
            value = key.find(event)
        except Missed:
            return False
        return (str(value).lower() if isinstance(value, bool) else str(value)) == wanted

    def find(self, value: Any, start: int = 0) -> Any:
        """Raises Missed. With `*` it gives one flat list, of the items that have the rest of the path."""
        for at in range(start, len(self.steps)):
            step = self.steps[at]
            if isinstance(value, dict) and step in value:
                value = value[step]
            elif step == "*" and isinstance(value, list | dict):
                return self._each(list(value.values()) if isinstance(value, dict) else value, at + 1)
            elif isinstance(value, list) and _INDEX.fullmatch(step) and -len(value) <= int(step) < len(value):
                value = value[int(step)]
            else:
                raise Missed(self.steps[:at], value)
        return value

    def _each(self, items: list[Any], start: int) -> list[Any]:
        found: list[Any] = []
        misses = []
        for item in items:
            try:
                value = self.find(item, start)
            except Missed as miss:
                misses.append(miss)
            else:
                found += value if isinstance(value, list) else [value]
        if misses and len(misses) == len(items):
            raise misses[0]
        return found
