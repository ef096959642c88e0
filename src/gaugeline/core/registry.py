"""The one route by which scorers, providers and connectors become known, built in or not."""

import pkgutil
from collections.abc import Callable
from importlib import import_module
from typing import Generic, TypeVar

from gaugeline.core.errors import InputError, suggest

Plugin = TypeVar("Plugin")
Registered = TypeVar("Registered")


class Registry(Generic[Plugin]):
    """Used as a decorator. Importing a module registers what it holds, and happens only when a name is wanted.

    The modules are those of `package`, and those that installed packages name in the entry-point `group`.
    """

    def __init__(self, noun: str, *, package: str, group: str) -> None:
        self._noun = noun
        self._package = package
        self._group = group
        self._known: dict[str, type[Plugin]] = {}

    def __call__(self, *names: str) -> Callable[[type[Registered]], type[Registered]]:
        def register(plugin: type[Registered]) -> type[Registered]:
            self._known.update(dict.fromkeys(names, plugin))  # type: ignore[arg-type]
            return plugin

        return register

    def get(self, name: str) -> type[Plugin]:
        if name not in self._known and name in self._built_in_modules():
            import_module(f"{self._package}.{name}")
        if name not in self._known:
            self._import(only=name)
        if name not in self._known:
            raise InputError(f"there is no {self._noun} {name!r}", hint=suggest(name, sorted(self._known)))
        return self._known[name]

    def all(self) -> dict[str, type[Plugin]]:
        self._import(only=None)
        return dict(sorted(self._known.items()))

    def _built_in_modules(self) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(import_module(self._package).__path__)]

    def _import(self, only: str | None) -> None:
        from importlib.metadata import entry_points

        for module in self._built_in_modules():
            import_module(f"{self._package}.{module}")
        for entry in entry_points(group=self._group):
            if only in (None, entry.name):
                try:
                    entry.load()
                except Exception as error:
                    raise InputError(f"the {self._noun} plug-in {entry.value} fails to load: {error!r}") from None
