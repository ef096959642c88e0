"""What a generated case says of how it was made."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from gaugeline.core.case import FIELDS, GENERATION_METHOD, GENERATION_MODEL, TRACE_FAILURE, Case
from gaugeline.core.dataset import DatasetVersion
from gaugeline.core.errors import Stopped
from gaugeline.core.jsonio import Json, digest
from gaugeline.lib.tables.cells import parse_structure
from gaugeline.targets.builtin.recorded import COPIED

MODEL_MADE = "model-made"  # a tag
PARAPHRASE = "paraphrase"
FROM_DOCUMENT = "from_document"

_OURS = (GENERATION_METHOD, GENERATION_MODEL, COPIED, "parent_source")


class Unfit(Exception):
    """Why nothing was made, in words that a count can stand beside."""


def marked(fields: Json, method: str, model: str | None = None) -> Json:
    tags = dict.fromkeys([*fields.get("tags", ()), method, *([MODEL_MADE] if model else [])])
    return fields | {"tags": list(tags), GENERATION_METHOD: method} | ({GENERATION_MODEL: model} if model else {})


def variant(parent: Case, changes: Json, case_id: str, method: str, model: str | None = None) -> Json:
    """A change to None removes the field."""
    own = {"id": case_id, "parent": parent.id, "source": "synthetic" if model else "adversarial"}
    fields = parent.fields | changes | own | {"parent_source": parent.source}
    copied = [name for name, value in fields.items() if name not in (*FIELDS, *_OURS) and value is not None]
    fields[COPIED] = ", ".join(copied) or None
    return marked({name: value for name, value in fields.items() if value is not None}, method, model)


def asked(fields: Json) -> str:
    """The same for twins."""
    text = " ".join(fields.get("input", "").casefold().split())
    return digest([text, *map(fields.get, ("context", "history", "followups", "images", "task"))])


def expects_something(case: Case) -> bool:
    expectations = ("reference", "checks", "expected_calls", "instruction_id_list", TRACE_FAILURE)
    return case.kind == "negative" or any(map(case.fields.get, expectations))


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Each text and number within a value, or within the JSON that it spells, with the key that it is under."""
    value = parse_structure(value)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, name)
    elif value is not None and not isinstance(value, bool):
        yield name, str(value).strip()


class Generated(BaseModel, defer_build=True):
    dataset: str  # whose draft has the cases
    sources: int  # cases or passages that were looked at
    added: int
    made: dict[str, int]  # by method
    not_made: dict[str, dict[str, int]]  # by method and reason
    parents_added: int  # that the dataset did not have
    waiting: int  # all changes in the draft
    skipped_files: dict[str, str]  # and why
    usage: Json | None  # of the model that wrote
    warnings: list[str]


class PartlyGenerated(Stopped):
    def __init__(self, message: str, result: Generated) -> None:
        super().__init__(message, hint="What was made is kept. The same command goes on from there.")
        self.result = result


class Perturbed(BaseModel):
    dataset: str  # the new version, or the file
    version: DatasetVersion | None
    parent: str
    seed: int
    cases: int  # without their variants
    variants: int
    kinds: dict[str, int]
    replaced: int  # earlier perturbed variants
    short: list[str]  # the cases with fewer variants than were asked for
