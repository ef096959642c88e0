"""The checks of a metric or a case. One that is not understood is an error, never a pass."""

from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from gaugeline.core.case import Case
from gaugeline.core.errors import InputError, suggest
from gaugeline.core.jsonio import Json, dumps, loads
from gaugeline.core.options import validation_error
from gaugeline.lib.text.normalize import excerpt
from gaugeline.scorers.base import list_column
from gaugeline.scorers.checks.ifeval import INSTRUCTIONS, arguments_of
from gaugeline.scorers.checks.kinds import Check, Condition, Length, in_language
from gaugeline.scorers.checks.objects import CheckObject
from gaugeline.scorers.checks.typed import read_typed

MAX_TYPED = 5_000  # characters in one check typed as text
IFEVAL_COLUMNS = ("instruction_id_list", "kwargs")

Model = TypeVar("Model", bound=BaseModel)


def written_checks(case: Case) -> list[Any]:
    """Its `checks`, and the instructions in IFEval's columns."""
    ids, arguments = (list_column(case, column) for column in IFEVAL_COLUMNS)
    if ids and arguments and len(ids) != len(arguments):
        raise InputError(f"`instruction_id_list` has {len(ids)} items, but `kwargs` has {len(arguments)}")
    return case.checks + [
        {"id": each, "kwargs": given} for each, given in zip(ids, arguments or [{}] * len(ids), strict=False)
    ]


def read_checks(written: list[Any]) -> list[Check]:
    return [check for each in written for check in _read(dumps(each))]


def length_limits(case: Case) -> list[Length]:
    """Among those of the case's checks that can be read."""
    limits = []
    for each in case.checks:
        with suppress(InputError):
            limits += [check for check in read_checks([each]) if isinstance(check, Length)]
    return limits


@lru_cache(maxsize=2048)
def _read(as_json: str) -> list[Check]:
    written = loads(as_json)
    if isinstance(written, dict) and "id" in written:
        nested = written.pop("kwargs", None) or {}
        if not isinstance(nested, dict):
            raise InputError(f"the `kwargs` of {excerpt(str(written['id']))} must be an object")
        return [_instruction(str(written.pop("id")), written | nested)]
    if isinstance(written, dict):
        checks = list(_validated(CheckObject, written, "a check").checks())
    elif not isinstance(written, str) or len(written) > MAX_TYPED:
        raise InputError(f"a check must be an object, or a text of at most {MAX_TYPED:,} characters")
    else:
        checks = [_instruction(written, {})] if written in INSTRUCTIONS else list(read_typed(written))
    if not checks:
        raise InputError(f"the check {excerpt(as_json)} demands nothing")
    return checks


def _instruction(name: str, given: Json) -> Check:
    if name not in INSTRUCTIONS:
        raise InputError(f"there is no instruction {excerpt(name)}", hint=suggest(name[:100], INSTRUCTIONS))
    # Some copies of IFEval list every argument for every instruction, with null for those that it does not take.
    given = {key: value for key, value in given.items() if value is not None}
    arguments = dict(_validated(arguments_of(name), given, f"the instruction {name!r}"))
    if "language" in arguments:
        in_language(arguments["language"])
    demand = f"{name} {excerpt(dumps(arguments))}" if arguments else name
    return Condition(name, demand, partial(INSTRUCTIONS[name], **arguments))


def _validated(model: type[Model], data: Json, subject: str) -> Model:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise validation_error(error.errors()[-1], model, subject) from None
