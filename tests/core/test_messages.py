import copy
import json
import pickle
from pathlib import Path

import pytest
from pydantic import BaseModel, Field, field_validator

from gaugeline.core.errors import InputError, InputErrors, Location, NotFound, suggest
from gaugeline.core.keys import KeyHider
from gaugeline.core.messages import Renderer, Translatable, as_field, as_flag, msg, naming_options, pack, unpack
from gaugeline.core.options import Options, validate
from gaugeline.ui.translation import Translator

chinese = Translator("zh").gettext


@pytest.mark.parametrize(
    ("pattern", "value", "text"),
    [
        ("{x!r}", "a", "'a'"),
        ("{x!r}", Path("a"), "'a'"),
        ("{x:,}", 1200, "1,200"),
        ("{x:# case is|# cases are}", 1, "1 case is"),
        ("{x:# case is|# cases are}", 1200, "1,200 cases are"),
        ("{x!r:list}", iter("ab"), "'a', 'b'"),
        ("{x:list}", {"a": 1}, "a"),
        ("{x}", "{x} {option.limit}", "{x} {option.limit}"),
        ('{"a": {x}} ${NAME} {{ input }}', 1, '{"a": 1} ${NAME} {{ input }}'),
    ],
)
def test_placeholders_are_filled_once_and_other_braces_stay(pattern, value, text):
    assert msg(pattern, x=value) == text


def test_an_error_has_a_code_and_parameters_that_its_hint_shares():
    error = NotFound("no run {name!r}", code="unknown_run", name="a", where=Location("s.yaml", 3), hint="Make {name}.")
    assert (error.code, error.params, error.message) == ("unknown_run", {"name": "a"}, "no run 'a'")
    assert str(error) == "s.yaml:3: no run 'a'\n  Make a."


def test_an_error_without_a_code_is_never_read_as_a_pattern():
    plain = InputError("bad {name} {option.limit}", hint="Try {name}.")
    assert (plain.code, plain.params, str(plain)) == ("invalid_input", {}, "bad {name} {option.limit}\n  Try {name}.")
    wrapped = InputError("{name}: {cause}", code="wrapped", name="a", cause=plain.message, hint=plain.hint)
    assert str(wrapped) == "a: bad {name} {option.limit}\n  Try {name}."


def test_context_is_added_to_a_copy_that_keeps_its_class_and_code():
    error = NotFound("no run {name}", code="unknown_run", name="a")
    outer = error.within("case {id}", id=7)
    assert (type(outer), outer.code, outer.params) == (NotFound, "unknown_run", {"id": 7, "name": "a"})
    assert (outer.message, error.message) == ("case 7: no run a", "no run a")


def test_each_interface_names_an_option_its_own_way():
    message = msg("Raise {option.max_cost}.")
    assert message == "Raise max_cost=."
    assert Renderer(as_flag).render(message) == "Raise --max-cost."
    assert Translator("en").gettext(message) == "Raise “Max cost”."
    assert Translator("en").with_labels({"max_cost": "Budget"}).gettext(message) == "Raise “Budget”."
    with naming_options(as_field):
        assert str(InputError("too dear", code="too_dear", hint=message)) == "too dear\n  Raise `max_cost`."


def test_keys_are_hidden_in_parameters_and_the_message_stays_translatable(monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "sk-1234\\5678")
    inner = InputError("{value!r}", code="bad", value={"a": ["sk-1234\\5678"]}, hint=suggest("?", ["sk-1234\\5678"]))
    hidden = InputErrors([inner, inner]).map_text(KeyHider())
    assert "1234" not in repr((str(hidden), hidden.args, hidden.params, hidden.errors[0].params))
    assert chinese(hidden.errors[0].hint) == "可选值：${MY_API_KEY}。"
    assert KeyHider()(msg("sk-{rest}", rest="1234\\5678")) == "${MY_API_KEY}"


class Result(BaseModel):
    warnings: list[Translatable]


def stored_in_a_model(message):
    return Result.model_validate_json(Result(warnings=[message]).model_dump_json(round_trip=True)).warnings[0]


@pytest.mark.parametrize(
    "restored",
    [
        copy.deepcopy,
        stored_in_a_model,
        lambda message: unpack(json.loads(json.dumps(pack(message)))),
        lambda message: pickle.loads(pickle.dumps(InputError(message, code="any"))).message,
    ],
)
def test_a_message_can_be_translated_after_it_was_stored(restored):
    message = msg("{context}: {cause}", context="Versions", cause=suggest("?", ["a", "b"]))
    assert chinese(restored(message)) == "Versions：可选值：a、b。"


def test_a_model_shows_a_message_as_plain_english():
    result = Result(warnings=[suggest("a", ["A"]), "plain"])
    assert json.loads(result.model_dump_json()) == {"warnings": ["Did you mean 'A'?", "plain"]}
    for mode in ("validation", "serialization"):
        assert Result.model_json_schema(mode=mode)["properties"]["warnings"]["items"] == {"type": "string"}


def test_errors_from_pydantic_and_from_validators_are_translated():
    class Settings(Options):
        weight: float = Field(gt=0)
        name: str

        @field_validator("name")
        @classmethod
        def refuse(cls, name):
            raise ValueError(msg("is required"))

    with pytest.raises(InputErrors) as caught:
        validate(Settings, {"weight": 0, "name": ""}, subject="s", locate=lambda _: Location("s.yaml"), folder=Path())
    assert caught.value.errors[0].message == "s: weight: should be greater than 0"
    assert [chinese(each.message) for each in caught.value.errors] == ["s：weight：应大于 0", "s：name：不能缺少"]
