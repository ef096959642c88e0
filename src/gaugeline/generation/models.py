"""The results of generation, and the fields in which a generated case records how it was made."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from gaugeline.core.case import FIELDS, GENERATION_METHOD, GENERATION_MODEL, TRACE_FAILURE, Case
from gaugeline.core.dataset import DatasetVersion
from gaugeline.core.errors import Stopped
from gaugeline.core.jsonio import Json, digest
from gaugeline.core.messages import Translatable
from gaugeline.lib.tables.cells import parse_structure
from gaugeline.targets.builtin.recorded import COPIED

MODEL_MADE = "model-made"  # a tag
PARAPHRASE = "paraphrase"
FROM_DOCUMENT = "from_document"

_KNOWN_FIELDS = (*FIELDS, GENERATION_METHOD, GENERATION_MODEL, COPIED, "parent_source")


class NotGenerated(Exception):
    """A method cannot make a case. The message is a short reason, and the result counts each reason."""


def with_provenance(fields: Json, method: str, model: str | None = None) -> Json:
    """Return the fields with the method, and the model if any, recorded in tags and columns."""
    tags = dict.fromkeys([*fields.get("tags", ()), method, *([MODEL_MADE] if model else [])])
    return fields | {"tags": list(tags), GENERATION_METHOD: method} | ({GENERATION_MODEL: model} if model else {})


def make_variant(parent: Case, changes: Json, case_id: str, method: str, model: str | None = None) -> Json:
    """Return the parent's fields with `changes` applied. A change to None removes the field."""
    own = {"id": case_id, "parent": parent.id, "source": "synthetic" if model else "adversarial"}
    fields = parent.fields | changes | own | {"parent_source": parent.source}
    copied = [name for name, value in fields.items() if name not in _KNOWN_FIELDS and value is not None]
    fields[COPIED] = ", ".join(copied) or None
    return with_provenance({name: value for name, value in fields.items() if value is not None}, method, model)


def question_digest(fields: Json) -> str:
    """Hash what a case asks, so that duplicates get the same digest."""
    text = " ".join(fields.get("input", "").casefold().split())
    return digest([text, *map(fields.get, ("context", "history", "followups", "images", "task"))])


def has_expectation(case: Case) -> bool:
    """Return whether the case says anything about what a right answer is."""
    expectations = ("reference", "checks", "expected_calls", "instruction_id_list", TRACE_FAILURE)
    return case.kind == "negative" or any(map(case.fields.get, expectations))


def leaf_values(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Yield each text and number in a nested value or a JSON text, with the key that it is under."""
    value = parse_structure(value)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaf_values(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from leaf_values(item, name)
    elif value is not None and not isinstance(value, bool):
        yield name, str(value).strip()


class Generated(BaseModel, defer_build=True):
    """What `generate_cases` added to a draft."""

    dataset: str  # whose draft has the cases
    sources: int  # cases or passages that were looked at
    added: int
    made: dict[str, int]  # by method
    not_made: dict[str, dict[str, int]]  # by method and reason
    parents_added: int  # source cases that the dataset did not have yet
    waiting: int  # all changes in the draft
    skipped_files: dict[str, str]  # the reason for each
    usage: Json | None  # of the writer model
    warnings: list[Translatable]


class PartlyGenerated(Stopped):
    """Generation stopped early. `result` describes the cases that were added before that."""

    def __init__(self, message: str, result: Generated) -> None:
        hint = "The cases made so far are in the draft. Run the same command again to continue."
        super().__init__("{cause}", code="generation_stopped", cause=message, hint=hint)
        self.result = result


class Perturbed(BaseModel):
    """What `perturb_dataset` stored or wrote."""

    dataset: str  # the new version, or the file
    version: DatasetVersion | None
    parent: str
    seed: int
    cases: int  # without their variants
    variants: int
    kinds: dict[str, int]
    replaced: int  # earlier perturbed variants
    short: list[str]  # the cases with fewer variants than were asked for
