import json
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.errors import InputError, Location
from gaugeline.core.files import expand_user, read_text
from gaugeline.core.jsonio import Json, dumps
from gaugeline.core.yaml_file import YamlFile
from gaugeline.lib.text.json_answers import NotJsonError, find_json, parse_json
from gaugeline.scorers.base import Scorer, scorer

_REASON_OF_KEYWORD = {
    "required": "missing_field",
    "additionalProperties": "extra_field",
    "unevaluatedProperties": "extra_field",
    "type": "wrong_type",
}


def _read_schema(value: Any, info: ValidationInfo) -> Any:
    """The option holds the file's content, which so enters the signature."""
    if not isinstance(value, str):
        return json.loads(dumps(value))  # plain numbers, without their spelling
    inline = value.lstrip().startswith("{")
    path = Path((info.context or {}).get("folder", "")) / expand_user(value)
    if not inline and path.suffix.lower() in (".yaml", ".yml"):
        return json.loads(dumps(YamlFile(path).data or []))
    try:
        return parse_json(value if inline else read_text(path))
    except NotJsonError as error:
        raise InputError(f"the schema is not valid JSON: {error}", where=None if inline else Location(path)) from None


@scorer("json")
class ValidJson(Scorer):
    """Passes if the answer holds valid JSON that fits the schema. With no schema, it must be an object or an array."""

    version: ClassVar[int] = 2

    json_schema: Annotated[Json | None, BeforeValidator(_read_schema, json_schema_input_type=str | Json)] = Field(
        default=None, alias="schema"
    )
    """A JSON Schema, or the path of a JSON or YAML file that holds one."""
    strict: bool = False
    """The answer must be JSON and nothing else: no code fence, no preamble."""

    @model_validator(mode="after")
    def _schema_is_valid(self) -> Self:
        try:
            _ = self._validator
        except ValueError as error:
            cause = getattr(error, "message", error)
            raise ValueError(f"the schema is not valid at {_place(error)}: {cause}") from None
        return self

    @cached_property
    def _validator(self) -> Any:
        if self.json_schema is None:
            return None
        import jsonschema_rs

        return jsonschema_rs.validator_for(self.json_schema, offline=True, validate_formats=True)

    def score(self, case: Case, answer: Answer) -> Score:
        try:
            value = find_json(answer.output)
        except NotJsonError as error:
            cut_off = answer.finish_reason == "length" and error.reason == "invalid_json"
            return Score.fails("cut_off" if cut_off else error.reason, str(error))
        if self.strict:
            try:
                parse_json(answer.output.strip())
            except NotJsonError:
                return Score.fails("extra_text", "there is a code fence or other text around the JSON")
        if self._validator is None:
            is_structure = isinstance(value, dict | list)
            return Score.passes("valid") if is_structure else Score.fails("wrong_type", "not an object or an array")
        from jsonschema_rs import ValidationError

        try:
            self._validator.validate(value)
        except ValidationError as fault:
            keyword = str(fault.schema_path[-1]) if fault.schema_path else ""
            cause = fault.message if len(fault.message) < 300 else f"{fault.message[:100]}…{fault.message[-150:]}"
            return Score.fails(_REASON_OF_KEYWORD.get(keyword, "schema_mismatch"), f"{_place(fault)}: {cause}")
        except UnicodeError:
            return Score.fails("invalid_json", "a string holds half of a surrogate pair")
        return Score.passes("valid")


def _place(fault: Exception) -> str:
    return "/" + "/".join(map(str, getattr(fault, "instance_path", ())))
