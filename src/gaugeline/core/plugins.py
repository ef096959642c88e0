"""Loading users' code: functions that a suite names, and the registry of scorers, providers and connectors."""

import inspect
import pkgutil
import re
import sys
import traceback
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, reduce
from importlib import import_module, invalidate_caches
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, TypeVar

from gaugeline.core.errors import InputError, Location, suggest
from gaugeline.core.jsonio import digest, digest_bytes

_added_folders: list[str] = []
_modules_before: set[str] = set()


@dataclass(frozen=True)
class UserFunction:
    call: Callable[..., Any]
    source_digest: str  # of its file, and of the files beside it that it imports


def load_function(reference: str, folder: Path) -> UserFunction:
    """Import the function that `file.py:function` or `package.module:function` names, relative to `folder`."""
    location, _, name = reference.rpartition(":")
    if not location or not name.replace(".", "").isidentifier():  # the colon may be a drive's
        message = "{reference!r} does not name a function"
        hint = "Write it as file.py:function."
        raise InputError(message, code="invalid_function_reference", reference=reference, hint=hint)
    path = (folder / location).resolve() if location.endswith(".py") else None
    if path and not path.is_file():
        message = "there is no file {path!r} (paths are relative to the suite)"
        raise InputError(message, code="function_file_not_found", path=location)
    for importable in (folder.resolve(), *([path.parent] if path else [])):
        _add_to_import_path(str(importable))
    try:
        module = _run_file(path) if path else import_module(location)
    except (Exception, SystemExit) as error:
        exception, where = type(error).__name__, error_location(error, path)
        message = "{module} fails to load: {exception}: {cause}"
        raise InputError(
            message, code="module_load_failed", module=location, exception=exception, cause=error, where=where
        ) from None
    try:
        function = reduce(getattr, name.split("."), module)
    except AttributeError:
        nearest = suggest(name, [key for key, value in vars(module).items() if callable(value)])
        message = "{module} has no function {name!r}"
        raise InputError(message, code="unknown_function", module=location, name=name, hint=nearest) from None
    if not callable(function):
        raise InputError("{reference} is not a function", code="not_a_function", reference=reference)
    return UserFunction(function, digest(sorted(map(_source_digest, _source_files(module)))))


def check_arguments(reference: str, call: Callable[..., Any], *positional: str, keywords: Collection[str] = ()) -> None:
    """Raise InputError unless the function accepts arguments with these names."""
    try:
        inspect.signature(call, follow_wrapped=False).bind(*positional, **dict.fromkeys(keywords))
    except TypeError as error:
        arguments = ", ".join([*positional, *(f"{name}=…" for name in keywords)])
        message = "{reference} cannot be called with ({arguments}): {cause}"
        raise InputError(
            message, code="wrong_function_arguments", reference=reference, arguments=arguments, cause=error
        ) from None
    except ValueError:
        pass  # compiled code may have no signature


def forget_functions() -> None:
    """Make the next load read users' files again, so that a notebook never tests code that was since edited."""
    for name, module in list(sys.modules.items()):
        if name not in _modules_before and (file := _user_file(module)):
            del sys.modules[name]
            with suppress(OSError):
                Path(cache_from_source(file)).unlink()  # it would hide an edit of the same size and second
    for folder in _added_folders:
        if folder in sys.path:
            sys.path.remove(folder)
    _added_folders.clear()
    invalidate_caches()


def error_location(error: BaseException, path: Path | None) -> Location | None:
    """Return the line of a user's file at which an exception was raised."""
    if isinstance(error, SyntaxError) and error.filename:
        return Location(error.filename, error.lineno)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename) == path]
    return Location(frames[-1].filename, frames[-1].lineno) if frames else None


def _add_to_import_path(folder: str) -> None:
    if not _added_folders:
        _modules_before.clear()
        _modules_before.update(sys.modules)
    if folder not in _added_folders:
        _added_folders.append(folder)
        sys.path.insert(0, folder)


def _run_file(path: Path) -> ModuleType:
    name = f"gaugeline_user_{digest(str(path))[:12]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            # From source: cached bytecode misses an edit that keeps the file's size and second.
            exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _user_file(module: object) -> Path | None:
    """Return a module's file if it is the user's own, and None if it is installed."""
    file = getattr(module, "__dict__", {}).get("__file__")
    if not isinstance(file, str) or "-packages" in file or not file.startswith(tuple(_added_folders)):
        return None
    path = Path(file)
    installed = (Path(__file__).parents[1], Path(traceback.__file__).parent)
    return None if any(map(path.is_relative_to, installed)) else path


def _source_files(module: ModuleType) -> set[Path]:
    """Return a module's file and the user's files that it imports, directly or not."""
    files = {Path(module.__file__)} if module.__file__ else set()
    waiting = [module]
    while waiting:
        for value in list(vars(waiting.pop()).values()):
            owner = getattr(value, "__module__", None) if callable(value) else None
            used = sys.modules.get(owner) if isinstance(owner, str) else value
            if isinstance(used, ModuleType) and (file := _user_file(used)) and file not in files:
                files.add(file)
                waiting.append(used)
    return files


def _source_digest(file: Path) -> str:
    return digest_bytes(file.read_bytes().replace(b"\r\n", b"\n"))  # a checkout on Windows is the same code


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
