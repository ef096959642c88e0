"""Users' functions: those that a suite names by file or module, and those that are passed as objects."""

import inspect
import sys
import traceback
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from importlib import import_module, invalidate_caches
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Self

from pydantic import PlainValidator

from gaugeline.core.errors import InputError, Location, suggest
from gaugeline.core.fingerprint import Fingerprint, fingerprint
from gaugeline.core.jsonio import digest, digest_bytes
from gaugeline.core.messages import msg

NO_MODULE = "<object>"  # in the name of a function that its module does not hold, such as a lambda

_added_folders: list[str] = []
_modules_before: set[str] = set()
# A function that counts its calls, or fills a cache, is still the same version after a run.
_fingerprint_before_run: dict[Fingerprint, Fingerprint] = {}


@dataclass(frozen=True)
class UserFunction:
    call: Callable[..., Any]
    file: Path | None  # in which an exception's line is looked for
    source_digest: str  # of its file and the files beside it that it imports; for an object, of its code and constants
    state_digest: str | None = None  # only for an object: of the lists, dictionaries and objects that it refers to

    @property
    def is_object(self) -> bool:
        return self.state_digest is not None

    @property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.call) or inspect.iscoroutinefunction(type(self.call).__call__)

    @property
    def digests(self) -> dict[str, str]:
        """What tells this version of the function from others."""
        return {"source": self.source_digest} | ({"state": self.state_digest} if self.state_digest else {})


class FunctionObject(str):
    """A function in a suite's settings. As text it is `<module>:name`, which is all that a run stores of it."""

    call: Callable[..., Any]

    def __new__(cls, call: Callable[..., Any]) -> Self:
        module, name = getattr(call, "__module__", None), getattr(call, "__qualname__", "")
        is_held = _attribute(sys.modules.get(module or ""), name) is call
        reference = super().__new__(cls, f"<{module}>:{name}" if is_held else f"{NO_MODULE}:{function_name(call)}")
        reference.call = call
        return reference

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @cached_property
    def loaded(self) -> UserFunction:
        now = fingerprint(self.call)
        code = getattr(inspect.unwrap(self.call), "__code__", None)
        return UserFunction(self.call, code and Path(code.co_filename), *_fingerprint_before_run.get(now, now))

    def ignore_own_changes(self) -> None:
        """Call this after a run, so that what the function changed in its own state does not make a new version."""
        if loaded := vars(self).get("loaded"):
            _fingerprint_before_run[fingerprint(self.call)] = Fingerprint(loaded.source_digest, loaded.state_digest)


def _function_reference(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(msg("should be a valid string"))
    return value  # Pydantic's own check would turn a FunctionObject into plain text


FunctionReference = Annotated[str, PlainValidator(_function_reference, json_schema_input_type=str)]


def function_name(call: Callable[..., Any]) -> str:
    """Return a function's short name, which is `<lambda>` for a lambda, or the class of a callable object."""
    return function_name(call.func) if isinstance(call, partial) else getattr(call, "__name__", type(call).__name__)


def was_object(reference: object) -> bool:
    """Return whether a `function` setting names a function that was passed as an object."""
    return isinstance(reference, str) and reference.startswith("<")


def _attribute(owner: object, dotted_name: str) -> Any:
    return reduce(lambda held, name: getattr(held, name, None), dotted_name.split("."), owner)


def load_function(reference: str, folder: Path) -> UserFunction:
    """Import the function that `file.py:function` or `package.module:function` names, relative to `folder`."""
    if was_object(reference):
        return (reference if isinstance(reference, FunctionObject) else _find_object(reference, folder)).loaded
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
    return UserFunction(function, path, digest(sorted(map(_source_digest, _source_files(module)))))


def _find_object(reference: str, folder: Path) -> FunctionObject:
    """Find a function that an earlier run was given as an object, if its module holds it."""
    module, _, name = reference[1:].partition(">:")
    if module not in sys.modules and not reference.startswith(NO_MODULE):
        _add_to_import_path(str(folder.resolve()))
        with suppress(Exception, SystemExit):
            import_module(module)
    if not callable(call := _attribute(sys.modules.get(module), name)):
        message = "the function {name} was passed from Python, and cannot be loaded again"
        hint = (
            "Pass it again from Python: `gaugeline.resume(run, target=…, metrics=…)` finishes a run, and"
            " `gaugeline.rescore(run, metrics=…)` scores its answers."
        )
        raise InputError(message, code="function_not_loadable", name=name, hint=hint)
    return FunctionObject(call)


def check_arguments(reference: str, call: Callable[..., Any], *positional: str, keywords: Collection[str] = ()) -> None:
    """Raise InputError unless the function accepts arguments with these names."""
    try:
        inspect.signature(call, follow_wrapped=False).bind(*positional, **dict.fromkeys(keywords))
    except TypeError as error:
        arguments = ", ".join([*positional, *(f"{name}=…" for name in keywords)])
        reference = reference.rpartition(":")[2] if was_object(reference) else reference
        message = "{reference} cannot be called with ({arguments}): {cause}"
        raise InputError(
            message, code="wrong_function_arguments", reference=reference, arguments=arguments, cause=error
        ) from None
    except ValueError:
        pass  # compiled code may have no signature


def forget_functions() -> None:
    """Make the next load read users' files again, so that a notebook never tests code that was since edited."""
    if not _added_folders:
        return
    for name, module in list(sys.modules.items()):
        if name not in _modules_before and (file := _user_file(module)):
            del sys.modules[name]
            with suppress(OSError):
                Path(cache_from_source(file)).unlink()  # it would hide an edit of the same size and second
    for folder in _added_folders:
        if folder in sys.path:
            sys.path.remove(folder)
    _added_folders.clear()


def error_location(error: BaseException, path: Path | None) -> Location | None:
    """Return the line of a user's file at which an exception was raised."""
    if isinstance(error, SyntaxError) and error.filename:
        return Location(error.filename, error.lineno)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename) == path]
    return Location(frames[-1].filename, frames[-1].lineno) if frames else None


def _add_to_import_path(folder: str) -> None:
    if not _added_folders:
        invalidate_caches()  # the import system may not have seen a new file yet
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
