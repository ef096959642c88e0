"""The registry of scorers, providers and connectors."""

import pkgutil
import re
from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, Generic, TypeVar

from gaugeline.core.errors import InputError, suggest

Plugin = TypeVar("Plugin")
Registered = TypeVar("Registered")


class Registry(Generic[Plugin]):
    """A class decorator that registers plug-ins by name. A module is imported only when one of its names is used.

    Built-in classes live in the modules of `package`, any number to a module. Other packages list theirs in the
    entry-point `group`. A name that both use is an error, so that neither silently replaces the other.
    `noun` is the name of the decorator, as in `@scorer("exact")`.
    """

    def __init__(self, noun: str, *, package: str, group: str) -> None:
        self._noun = noun
        self._package = package
        self._group = group
        self._built_in: dict[str, type[Plugin]] = {}
        self._plugins: dict[str, type[Plugin]] = {}

    def __call__(self, *names: str) -> Callable[[type[Registered]], type[Registered]]:
        def register(plugin: type[Registered]) -> type[Registered]:
            known = self._built_in if plugin.__module__.startswith(f"{self._package}.") else self._plugins
            known.update(dict.fromkeys(names, plugin))  # type: ignore[arg-type]
            return plugin

        return register

    def get(self, name: str) -> type[Plugin]:
        """Return the class with this name, importing its module if necessary."""
        if name not in self._built_in:
            if name in self._built_in_modules:
                import_module(self._built_in_modules[name])
            else:
                self._load_plugins(only=name)
        if name not in self._built_in and name not in self._plugins:
            self._load_built_ins()
        if name in self._built_in:
            self._refuse_clash(name)
        known = self._plugins | self._built_in
        if name not in known:
            hint = suggest(name, sorted(known))
            message = "there is no {kind} {name!r}"
            raise InputError(message, code="unknown_plugin", kind=self._noun, name=name, hint=hint)
        return known[name]

    def all(self) -> dict[str, type[Plugin]]:
        """Import every built-in class and plug-in, and return them by name."""
        self._load_built_ins()
        self._load_plugins()
        return dict(sorted((self._plugins | self._built_in).items()))

    def _refuse_clash(self, name: str) -> None:
        registered = self._plugins.get(name, self._built_in[name])
        module = self._plugin_modules.get(name) if registered is self._built_in[name] else registered.__module__
        if module:
            message = "the plug-in {module} has a {kind} named {name!r}, which is also the name of a built-in one"
            hint = "Rename it in the plug-in and in your suites, or uninstall the plug-in to use the built-in one."
            raise InputError(message, code="plugin_name_clash", module=module, kind=self._noun, name=name, hint=hint)

    @cached_property
    def _plugin_modules(self) -> dict[str, str]:
        """The module of each installed plug-in, by name."""
        from importlib.metadata import entry_points

        return {entry.name: entry.value for entry in entry_points(group=self._group)}

    @cached_property
    def _built_in_modules(self) -> dict[str, str]:
        """The module of each built-in name. The source is searched for the decorator, which imports nothing."""
        decorator = re.compile(rf"\n@{self._noun}\((.*)\)".encode())
        modules: dict[str, str] = {}
        for path in Path(import_module(self._package).__path__[0]).glob("*.py"):
            for arguments in decorator.findall(path.read_bytes()):
                modules |= dict.fromkeys(arguments.decode().split('"')[1::2], f"{self._package}.{path.stem}")
        return modules

    def _load_built_ins(self) -> None:
        for module in pkgutil.iter_modules(import_module(self._package).__path__):
            import_module(f"{self._package}.{module.name}")

    def _load_plugins(self, only: str | None = None) -> None:
        from importlib.metadata import entry_points

        for entry in entry_points(group=self._group):
            if only in (None, entry.name) and entry.name not in self._built_in:
                try:
                    entry.load()
                except Exception as error:
                    message = "the {kind} plug-in {module} fails to load: {cause}"
                    raise InputError(
                        message, code="plugin_load_failed", kind=self._noun, module=entry.value, cause=repr(error)
                    ) from None


# They are here, and not in their packages, because what a suite's key means can depend on a plug-in's own options.
SCORERS: Registry[Any] = Registry("scorer", package="gaugeline.scorers.builtin", group="gaugeline.scorers")
PROVIDERS: Registry[Any] = Registry("provider", package="gaugeline.targets.builtin", group="gaugeline.providers")
