"""Lists and copies the built-in rubrics. This is apart from `service` so that it loads no statistics."""

from pathlib import Path

from pydantic import BaseModel

from gaugeline.core.errors import InputError
from gaugeline.core.files import expand_user
from gaugeline.scorers.defaults import built_in_metrics
from gaugeline.scorers.judging.rubric import LANGUAGES, Language, built_in_names, built_in_path, built_in_rubric


class RubricInfo(BaseModel):
    name: str
    scope: str
    labels: list[str]
    needs: list[str]
    metrics: list[str]  # the built-in metrics that use it


class Rubrics(BaseModel):
    rubrics: list[RubricInfo]


class CopiedRubric(BaseModel):
    name: str
    language: Language
    path: str


def list_rubrics(*, language: Language = "en") -> Rubrics:
    """List the built-in rubrics, with their text in `language`: "en" or "zh"."""
    _check_language(language)
    metrics, rubrics = built_in_metrics(), []
    for name in built_in_names():
        rubric = built_in_rubric(name, language)
        labels = [label.name for label in rubric.scale.labels]
        users = [metric for metric, spec in metrics.items() if spec.get("rubric") == name]
        scope = " ".join(rubric.scope)
        rubrics.append(RubricInfo(name=name, scope=scope, labels=labels, needs=list(rubric.needs), metrics=users))
    return Rubrics(rubrics=rubrics)


def copy_rubric(name: str, *, out: str | Path, language: Language = "en") -> CopiedRubric:
    """Write the built-in rubric `name`, in `language`, to the new file `out`.

    An existing file is never replaced, since it may hold an edited rubric.
    """
    _check_language(language)
    text, path = built_in_path(name, language).read_bytes(), expand_user(out)
    if path.exists():
        hint = "Name a new file with {option.out}."
        raise InputError("the file already exists", code="rubric_file_exists", where=path, hint=hint)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text)
    except OSError as error:
        message = "cannot write the file: {cause}"
        raise InputError(message, code="rubric_not_written", cause=error.strerror, where=path) from None
    return CopiedRubric(name=name, language=language, path=str(path))


def _check_language(language: str) -> None:
    if language not in LANGUAGES:
        message = "there are no rubrics in {language!r}"
        hint = "Choose from: {choices:list}."
        raise InputError(message, code="unknown_rubric_language", language=language, choices=LANGUAGES, hint=hint)
