"""The commands that look at, import and rate traces."""

from collections.abc import Callable

COMMANDS: dict[str, Callable[..., object]] = {}
