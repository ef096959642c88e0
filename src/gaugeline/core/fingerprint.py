"""Hash a function object by what decides its results, since a function from a notebook has no file to hash."""

import copyreg
import dis
import hashlib
import inspect
import secrets
import sys
import sysconfig
from array import array
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import chain, islice
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from pydantic import BaseModel

MAX_VALUES = 200_000
MAX_ARRAY_BYTES = 64 * 2**20

_BATCH = 1_000
_SCALARS = (type(None), bool, int, float, complex, str, bytes)
_IMMUTABLE = (tuple, frozenset, CodeType, FunctionType, MethodType, ModuleType, partial, type, PurePath)
_PICKLE_METHODS = ("__reduce__", "__reduce_ex__", "__getstate__")
_LIBRARY_FOLDERS = (Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1])


class Fingerprint(NamedTuple):
    """Two digests, which are the same in every process that defines the function alike."""

    source: str  # of the code, and of the constants that it refers to
    state: str  # of the content of the lists, dictionaries and objects that it refers to


def fingerprint(function: Callable[..., Any]) -> Fingerprint:
    """Hash a function's code, defaults, closure values and the globals that it names, and so on for each of those.

    Installed libraries count only by name. Past the limits the state is random, so that it is never taken for another.
    """
    source, state = hashlib.sha256(), hashlib.sha256()
    for value, is_mutable in _walk(function):
        (state if is_mutable else source).update(_encode(value))
    return Fingerprint(source.hexdigest()[:32], state.hexdigest()[:32])


def _walk(function: Callable[..., Any]) -> Iterator[tuple[Any, bool]]:
    """Yield each value that the function refers to, and whether it is inside a list, a dictionary or an object."""
    # Breadth first and in batches, so that one huge value cannot crowd out the prompt beside it.
    waiting: deque[tuple[Iterator[Any], bool]] = deque([(iter([function]), False)])
    seen: dict[int, tuple[int, Any]] = {}  # holds the values too, so that no id is used again
    values_left, bytes_left = MAX_VALUES, MAX_ARRAY_BYTES
    while waiting and values_left > 0:
        values, inside_mutable = waiting.popleft()
        batch: list[Any] = []
        with suppress(Exception):  # a user's object may fail in any way when it is read
            batch.extend(islice(values, _BATCH))
        if len(batch) == _BATCH:
            waiting.append((values, inside_mutable))
        values_left -= len(batch)
        for value in batch:
            is_mutable = inside_mutable and not isinstance(value, CodeType)
            yield value, is_mutable
            if type(value) in _SCALARS:
                continue
            if id(value) in seen:
                yield seen[id(value)][0], True
                continue
            if type(value) not in (tuple, frozenset):  # whether equal constants are one object is up to the compiler
                seen[id(value)] = len(seen), value
            bytes_left -= (size := _array_bytes(value))
            if bytes_left >= 0 or not size:
                waiting.append((_parts(value), is_mutable or not isinstance(value, _IMMUTABLE)))
    if waiting or bytes_left < 0:
        yield secrets.token_hex(), True


def _encode(value: Any) -> bytes:
    kind = type(value)
    if kind not in _SCALARS:
        return _name(kind).encode()
    if kind is bytes:
        data: bytes = value
    else:  # an integer may be too long for `repr`
        data = (value if kind is str else hex(value) if kind is int else repr(value)).encode(errors="surrogatepass")
    return b"%s:%d:%s" % (kind.__name__.encode(), len(data), data)


def _array_bytes(value: Any) -> int:
    if _is_vector(value):
        return 8 * len(value)
    with suppress(Exception):
        return int(value.nbytes) if hasattr(type(value), "nbytes") else 0
    return 0


def _is_vector(value: Any) -> bool:
    """An embedding counts as an array, or an index of a hundred passages would use up MAX_VALUES."""
    return type(value) is list and bool(value) and type(value[0]) is float


def _parts(value: Any) -> Iterator[Any]:
    """Yield the values that make up a value."""
    if isinstance(value, CodeType):
        yield from (value.co_code, value.co_consts, value.co_names, value.co_varnames[: value.co_argcount])
    elif isinstance(value, FunctionType):
        yield from _function_parts(value)
    elif isinstance(value, MethodType):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, partial):
        yield from (value.func, value.args, tuple(value.keywords.items()))
    elif isinstance(value, property | cached_property | staticmethod | classmethod):
        yield from (getattr(value, name, None) for name in ("fget", "func", "__func__"))
    elif isinstance(value, ModuleType | PurePath):
        yield value.__name__ if isinstance(value, ModuleType) else str(value)
    elif isinstance(value, type):
        yield _name(value)
        if _is_users(value.__module__):
            yield value.__bases__
            yield from (item for item in vars(value).items() if callable(item[1]) or not item[0].startswith("__"))
            if issubclass(value, BaseModel):
                yield from _schema_parts(value)
    elif _is_vector(value) and set(map(type, value)) == {float}:
        yield array("d", value).tobytes()
    elif type(value) in (list, tuple, dict):
        yield len(value)
        yield from chain.from_iterable(value.copy().items()) if isinstance(value, dict) else value
    elif isinstance(value, set | frozenset):
        yield from sorted(value, key=repr)
    else:
        yield from _object_parts(value)


def _schema_parts(model: type[BaseModel]) -> Iterator[Any]:
    """Yield a model's description and own fields. As the schema of a structured output, they are part of the prompt."""
    yield model.__doc__
    for name in inspect.get_annotations(model):
        if field := model.model_fields.get(name):
            yield name, field.annotation, field.description, field.alias, field.default, tuple(field.metadata)


def _function_parts(function: FunctionType) -> Iterator[Any]:
    used = []
    if _is_users(function.__globals__.get("__name__")):
        yield from (function.__code__, function.__defaults__, tuple((function.__kwdefaults__ or {}).items()))
        used += [function.__globals__[name] for name in _globals_in(function.__code__) if name in function.__globals__]
        imported = (name for code in _nested(function.__code__) for name in _arguments_of(code, "IMPORT_NAME"))
        used += [module for name in imported if (module := sys.modules.get(name)) and _is_users(name)]
    else:
        yield _name(function)
    for cell in function.__closure__ or ():  # a library's decorator holds the user's function here
        with suppress(ValueError):  # the variable has no value yet
            used.append(cell.cell_contents)
    names = sorted({name for code in _nested(function.__code__) for name in code.co_names})
    modules: list[ModuleType] = []
    for value in used:
        yield value
        if isinstance(value, ModuleType) and _is_users(value.__name__) and value not in modules:
            modules.append(value)
            used += [vars(value)[name] for name in names if name in vars(value)]  # as in `app.bot.answer(...)`


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _arguments_of(code: CodeType, *operations: str) -> Iterator[str]:
    return (each.argval for each in dis.get_instructions(code) if each.opname in operations)


def _globals_in(code: CodeType) -> list[str]:
    return [name for each in _nested(code) for name in _arguments_of(each, "LOAD_GLOBAL", "LOAD_NAME")]


def _object_parts(value: Any) -> Iterator[Any]:
    """Yield what pickle would save, except for a library object's plumbing."""
    kind = type(value)
    held = getattr(value, "__dict__", {})
    yield from (kind, held.get("__wrapped__"))
    attributes = {name: each for name, each in held.items() if not _is_library_cache(kind, name)}
    if isinstance(value, BaseModel):  # as the steps of a LangChain chain are
        yield from (attributes, value.__pydantic_extra__, value.__pydantic_private__, value.model_fields_set)
        return
    if held and all(getattr(kind, name) is getattr(object, name) for name in _PICKLE_METHODS):
        yield {name: each for name, each in attributes.items() if not _is_plumbing(kind, name, each)}
        if not isinstance(value, (list, dict, *_SCALARS)):
            return
    reduced = copyreg.dispatch_table[kind](value) if kind in copyreg.dispatch_table else value.__reduce_ex__(4)
    for part in [reduced] if isinstance(reduced, str) else reduced:
        yield list(part) if isinstance(part, Iterator) else part


def _is_plumbing(kind: type, name: str, value: Any) -> bool:
    """Return whether an attribute is private to a library, and holds another's machinery, such as a socket.

    Data and its own objects count: that is where a LlamaIndex engine keeps its prompts and its retriever.
    """
    if not name.startswith("_") or _is_users(kind.__module__):
        return False
    if _package(kind) in sys.stdlib_module_names:
        return True
    held: Any = type(value)
    # Data is compared by content, as a URL is. A defaultdict is where a library tallies its calls.
    is_data = held.__eq__ is not object.__eq__ and held is not defaultdict
    return not (is_data or _package(held) in ("builtins", "functools", _package(kind)) or _is_users(held.__module__))


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _is_library_cache(kind: type, name: str) -> bool:
    """Return whether a library computes this attribute at its first use. Using an object makes no new version."""
    if name == "_platform":  # the clients of OpenAI and Anthropic fill it in at their first call
        return not _is_users(kind.__module__)
    found = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)
    return isinstance(found, cached_property) and not _is_users(found.func.__module__)


def _name(value: type | FunctionType) -> str:
    return value.__qualname__ if _is_users(value.__module__) else f"{value.__module__}.{value.__qualname__}"


def _is_users(module: str | None) -> bool:
    """Return whether a module is the user's own, as a notebook is, and neither Python's nor an installed package's."""
    if module == "__main__" or module not in sys.modules:
        return True
    file = getattr(sys.modules[module], "__dict__", {}).get("__file__")
    return _is_users_file(file) if isinstance(file, str) else hasattr(sys.modules[module], "__path__")


@cache
def _is_users_file(file: str) -> bool:
    return "-packages" not in file and not any(map(Path(file).is_relative_to, _LIBRARY_FOLDERS))


def names_read(function: Callable[..., Any]) -> set[str]:
    """Return the names that a function looks up in its arguments, as in `case.city` or `case["city"]`."""
    names = set()
    for code in (value for value, _ in _walk(function) if isinstance(value, CodeType)):
        arguments = {*code.co_varnames[: code.co_argcount], *code.co_freevars} - {"self"}
        after_argument = False
        for each in dis.get_instructions(code):
            if each.opname.startswith(("LOAD_FAST", "LOAD_DEREF", "STORE_FAST_LOAD")):
                after_argument = (each.argval[-1] if isinstance(each.argval, tuple) else each.argval) in arguments
            elif each.argval not in ("get", "fields"):
                if after_argument and each.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_CONST"):
                    names.add(str(each.argval))
                after_argument = False
    return names
