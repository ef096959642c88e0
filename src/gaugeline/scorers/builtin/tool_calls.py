from collections.abc import Mapping
from typing import ClassVar, Literal

from pydantic import Field

from gaugeline.core.answer import Answer, ToolCall
from gaugeline.core.case import Case
from gaugeline.core.errors import InputError, suggest
from gaugeline.core.jsonio import Json, dumps
from gaugeline.core.options import Texts
from gaugeline.core.score import Score
from gaugeline.scorers.base import Scorer, scorer
from gaugeline.scorers.matching import pair_off, same_value
from gaugeline.text.json_answers import NotJsonError, parse_json
from gaugeline.text.normalize import excerpt

MAX_EXPECTED = 200


@scorer("tool_calls")
class ToolCalls(Scorer):
    """Passes if the answer makes the case's `expected_calls` and no others."""

    needs: ClassVar[str] = "tools or expected calls"
    detail_names: ClassVar[tuple[str, ...]] = ("wrong_calls", "missing_calls", "needless_calls")
    error_rates: ClassVar[tuple[str, ...]] = detail_names

    ordered: bool = False
    arguments: Literal["exact", "subset", "ignore"] = "exact"
    """`subset` allows arguments besides the expected ones; `ignore` compares only the tools' names."""
    ignore_arguments: Texts = Field(default_factory=list)
    """Arguments that are not compared, such as a free-text note."""
    ignore_case: bool = False

    def applies(self, case: Case) -> bool:
        return bool(case.tools or case.expected_calls)

    def check(self, case: Case) -> None:
        if len(case.expected_calls) > MAX_EXPECTED:
            raise InputError(f"the case expects over {MAX_EXPECTED} calls")
        offered = [tool["name"] for tool in case.tools]
        for name in (call["name"] for call in case.expected_calls):
            if offered and name not in offered:
                raise InputError(
                    f"a call of {name!r} is expected, which is not in `tools`", hint=suggest(name, offered)
                )

    def score(self, case: Case, answer: Answer) -> Score:
        expected, made = case.expected_calls, answer.tool_calls
        defaults = {tool["name"]: _defaults(tool) for tool in case.tools}

        def fits(wanted: Json, call: ToolCall) -> bool:
            return wanted["name"] == call.name and self._same_arguments(wanted, call, defaults.get(call.name, {}))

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

    def _same_arguments(self, wanted: Json, call: ToolCall, defaults: Json) -> bool:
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
        expected, given = defaults | expected, defaults | given
        compared = names - set(self.ignore_arguments)
        return all(same_value(expected.get(name), given.get(name), ignore_case=self.ignore_case) for name in compared)

    @classmethod
    def details(cls, totals: Mapping[str, float]) -> dict[str, float]:
        bases = {"wrong_calls": "to_call", "missing_calls": "to_call", "needless_calls": "answers"}
        return {name: 100 * totals.get(name, 0) / totals[base] for name, base in bases.items() if totals.get(base)}


def _defaults(tool: Json) -> Json:
    """An argument at its default is the same as one left out."""
    match tool:
        case {"parameters": {"properties": dict(properties)}}:
            return {
                name: each["default"]
                for name, each in properties.items()
                if isinstance(each, dict) and "default" in each
            }
    return {}


def _as_call(wanted: Json) -> ToolCall:
    return ToolCall(wanted["name"], wanted.get("arguments"))


def _shown(call: ToolCall) -> str:
    return excerpt(f"{call.name}({dumps(call.arguments) if call.arguments else ''})", 300)
