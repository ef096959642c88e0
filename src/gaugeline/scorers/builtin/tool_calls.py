from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import Field

from gaugeline.core.answer import Answer, Score, ToolCall
from gaugeline.core.case import Case
from gaugeline.core.errors import InputError, suggest
from gaugeline.core.jsonio import Json, dumps
from gaugeline.core.messages import msg
from gaugeline.core.options import Texts
from gaugeline.lib.text.json_answers import NotJsonError, parse_json
from gaugeline.lib.text.normalize import excerpt
from gaugeline.lib.text.written_calls import written_calls
from gaugeline.scorers.base import SetLevelScorer, list_column, scorer
from gaugeline.scorers.matching import pair_off, same_value

MAX_EXPECTED = 200  # in all the plans of a case
ALTERNATIVES = "alternative_calls"  # a column with other plans that are right too, each a list of calls


@scorer("tool_calls")
class ToolCalls(SetLevelScorer):
    """Passes if the answer makes the case's `expected_calls` and no others."""

    version: ClassVar[int] = 2
    needs: ClassVar[str] = msg("tools or expected calls")
    detail_names: ClassVar[tuple[str, ...]] = ("wrong_calls", "missing_calls", "needless_calls")
    error_rates: ClassVar[tuple[str, ...]] = detail_names

    ordered: bool = False
    arguments: Literal["exact", "subset", "ignore"] = "exact"
    """`subset` allows arguments besides the expected ones; `ignore` compares only the tools' names."""
    ignore_arguments: Texts = Field(default_factory=list)
    """Arguments that are not compared, such as a free-text note."""
    ignore_case: bool = False
    text_calls: bool | None = None
    """Whether a call that is written as JSON in the text counts. By default only if the case offers no `tools`."""

    def columns(self) -> set[str]:
        return {ALTERNATIVES}

    def applies(self, case: Case) -> bool:
        return bool(case.tools or case.expected_calls)

    def check(self, case: Case) -> None:
        calls = [call for plan in _plans(case) for call in plan]
        if len(calls) > MAX_EXPECTED:
            raise InputError(f"the case expects over {MAX_EXPECTED} calls")
        offered = [tool["name"] for tool in case.tools]
        for name in (call["name"] for call in calls):
            if offered and name not in offered:
                raise InputError(
                    f"a call of {name!r} is expected, which is not in `tools`", hint=suggest(name, offered)
                )

    def score(self, case: Case, answer: Answer) -> Score:
        written = [] if answer.tool_calls else [ToolCall(*call) for call in written_calls(answer.output)]
        reads_text = not case.tools if self.text_calls is None else self.text_calls
        made = written if written and reads_text else answer.tool_calls
        tools = {tool["name"]: _parameters(tool) for tool in case.tools}
        scores = [self._against(plan, made, tools) for plan in _plans(case)]
        score = next((each for each in scores if each.passed), scores[0])
        if not reads_text and (unrun := [call for call in written if call.name in tools]):
            comment = f"{_shown(unrun[0])} is only text; if your application runs that, set `text_calls: true`"
            return Score(0, False, "call_as_text", comment, score.counts)
        return score

    def _against(self, expected: list[Json], made: list[ToolCall], tools: dict[str, Json]) -> Score:
        def fits(wanted: Json, call: ToolCall) -> bool:
            return wanted["name"] == call.name and self._same_arguments(wanted, call, tools.get(call.name, {}))

        pairs = pair_off(expected, made, fits)
        unmade = [call for at, call in enumerate(expected) if at not in pairs.values()]
        unasked = [call for at, call in enumerate(made) if at not in pairs]
        wrong = min(len(unmade), len(unasked))  # made in place of an expected one
        if wrong:
            namesakes = ((wanted, call) for wanted in unmade for call in unasked if wanted["name"] == call.name)
            wanted, call = next(namesakes, (unmade[0], unasked[0]))
            reason = "wrong_arguments" if wanted["name"] == call.name else "wrong_tool"
            score = Score.fails(reason, f"{_shown(call)}, not {_shown(_as_call(wanted))}")
        elif unmade:
            score = Score.fails("missing_call", _shown(_as_call(unmade[0])))
        elif unasked:
            score = Score.fails("needless_call", _shown(unasked[0]))
        elif self.ordered and not all(map(fits, expected, made)):
            score = Score.fails("wrong_order", ", ".join(call.name for call in made))
        else:
            score = Score.passes("match" if expected else "no_call_needed")
        score.counts = {
            "answers": 1,
            "to_call": int(bool(expected)),
            "wrong_calls": int(wrong > 0),
            "missing_calls": int(len(unmade) > wrong),
            "needless_calls": int(len(unasked) > wrong),
        }
        return score

    def _same_arguments(self, wanted: Json, call: ToolCall, parameters: Json) -> bool:
        if self.arguments == "ignore":
            return True
        try:
            given = parse_json(call.arguments or "{}") if isinstance(call.arguments, str | None) else call.arguments
        except NotJsonError:
            return False
        if not isinstance(given, dict):
            return False
        expected = wanted.get("arguments") or {}
        names = expected.keys() if self.arguments == "subset" else expected.keys() | given.keys()
        # An argument at its default is the same as one left out.
        defaults = {name: schema["default"] for name, schema in parameters.items() if "default" in schema}
        expected, given = defaults | expected, defaults | given
        return all(
            same_value(expected.get(name), given.get(name), ignore_case=self.ignore_case, name=name)
            and not _breaks_format(expected.get(name), given.get(name), parameters.get(name, {}))
            for name in names - set(self.ignore_arguments)
        )

    @classmethod
    def details(cls, totals: Mapping[str, float]) -> dict[str, float]:
        bases = {"wrong_calls": "to_call", "missing_calls": "to_call", "needless_calls": "answers"}
        return {name: 100 * totals.get(name, 0) / totals[base] for name, base in bases.items() if totals.get(base)}


def _plans(case: Case) -> list[list[Json]]:
    others = list_column(case, ALTERNATIVES)
    if not all(isinstance(plan, list) and all(map(_is_call, plan)) for plan in others):
        hint = 'Write a list of plans, each a list of calls: [[{"name": "search", "arguments": {"query": "tea"}}]].'
        raise InputError(f"{ALTERNATIVES!r} does not hold plans", hint=hint)
    return [case.expected_calls, *others]


def _is_call(call: Any) -> bool:
    if not isinstance(call, dict) or not call.keys() <= {"name", "arguments"}:
        return False
    return isinstance(call.get("name"), str) and isinstance(call.get("arguments", {}), dict)


def _parameters(tool: Json) -> Json:
    """The schema of each of the tool's arguments."""
    match tool:
        case {"parameters": {"properties": dict(properties)}}:
            return {name: schema for name, schema in properties.items() if isinstance(schema, dict)}
    return {}


def _breaks_format(expected: Any, given: Any, schema: Json) -> bool:
    """Whether the tool would refuse this spelling of the right value, such as `2027-1-2` for `format: date`."""
    spelling: Json = {keyword: schema[keyword] for keyword in ("format", "pattern") if keyword in schema}
    if expected == given or not spelling:
        return False
    import jsonschema_rs

    try:
        validator = jsonschema_rs.validator_for(spelling, offline=True, validate_formats=True)
        return validator.is_valid(expected) and not validator.is_valid(given)
    except ValueError:  # a broken schema demands nothing
        return False


def _as_call(wanted: Json) -> ToolCall:
    return ToolCall(wanted["name"], wanted.get("arguments"))


def _shown(call: ToolCall) -> str:
    return excerpt(f"{call.name}({dumps(call.arguments) if call.arguments else ''})", 300)
