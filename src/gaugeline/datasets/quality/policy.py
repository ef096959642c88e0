"""What `lint` demands of a dataset."""

from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from gaugeline.core.errors import Location
from gaugeline.core.options import Options, Texts, as_list, validate
from gaugeline.core.yaml_file import KeyPath, YamlFile

Check = Literal[
    "kinds",
    "negative",
    "adversarial",
    "tasks",
    "failure_modes",
    "references",
    "conflicting_references",
    "near_duplicates",
    "unchecked",
]
Checks = Annotated[list[Check], BeforeValidator(as_list)]
Kind = Literal["positive", "negative", "boundary"]


def _percent(value: object) -> object:
    if isinstance(value, float) and 0 < value < 1:
        raise ValueError(f"could be a fraction or a percentage: write {value * 100:g}% or {value:g}%")
    return value.strip().rstrip("%％") if isinstance(value, str) else value


Percent = Annotated[float, Field(ge=0, le=100), BeforeValidator(_percent)]


class Share(Options):
    min: Percent = 0
    max: Percent = 100

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min > self.max:
            raise ValueError("`min` is above `max`")
        return self


class Policy(Options):
    kinds: Annotated[list[Kind], BeforeValidator(as_list)] = Field(default=list(get_args(Kind)))
    negative: Share = Share(min=15)
    adversarial: Share = Share(min=5, max=10)
    cases_per_task: int = Field(default=1, ge=0)
    cases_per_failure_mode: int = Field(default=1, ge=0)
    similarity: Annotated[Percent, Field(ge=70)] = 90
    asked_with: Texts = Field(default_factory=list)
    """Other columns that are part of the question: cases that differ in one do not repeat each other."""
    warn: Checks = Field(default=["near_duplicates", "unchecked"])
    """Checks whose findings are shown, and do not fail."""
    skip: Checks = Field(default_factory=list)


def load_policy(path: Path) -> Policy:
    file = YamlFile(path)

    def locate(keys: KeyPath) -> Location:
        return file.places.get(keys) or locate(keys[:-1])

    return validate(
        Policy, {} if file.data is None else file.data, subject="the policy", locate=locate, folder=path.parent
    )
