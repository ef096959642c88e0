"""One options model serves a command, a Python function and a request body."""

import inspect
from dataclasses import dataclass

import pytest
from cyclopts import App
from pydantic import BaseModel, ValidationError

from gaugeline.core.parameters import body_options, command_options, keyword_options, option


@dataclass(frozen=True, kw_only=True)
class CopyOptions:
    per_case: int = option(1, "How many copies.")
    where: dict[str, str] | None = option(None, "Which cases get --per-case copies.")
    folder: str | None = option(None, "Where they go.")


@keyword_options
def copy_cases(dataset: str, *, options: CopyOptions, workspace: str = "default") -> tuple:
    """Copy cases."""
    return dataset, options, workspace


def test_a_function_takes_and_shows_the_fields_as_keywords():
    assert copy_cases("a", per_case=2, workspace="w") == ("a", CopyOptions(per_case=2), "w")
    assert list(inspect.signature(copy_cases).parameters) == ["dataset", "per_case", "where", "folder", "workspace"]
    assert "\n    where: Which cases get `per_case` copies." in copy_cases.__doc__
    with pytest.raises(TypeError, match=r"unexpected keyword argument 'percase'\. Did you mean 'per_case'"):
        copy_cases("a", percase=2)


def test_a_command_may_give_a_field_another_type(capsys):
    @command_options
    def copy(dataset: str, *, options: CopyOptions, where: str = "") -> tuple:
        """Copy cases."""
        return copy_cases(dataset, options=options, where=dict([where.split("=")]))

    app = App(default_command=copy, result_action="return_value")
    assert app(["a", "--per-case", "3", "--where", "k=v"])[1] == CopyOptions(per_case=3, where={"k": "v"})
    app(["--help"])
    assert "Which cases get --per-case copies." in capsys.readouterr().out


def test_a_body_gets_the_fields_that_it_does_not_exclude():
    @body_options(CopyOptions, exclude=["folder"])
    class Copy(BaseModel, extra="forbid"):
        dataset: str

    assert dict(Copy(dataset="a", per_case="2")) == {"dataset": "a", "per_case": 2, "where": None}
    assert Copy.model_json_schema()["properties"]["per_case"]["description"] == "How many copies."
    with pytest.raises(ValidationError):
        Copy(dataset="a", folder=".")
