"""Reads the answers, scores and usage of an Inspect log."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from string import digits
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from gaugeline.core.answer import Answer, Failure, ToolCall
from gaugeline.core.errors import InputError, Location
from gaugeline.core.jsonio import Json, as_text, digest
from gaugeline.core.messages import N_, msg
from gaugeline.datasets.parsing.converters import with_attachments
from gaugeline.lib.tables.table import Table
from gaugeline.runs.external.inspect_format import Choice, Header, Message, ModelCall, Output, Sample, SampleScore, Spec
from gaugeline.runs.external.models import GivenScore, Method, Result, Results, score_value
from gaugeline.scorers.guards import MAX_COMMENT

Part = TypeVar("Part", bound=BaseModel)

CURRENCY = "USD"
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_NO_GRADE = "Grade not found in model output"  # older versions count this as an incorrect answer
_RULES = ("includes", "match", "pattern", "answer", "choice", "exact", "f1", "math")
_GRADED = ("model_graded_qa", "model_graded_fact")
_FINISH_REASONS = {"max_tokens": "length", "model_length": "length", "unknown": None}
_CASE_KEYS = ("input", "choices", "target", "metadata")


def is_inspect_log(table: Table) -> bool:
    return isinstance((table.around or table.whole or {}).get("eval"), dict)


def read_inspect(table: Table, path: Path) -> Results:
    header = _parse(Header, table.whole or table.around, Location(path))
    spec = header.eval
    found = Results("Inspect", spec.task.rpartition("/")[2], spec.model, CURRENCY, spec.config.epochs or 1)
    scorer_of: dict[str, str] = {}  # by metric
    graders: defaultdict[str, set[str]] = defaultdict(set)  # by scorer
    for line, row in table.rows if table.whole is None or table.whole.get("samples") else ():
        where = Location(path, line)
        attachments = row["attachments"] if isinstance(row.get("attachments"), dict) else {}
        row |= with_attachments(
            {key: row[key] for key in (*_CASE_KEYS, "messages", "output") if key in row}, attachments
        )
        sample = _parse(Sample, row, where)
        calls = _model_calls(sample, where)
        scores = {}
        for scorer, given in (sample.scores or {}).items():
            graders[scorer].update(digest([call.model, call.config]) for call in calls[scorer])
            for metric, score in _scores(scorer, given, calls[scorer]):
                scores[metric], scorer_of[metric] = score, scorer
        case_id = str(sample.id).strip()
        found.cases.setdefault(case_id, _case_row(case_id, row))
        found.results.append(Result(case_id, sample.epoch, _answer(sample, calls[None]), scores))
        found.repeats = max(found.repeats, sample.epoch)
    # A scorer that returns a dict gives a single NaN when it fails.
    split = {scorer for metric, scorer in scorer_of.items() if metric != scorer}
    found.methods = {name: _method(spec, each, graders[each]) for name, each in scorer_of.items() if name not in split}
    _check_whole(found, header)
    return found


def _parse(model: type[Part], value: Json, where: Location) -> Part:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        key, message = ".".join(map(str, first["loc"])), "the log cannot be imported, because of {key}: {cause}"
        raise InputError(message, code="invalid_inspect_value", key=key, cause=first["msg"], where=where) from None


def _case_row(case_id: str, row: Json) -> Json:
    """Return a sample without its results, so that it is read as the same case as when the log is a dataset."""
    return {"id": case_id, "epoch": 1, "messages": [], "output": {}} | {key: row.get(key) for key in _CASE_KEYS}


def _model_calls(sample: Sample, where: Location) -> defaultdict[str | None, list[ModelCall]]:
    """Group the calls by the scorer that made them. Those of the solver are under None."""
    calls: defaultdict[str | None, list[ModelCall]] = defaultdict(list)
    scorer = span = None
    for event in sample.events:
        match event:
            case {"event": "span_begin", "type": "scorer", "name": str(name)} if scorer is None:
                scorer, span = name, event.get("id")
            case {"event": "span_end", "id": ended} if ended == span:
                scorer = None
            case {"event": "step", "type": "scorer", "name": str(name), "action": action}:  # in older logs
                scorer = name if action == "begin" else None
            case {"event": "model"}:
                calls[scorer].append(_parse(ModelCall, event, where))
    return calls


def _answer(sample: Sample, calls: list[ModelCall]) -> Answer:
    outputs = _paid(calls) if calls else [sample.output]
    answer = Answer(model=sample.output.model or None, **_usage(outputs))
    if sample.error or sample.invalidation:
        message = sample.error.message if sample.error else "the sample was invalidated"
        answer.error = Failure("recorded_error", message[:MAX_COMMENT])
        return answer
    [choice, *_] = sample.output.choices or [Choice(message=Message())]
    answer.output, answer.reasoning = sample.output.completion or choice.message.text, choice.message.reasoning
    answer.finish_reason = _FINISH_REASONS.get(choice.stop_reason or "unknown", choice.stop_reason)
    results = {each.tool_call_id: each.text for each in sample.messages if isinstance(each.tool_call_id, str)}
    made = (call for each in sample.messages if each.source != "input" for call in each.tool_calls or ())
    answer.tool_calls = [ToolCall(call.function, call.arguments, call.id, results.get(call.id or "")) for call in made]
    if sample.limit:
        answer.notes.append(f"Inspect ended the sample at its {sample.limit.get('type')} limit")
    return answer


def _paid(calls: list[ModelCall]) -> list[Output]:
    return [call.output for call in calls if call.cache != "read"]


def _usage(outputs: list[Output]) -> Json:
    """Add up the calls that were answered, as the fields of an Answer."""
    usages = [each.usage for each in outputs if each.usage]
    if not usages:
        return {}
    read = sum(each.input_tokens_cache_read or 0 for each in usages)
    written = sum(each.input_tokens_cache_write or 0 for each in usages)
    costs, seconds = [each.total_cost for each in usages], [each.time for each in outputs if each.usage]
    return {
        "input_tokens": sum(each.input_tokens for each in usages) + read + written,
        "output_tokens": sum(each.output_tokens for each in usages),
        "cached_tokens": read or None,
        "cache_write_tokens": written or None,
        "cost": None if None in costs else sum(filter(None, costs)),
        "latency_ms": None if None in seconds else round(1000 * sum(filter(None, seconds)), 3),
    }


def _scores(scorer: str, given: SampleScore, calls: list[ModelCall]) -> Iterator[tuple[str, GivenScore]]:
    """Yield a scorer's metrics: one, or one for each key of a dict. The first gets the usage."""
    usage = None
    if totals := _usage(outputs := _paid(calls)):
        usage = {key: totals[key] for key in ("input_tokens", "output_tokens", "cost", "latency_ms")}
        usage |= {"calls": len(outputs), "currency": CURRENCY}
    values: dict[str, Any] = {scorer: given.value}
    if isinstance(given.value, dict):
        values = {f"{scorer}_{key}": value for key, value in given.value.items()}
    explanation = given.explanation or ""
    has_failed = given.reason in ("grader_failed", "scoring_failed") or explanation.startswith(_NO_GRADE)
    for metric, value in values.items():
        number = None if has_failed else score_value(_GRADES.get(as_text(value), value))
        comment = explanation if number is not None else explanation or as_text(value)
        yield metric, GivenScore(number, comment[:MAX_COMMENT], usage)
        usage = None


def _method(spec: Spec, scorer: str, graders: set[str]) -> Method:
    """Describe a scorer. Only the code of a built-in one is known, by Inspect's version."""
    names = (scorer, scorer.rstrip(digits))  # a scorer that is used twice gets a number
    options = [each.options for each in spec.scorers or () if each.name in names]
    is_known = not set(names).isdisjoint(_GRADED if graders else _RULES)
    return Method([options, sorted(graders)], spec.packages.get("inspect_ai") if options and is_known else None)


def _check_whole(found: Results, header: Header) -> None:
    """Put the cases in the dataset's order, and note what makes the figures differ from those of a whole run."""
    planned = [str(each).strip() for each in header.eval.dataset.sample_ids or ()]
    found.cases = {each: found.cases[each] for each in (*planned, *found.cases) if each in found.cases}
    expected = max(len(planned), len(found.cases)) * found.repeats
    if header.status != "success" or len(found.results) < expected:
        pattern = N_("the log has the status {status!r}, and {count:,} of {expected:,} samples")
        found.unfinished = msg(pattern, status=header.status, count=len(found.results), expected=expected)
        found.warnings.append(found.unfinished)
    if found.repeats > 1 and (others := [each for each in header.eval.config.epochs_reducer or () if each != "mean"]):
        pattern = N_("Inspect combined the epochs by {reducers:list}; here a case's score is their mean")
        found.warnings.append(msg(pattern, reducers=others))
