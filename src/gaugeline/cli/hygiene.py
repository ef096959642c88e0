"""The commands that look after a dataset's quality."""

from collections.abc import Callable

COMMANDS: dict[str, Callable[..., object]] = {}
