"""The commands that store and show versions of datasets."""

from collections.abc import Callable

COMMANDS: dict[str, Callable[..., object]] = {}
