"""What a submitted suite may hold. Whatever is not listed here is refused, so a new option starts out forbidden."""

from collections.abc import Collection, Iterable
from typing import Any

from gaugeline.core.case import Case
from gaugeline.core.errors import InputError, Problems, suggest
from gaugeline.core.jsonio import Json, dumps
from gaugeline.core.suite import MetricSpec, Suite, TargetSpec
from gaugeline.datasets.images import BLOB
from gaugeline.db.store import Store
from gaugeline.jobs.models import Kind, Registered
from gaugeline.jobs.queries import RegistryQueries
from gaugeline.scorers.judging.rubric import built_in_names

REGISTERED = "registered"  # as a provider
SECTIONS: dict[Kind, str] = {"target": "targets", "judge": "judges"}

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
_PROVIDERS = {
    REGISTERED: {"name", "params"},
    "recorded": {"column", "documents_column", "latency_column", "reasoning_tags"},
}
_PARAMS = frozenset(
    {
        *("temperature", "top_p", "top_k", "seed", "stop", "presence_penalty", "frequency_penalty"),
        *("max_tokens", "max_completion_tokens", "max_output_tokens", "reasoning_effort", "response_format"),
    }
)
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
                filled[section][name] = _filled(kind, name, spec, entries)
    problems.raise_any()
    return suite.model_copy(update=filled).model_copy(deep=True)


def with_registered_judges(suite: Suite, store: Store) -> Suite:
    """For one's own machine, where other judges are allowed too."""
    named = {name: spec for name, spec in suite.judges.items() if spec.provider == REGISTERED}
    filled = {
        name: _filled("judge", name, spec, RegistryQueries.of(store).all("judge")) for name, spec in named.items()
    }
    return suite.model_copy(update={"judges": suite.judges | filled})


def registered_as(kind: Kind, name: str, spec: TargetSpec, entries: dict[str, Registered]) -> Registered:
    wanted = str(spec.options.get("name", name))
    if wanted not in entries:
        hint = suggest(wanted, entries) or f"An admin adds one with `gaugeline admin {kind} add`."
        raise InputError(f"no {kind} is registered as {wanted!r}", hint=hint)
    return entries[wanted]


def check_case(case: Case) -> None:
    """A model's service fetches the addresses that it is sent, and runs tools of kinds other than functions."""
    parts = (part for turn in case.history if isinstance(turn.get("content"), list) for part in turn["content"])
    if not (all(image.startswith(BLOB) for image in case.images) and all(map(_is_inline, parts))):
        hint = "Name an image by its file, or as a data URL: it is then uploaded with the cases."
        raise InputError("a submitted case holds only text and images, and no address of one", hint=hint)
    for tool in case.tools:
        _only(tool, _TOOL_KEYS, f"the tool {tool.get('name')!r}")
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
    _only(options, _SCORERS[metric.scorer], f"metric {name!r}")
    if metric.scorer == "similarity" and not (isinstance(options.get("judge"), str) and options["judge"]):
        raise InputError(f"metric {name!r} needs a registered `judge`: the server loads no local model")
    for option in options.keys() & {"rubric", "schema", "file"}:
        value = options[option]
        inline = option == "schema" and (isinstance(value, dict) or str(value).lstrip().startswith("{"))
        known = [*files, *(built_in_names() if option == "rubric" else ())]
        if not (value is None or inline or value in known):
            raise _not_uploaded(str(value))


def _filled(kind: Kind, name: str, spec: TargetSpec, entries: dict[str, Registered]) -> TargetSpec:
    subject = f"{kind} {name!r}"
    if spec.provider not in _PROVIDERS:
        hint = f"Write `provider: registered` and its `name`. `gaugeline admin {kind} list` shows them."
        raise InputError(f"{subject}: the server calls only what an admin registered", hint=hint)
    _only(spec.options, _PROVIDERS[spec.provider], subject)
    if "${" in dumps(spec.options):
        raise InputError(f"{subject}: a submitted suite cannot name the server's variables")
    if spec.provider != REGISTERED:
        return spec
    settings: Json = dict(registered_as(kind, name, spec, entries).settings)
    if params := spec.options.get("params"):
        if not isinstance(params, dict):
            raise InputError(f"{subject}: params should be a mapping, written as `key: value`")
        _only(params, _PARAMS, f"{subject}: params")
        settings["params"] = settings.get("params", {}) | params
    own = spec.model_dump(include={"prompt", "anchor"}, exclude_unset=True)
    return TargetSpec.model_validate(settings | own)


def _only(keys: Iterable[str], permitted: Collection[str], subject: str) -> None:
    for key in keys:
        if key not in permitted:
            hint = f"It takes: {', '.join(sorted(permitted))}."
            raise InputError(f"{subject}: the server does not take {key!r}", hint=hint)


def _not_uploaded(name: str) -> InputError:
    return InputError(f"the file {name[:200]!r} did not come with the suite, and the server reads none of its own")
