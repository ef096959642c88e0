"""Compiles regular expressions: this package's on first use, and users' within safe limits."""

import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any, cast

from gaugeline.core.errors import InputError
from gaugeline.core.messages import msg
from gaugeline.lib.text.normalize import CJK, excerpt

if TYPE_CHECKING:
    import regex

MAX_UNROLLED = 100_000  # the compiler writes out counted repeats, so a short pattern could fill the memory

_METHODS = ("search", "match", "fullmatch", "findall", "finditer", "sub", "subn", "split")


class _LazyPattern:
    """Stands in for a compiled pattern. The first call puts the real methods in place, so later ones cost no more."""

    def __init__(self, pattern: str, flags: int) -> None:
        self.pattern, self._flags = pattern, flags
        for name in _METHODS:
            setattr(self, name, partial(self._compile_and_call, name))

    def _compile_and_call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        compiled = re.compile(self.pattern, self._flags)
        for name in _METHODS:
            setattr(self, name, getattr(compiled, name))
        return getattr(compiled, method)(*args, **kwargs)


def lazy_re(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """Return a pattern that is compiled when first used, so that a scorer never waits for another scorer's patterns."""
    return cast(re.Pattern[str], _LazyPattern(pattern, flags))


Rewrites = Mapping[str, str | Callable[[re.Match[str]], str]]  # what replaces each pattern
_compiled = cache(re.compile)  # the cache of `re` itself would forget them among users' patterns


def rewrite(text: str, rewrites: Rewrites) -> str:
    """Apply each replacement in turn."""
    for pattern, replacement in rewrites.items():
        text = _compiled(pattern).sub(replacement, text)
    return text


_TOKEN = lazy_re(r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*+\]?|\{(\d{1,12})(?:,\d*)?\}|.", re.S)
_BOUNDARY = rf"(?:\b|(?<=[{CJK}])|(?=[{CJK}]))"


@lru_cache(maxsize=1024)
def compile_pattern(pattern: str, ignore_case: bool) -> "regex.Pattern[str]":
    r"""Compile a user's pattern, or raise InputError.

    Each Chinese character is a word to `\b`, so that `\b42\b` finds 答案是42.
    """
    import regex

    tokens = list(_TOKEN.finditer(pattern))
    if _unrolled_size(tokens) > MAX_UNROLLED:
        raise _invalid(pattern, msg("with its counted repeats written out, it has over {n:,} parts", n=MAX_UNROLLED))
    widened = "".join(_BOUNDARY if token[0] == r"\b" else token[0] for token in tokens)
    flags = regex.IGNORECASE if ignore_case else 0
    try:
        compiled = regex.compile(pattern, flags)  # as typed, so that an error gives the right position
        return compiled if widened == pattern else regex.compile(widened, flags)
    except (regex.error, RecursionError, OverflowError, KeyError) as error:
        raise _invalid(pattern, str(error)) from None


def _invalid(pattern: str, cause: str) -> InputError:
    message = "{text} is not a valid pattern: {cause}"
    return InputError(message, code="invalid_pattern", text=excerpt(pattern), cause=cause)


def _unrolled_size(tokens: list[re.Match[str]]) -> int:
    """Return how many parts the pattern has once its counted repeats are written out."""
    open_groups, last = [0], 0
    for token in tokens:
        if token[0] == "(":
            open_groups.append(0)
            continue
        if token[1]:
            last *= max(int(token[1]) - 1, 0)
        else:
            last = open_groups.pop() if token[0] == ")" and len(open_groups) > 1 else 1
        open_groups[-1] += last
    return sum(open_groups)
