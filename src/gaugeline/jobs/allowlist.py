"""What a submitted suite may hold. Whatever is not listed here is refused, so a new option starts out forbidden."""

from collections.abc import Collection
from typing import Any

from gaugeline.core.case import Case
from gaugeline.core.errors import InputError, Problems, suggest
from gaugeline.core.suite import MetricSpec, Suite, TargetSpec
from gaugeline.datasets.images import BLOB
from gaugeline.db.store import Store
from gaugeline.scorers.judging.rubric import built_in_names
from gaugeline.targets.registry import SECTIONS, RegistryQueries, check_allowed_keys, resolve_registered

_SCORERS = {
    name: frozenset(options.split())
    for name, options in {
        "bleu": "value column threshold tokenize ignore_case",
        "blocklist": "words file leaks allow allow_from_user",
        "choice": "value column options_column",
        "chrf": "value column threshold ignore_case",
        "citations": "by_position min_coverage",
        "contains": "value column match ignore_case whole_words",
        "exact": "value column ignore_case",
        "fields": "value column key_fields ignore_fields allow_extra ignore_case only",
        "instructions": "checks",
        "json": "schema strict",
        "judge": "rubric judge language",
        "label": "value column labels",
        "length": "min max unit",
        "math": "value column",
        "meteor": "value column threshold language",
        "number": "value column tolerance relative_tolerance",
        "pairwise": "rubric judge language against",
        "refusal": "phrases",
        "regex": "value column match ignore_case",
        "retrieval": "column k measure threshold",
        "robustness": "of",
        **dict.fromkeys(("rouge1", "rouge2", "rougeL"), "value column threshold tokens"),
        "similarity": "value column threshold judge",
        "token_f1": "value column threshold",
        "tool_calls": "ordered arguments ignore_arguments ignore_case",
    }.items()
}
_TOOL_KEYS = frozenset({"type", "name", "description", "parameters", "strict", "result", "results"})


def allowed(suite: Suite, files: Collection[str], store: Store) -> Suite:
    """The suite with the registered settings filled in. It builds no scorer or provider, and opens no file.

    `files` are the names of those that came with it.
    """
    problems = Problems()
    for task, source in suite.dataset_sources:
        if source.file is not None and source.file not in files:
            problems.add(_not_uploaded(source.file), suite.at(*(("task_tree", task) if task else ()), "dataset"))
    for name, metric in suite.metrics.items():
        with problems.caught(suite.at("metrics", name)):
            _check_metric(name, metric, files)
    filled: dict[str, dict[str, TargetSpec]] = {}
    for kind, section in SECTIONS.items():
        entries, filled[section] = RegistryQueries.of(store).all(kind), {}
        for name, spec in getattr(suite, section).items():
            with problems.caught(suite.at(section, name)):
                filled[section][name] = resolve_registered(kind, name, spec, entries)
    problems.raise_any()
    return suite.model_copy(update=filled).model_copy(deep=True)


def check_case(case: Case) -> None:
    """A model's service fetches the addresses that it is sent, and runs tools of kinds other than functions."""
    parts = (part for turn in case.history if isinstance(turn.get("content"), list) for part in turn["content"])
    if not (all(image.startswith(BLOB) for image in case.images) and all(map(_is_inline, parts))):
        hint = "Name an image by its file, or as a data URL: it is then uploaded with the cases."
        raise InputError("a submitted case holds only text and images, and no address of one", hint=hint)
    for tool in case.tools:
        check_allowed_keys(tool, _TOOL_KEYS, f"the tool {tool.get('name')!r}")
        if tool.get("type", "function") != "function":
            raise InputError("a submitted case offers only tools that are functions")


def _is_inline(part: Any) -> bool:
    match part:
        case {"type": "text", "text": str(), **rest}:
            return not rest
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url), **rest}:
            return not rest and url.startswith(("data:image/", BLOB))
    return isinstance(part, str)


def _check_metric(name: str, metric: MetricSpec, files: Collection[str]) -> None:
    if metric.scorer not in _SCORERS:
        hint = suggest(metric.scorer, _SCORERS) if metric.scorer != "python" else "Run it on your own machine."
        raise InputError(f"metric {name!r}: the server does not run the scorer {metric.scorer!r}", hint=hint)
    options = metric.options
    check_allowed_keys(options, _SCORERS[metric.scorer], f"metric {name!r}")
    if metric.scorer == "similarity" and not (isinstance(options.get("judge"), str) and options["judge"]):
        raise InputError(f"metric {name!r} needs a registered `judge`: the server loads no local model")
    for option in options.keys() & {"rubric", "schema", "file"}:
        value = options[option]
        inline = option == "schema" and (isinstance(value, dict) or str(value).lstrip().startswith("{"))
        known = [*files, *(built_in_names() if option == "rubric" else ())]
        if not (value is None or inline or value in known):
            raise _not_uploaded(str(value))


def _not_uploaded(name: str) -> InputError:
    return InputError(f"the file {name[:200]!r} did not come with the suite, and the server reads none of its own")
