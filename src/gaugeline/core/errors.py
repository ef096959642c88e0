"""Errors that say where, what is wrong and what to do. Their class decides the exit code."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

MAX_PROBLEMS_SHOWN = 40
MAX_ALIKE_SHOWN = 5  # so that a fault in every row does not crowd out the others


@dataclass(frozen=True, slots=True)
class Location:
    path: str | Path
    line: int | str | None = None  # counted from 1; or a place in words, such as "Sheet1!B7"

    def __str__(self) -> str:
        return str(self.path) if self.line is None else f"{self.path}:{self.line}"


class GaugelineError(Exception):
    exit_code = 1

    def __init__(self, message: str, *, where: Location | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.where = where
        self.hint = hint

    def __str__(self) -> str:
        place = f"{self.where}: " if self.where else ""
        return place + self.message + (f"\n  {self.hint}" if self.hint else "")


class Stopped(GaugelineError):
    """The work could not finish: a dead service, a refused key, a full disk. What was done is stored."""


class InputError(GaugelineError):
    """Bad input or usage. Nothing was changed."""

    exit_code = 2


class NotFound(InputError):
    """No stored thing has that name: none, at least, that the asker may know of."""


class Forbidden(GaugelineError):
    """The asker's role or token does not allow it. It is no InputError, since no other input would do."""

    exit_code = 2


class InputErrors(InputError):
    """Several problems, reported together."""

    def __init__(self, errors: list[GaugelineError], left_out: int = 0) -> None:
        lines = [str(error) for error in errors] + ([f"and {left_out:,} more problems"] if left_out else [])
        super().__init__("\n".join(lines))
        self.errors = errors
        self.left_out = left_out


class Problems:
    """Collects errors, so that a user can mend them all in one go."""

    def __init__(self) -> None:
        self.errors: list[GaugelineError] = []
        self.left_out = 0

    def __len__(self) -> int:
        return len(self.errors) + self.left_out

    def add(self, error: GaugelineError, where: Location | None = None) -> None:
        """`where` is for an error that has no place of its own."""
        if isinstance(error, InputErrors):
            self.left_out += error.left_out
            for each in error.errors:
                self.add(each, where)
            return
        error.where = error.where or where
        alike = [each for each in self.errors if each.message == error.message]
        if str(error) in map(str, alike):
            return
        if len(self.errors) >= MAX_PROBLEMS_SHOWN or len(alike) >= MAX_ALIKE_SHOWN:
            self.left_out += 1
        else:
            self.errors.append(error)

    @contextmanager
    def caught(self, where: Location | None = None) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.add(error, where)

    def raise_any(self) -> None:
        if len(self) == 1:
            raise self.errors[0]
        if self.errors:
            raise InputErrors(self.errors, self.left_out)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def nearest(word: str, choices: Iterable[str]) -> str | None:
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(word.lower(), by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str]) -> str | None:
    """A hint for a name that was not found: the nearest one, or else what there is to choose from."""
    names = list(choices)
    if match := nearest(word, names):
        return f"Did you mean {match!r}?"
    return f"Choose from: {', '.join(names[:30])}{', …' if len(names) > 30 else ''}." if names else None
