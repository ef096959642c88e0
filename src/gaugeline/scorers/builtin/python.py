"""The `python` scorer, which calls a user's function."""

import asyncio
import inspect
import math
import reprlib
from collections.abc import Awaitable, Mapping
from copy import deepcopy
from dataclasses import asdict, fields
from decimal import Decimal
from numbers import Real
from pathlib import Path
from typing import Any, Self

from pydantic import Field, PrivateAttr, ValidationInfo, model_validator

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.core.jsonio import Json, dumps, loads, storable
from gaugeline.core.plugins import UserFunction, check_arguments, load_function
from gaugeline.scorers.base import AsyncScorer, ScoringContext, scorer
from gaugeline.scorers.guards import Deadline, DeadlineExceededError
from gaugeline.scorers.matching import Threshold

MAX_REASON = 100  # characters
_SCORE_FIELDS = [each.name for each in fields(Score)]


@scorer("python")
class Python(AsyncScorer):
    """Calls your function as `function(case, answer)`. It returns a bool, a number from 0 to 1, a Score or None."""

    function: str
    """`file.py:name`, relative to the suite. It may be async."""
    threshold: Threshold = 0.5
    options: Json = Field(default_factory=dict)
    """Keyword arguments for the function."""
    timeout: float = Field(default=60, gt=0, le=240)
    """The time limit of one call, in seconds. After it, the answer is unscored."""

    _loaded: UserFunction = PrivateAttr()
    _deadline: Deadline = PrivateAttr()

    @model_validator(mode="after")
    def _load(self, info: ValidationInfo) -> Self:
        self._deadline = Deadline(self.timeout)
        self._loaded = load_function(self.function, Path((info.context or {}).get("folder", "")))
        check_arguments(self.function, self._loaded.call, "case", "answer", keywords=self.options)
        return self

    @property
    def is_async(self) -> bool:
        call = self._loaded.call
        return inspect.iscoroutinefunction(call) or inspect.iscoroutinefunction(type(call).__call__)

    def score(self, case: Case, answer: Answer) -> Score:
        def call() -> Any:
            returned = self._call(case, answer)  # an async function behind a plain decorator gives an awaitable
            return asyncio.run(_awaited(returned)) if inspect.isawaitable(returned) else returned

        try:
            return self._to_score(self._deadline.call(call))
        except DeadlineExceededError:
            return self._timed_out()

    async def score_async(self, case: Case, answer: Answer, context: ScoringContext) -> Score:
        try:
            async with asyncio.timeout(self.timeout) as limit:
                return self._to_score(await self._call(case, answer))
        except TimeoutError:
            if limit.expired():
                return self._timed_out()
            raise

    def _timed_out(self) -> Score:
        return Score.unscored("timeout", f"the function did not return within {self.timeout:g} s")

    def columns(self) -> None:
        return None

    def signature(self) -> Any:
        own = {"function": self.function.rpartition(":")[2], "source": self._loaded.source_digest}
        return self.model_dump(exclude={"timeout"}) | own

    def _call(self, case: Case, answer: Answer) -> Any:
        """Call the function with copies, so that it cannot change what is stored or what other scorers see."""
        own_answer = Answer.from_json(deepcopy(answer.to_json()))
        return self._loaded.call(Case(deepcopy(case.fields)), own_answer, **deepcopy(self.options))

    def _to_score(self, returned: Any) -> Score:
        returned = _from_numpy(returned)
        if isinstance(returned, Score):
            returned = asdict(returned)
        elif not isinstance(returned, Mapping):
            returned = {"value": returned}
        try:
            return self._from_fields(returned)
        except (TypeError, ValueError, OverflowError) as error:
            return Score.unscored("invalid_value", str(error))

    def _from_fields(self, given: Mapping[str, Any]) -> Score:
        if not given.keys() <= set(_SCORE_FIELDS) or given.keys().isdisjoint(("value", "passed")):
            raise ValueError(
                f"the function gave the keys {reprlib.repr(list(given))}; "
                f"give `value` or `passed`, and no keys but {', '.join(_SCORE_FIELDS)}"
            )
        passed = _from_numpy(given.get("passed"))
        if passed not in (None, True, False):
            raise ValueError(f"`passed` is {reprlib.repr(passed)}, not true or false")
        value = _from_numpy(given.get("value", passed))
        if not (value is None or isinstance(value, Real | Decimal)):
            raise ValueError(f"the function gave {reprlib.repr(value)}, not a bool or a number from 0 to 1")
        if value is None or math.isnan(value):
            score = Score.unscored("no_value")
        elif passed is None and not isinstance(value, bool):
            passed = float(value) >= self.threshold
            score = Score(float(value), passed, "passed" if passed else "below_threshold")
        else:
            passed = bool(value if passed is None else passed)
            score = Score(float(value), passed, "passed" if passed else "failed")
        score.reason = storable(str(given.get("reason") or score.reason))[:MAX_REASON]
        score.comment = str(given.get("comment") or "")
        if given.get("evidence"):
            score.evidence = loads(storable(dumps(dict(given["evidence"]))))
        return score


def _from_numpy(value: Any) -> Any:
    """Convert a NumPy scalar to Python's own type, without importing NumPy."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


async def _awaited(result: Awaitable[Any]) -> Any:
    return await result
