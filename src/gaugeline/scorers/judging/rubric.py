"""A rubric: the one file that instructs both a judge and people."""

import re
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from gaugeline.core.errors import InputError, Location, Problems, suggest
from gaugeline.core.files import expand_user
from gaugeline.core.jsonio import digest
from gaugeline.core.options import Options, Text, as_list, as_written, validate
from gaugeline.core.yaml_file import KeyPath, YamlFile
from gaugeline.lib.text.patterns import lazy_re
from gaugeline.lib.text.tokens import is_chinese
from gaugeline.scorers.judging.scale import Scale

Language = Literal["en", "zh"]
Need = Literal["reference", "context", "images", "turns", "complaint"]

LANGUAGES: tuple[Language, ...] = ("en", "zh")
BUILT_IN = Path(__file__).parent / "rubrics"

_NAMES_THE_REFERENCE = lazy_re(
    r"\breference\b|(?:expected|gold|ideal) (?:answer|output)|ground.truth"
    r"|(?:参考|标准|期望|预期)(?:答案|回答|输出|摘要|译文)",
    re.I,
)


def language_of(text: str) -> Language:
    return "zh" if is_chinese(text[:2000]) else "en"


def _codes(value: Any) -> Any:
    if isinstance(value, dict):
        return {code: meaning or "" for code, meaning in value.items()}
    codes: dict[str, Any] = {}
    for item in as_list(value):
        codes |= _codes(item) if isinstance(item, dict) else {str(as_written(item)): ""}
    return codes


def _sentences(value: Any) -> Any:
    """YAML takes an unquoted `- Tone: friendly` for a mapping."""
    return [
        ": ".join(*item.items()) if isinstance(item, dict) and list(map(type, item.values())) == [str] else item
        for item in as_list(value)
        if item is not None
    ]


Sentences = Annotated[list[Text], BeforeValidator(_sentences)]


class Example(Options):
    input: Text = ""
    answer: Text
    evidence: Sentences = Field(default_factory=list)
    """What the label rests on: documents, the reference, or a remark."""
    label: Text
    reason: Text = ""


class Rubric(Options):
    metric: Text = Field(min_length=1)
    scope: Sentences = Field(min_length=1)
    label_values: list[Any] | dict[str, Any]
    pass_rule: Sentences = Field(min_length=1)
    fail_rule: Sentences = Field(min_length=1)
    tie_breaker: Sentences = Field(default_factory=list)
    reasons: Annotated[dict[str, Text], BeforeValidator(_codes)] = Field(default_factory=dict)
    """Codes for a failure, each perhaps with its meaning."""
    examples: list[Example] = Field(default_factory=list)
    pass_at: Text | None = None
    """The lowest label that passes. By default all above the middle of the scale do."""
    reference: bool | None = None
    """Whether the judge sees the reference. By default it does if the rubric speaks of one."""
    needs: Annotated[list[Need], BeforeValidator(as_list)] = Field(default_factory=list)
    """It applies only to cases that have these."""
    language: Language | None = None
    """Of the judge's prompt. By default that of the rules."""

    @field_validator("label_values", mode="plain")
    @classmethod
    def _several(cls, value: Any) -> Any:
        if not isinstance(value, list | dict):
            raise ValueError("should be a list, as in [pass, fail]")
        return value

    @cached_property
    def scale(self) -> Scale:
        return Scale.of(self.label_values, self.pass_at)

    @cached_property
    def written_in(self) -> Language:
        return self.language or language_of(self._rules)

    @cached_property
    def shows_reference(self) -> bool:
        if self.reference is not None:
            return self.reference
        return "reference" in self.needs or bool(_NAMES_THE_REFERENCE.search(self._rules))

    @cached_property
    def digest(self) -> str:
        """Its version. Comments and layout do not count."""
        return digest([self.model_dump(exclude_defaults=True), list(self.label_values), list(self.reasons)])[:16]

    def holds(self, asked: str, answer: str) -> bool:
        """Whether this is one of its examples, spacing aside."""
        said = answer.split() if self.examples else None
        return any(each.answer.split() == said and each.input.split() in ([], asked.split()) for each in self.examples)

    @property
    def _rules(self) -> str:
        return "\n".join([*self.scope, *self.pass_rule, *self.fail_rule, *self.tie_breaker])


def read_rubric(path: Path) -> Rubric:
    file = YamlFile(path)
    if not isinstance(file.data, dict):
        hint = "`gaugeline rubric copy NAME --out FILE` writes one to start from."
        raise InputError("this is not a rubric: it holds no `key: value` lines", where=Location(path), hint=hint)

    def locate(keys: KeyPath) -> Location:
        return file.places.get(keys) or locate(keys[:-1])

    filled = {key: value for key, value in file.data.items() if value is not None}
    rubric = validate(Rubric, filled, subject="the rubric", locate=locate, folder=path.parent)
    try:
        names = [label.name for label in rubric.scale.labels]
    except ValueError as error:
        raise InputError(f"the rubric: label_values: {error}", where=locate(("label_values",))) from None
    problems = Problems()
    for index, example in enumerate(rubric.examples):
        if rubric.scale.find(example.label) is None:
            message = f"the rubric: the example's label {example.label!r} is not in label_values"
            problems.add(InputError(message, hint=suggest(example.label, names)), locate(("examples", index, "label")))
    problems.raise_any()
    return rubric


def built_in_names() -> list[str]:
    return sorted(path.name.removesuffix(".en.yaml") for path in BUILT_IN.glob("*.en.yaml"))


def built_in_path(name: str, language: Language) -> Path:
    if name not in built_in_names():
        raise InputError(f"there is no built-in rubric {name!r}", hint=suggest(name, built_in_names()))
    return BUILT_IN / f"{name}.{language}.yaml"


@cache
def built_in(name: str, language: Language) -> Rubric:
    return read_rubric(built_in_path(name, language))


def find_rubric(name: str, folder: Path, language: Language | None) -> dict[Language, Rubric]:
    """By the language of a case: a file serves both, and a built-in rubric has a text for each."""
    path = folder / expand_user(name)
    if path.is_file():
        rubric = read_rubric(path)
        return dict.fromkeys(LANGUAGES, Rubric(**dict(rubric) | {"language": language}) if language else rubric)
    if re.search(r"[/\\.]", name):
        raise InputError(f"there is no file {name!r} (paths are relative to the suite)")
    return {each: built_in(name, language or each) for each in LANGUAGES}
