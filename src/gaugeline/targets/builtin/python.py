"""A user's Python function."""

import asyncio
import inspect
import traceback
from collections.abc import Awaitable, Hashable
from copy import deepcopy
from functools import cached_property, partial
from pathlib import Path
from time import perf_counter
from typing import Any, ClassVar, Self
from uuid import uuid4

from pydantic import PrivateAttr, ValidationInfo, model_validator

from gaugeline.core.answer import Answer
from gaugeline.core.backflow import TRACE_OUTCOME_COLUMNS
from gaugeline.core.case import Case
from gaugeline.core.errors import Location
from gaugeline.core.functions import UserFunction, check_arguments, load_function, place_of
from gaugeline.core.jsonio import Json
from gaugeline.targets import pictures
from gaugeline.targets.base import Question, provider
from gaugeline.targets.conversation import ConversingProvider, script
from gaugeline.targets.faults import Fault, Remedy
from gaugeline.targets.reasoning import tags_setting
from gaugeline.targets.returned import as_answer
from gaugeline.targets.services import Service, Services

WITHHELD = ("reference", "expected_calls", "followups", *TRACE_OUTCOME_COLUMNS)
MAX_MESSAGE = 2000  # characters of an exception's text


@provider("python")
class Python(ConversingProvider):
    """Calls a function, sync or async, with the case. It returns text, an Answer or a dict of an Answer's fields."""

    in_process: ClassVar[bool] = True

    function: str
    """`file.py:function`, relative to the suite, or `package.module:function`."""

    _folder: Path = PrivateAttr(default=Path())

    @model_validator(mode="after")
    def _load(self, info: ValidationInfo) -> Self:
        self._folder = Path((info.context or {}).get("folder", ""))
        check_arguments(self.function, self._loaded.call, "case")
        return self

    @cached_property
    def _loaded(self) -> UserFunction:
        return load_function(self.function, self._folder)

    @cached_property
    def _is_async(self) -> bool:
        return inspect.iscoroutinefunction(self._loaded.call)

    def request(self, question: Question) -> Json:
        case = question.case
        request = self.identity() | {"case": case.without(*WITHHELD).fields}
        if case.fields.get("followups"):
            return request | {"conversation_id": None} | script([case.input, *case.followups])
        return request

    def after_turn(self, request: Json, answer: Answer, followup: str) -> Json:
        case = Case(request["case"])
        history = [*case.history, {"role": "user", "content": case.input}]
        history.append({"role": "assistant", "content": answer.output})
        fields = case.fields | {"input": followup, "history": history}
        return request | {"case": fields, "conversation_id": answer.conversation_id}

    def identity(self) -> dict[str, str]:
        return {"function": self.function, "source": self._loaded.source_digest} | tags_setting(self.reasoning_tags)

    def columns(self) -> None:
        return None

    def locate(self) -> tuple[Hashable, str]:
        return (self._folder, self.function), self.function

    async def probe(self, services: Services) -> None:
        """A call may have effects, so the function gets cases only."""

    async def ping(self, service: Service, services: Services) -> Answer:
        raise Fault("timeout", "only a case can show that the function works", Remedy.FAIL)

    async def call(self, request: Json, service: Service, services: Services) -> Answer:
        case = Case({name: value if type(value) is str else deepcopy(value) for name, value in request["case"].items()})
        if "images" in case.fields:
            case.fields["images"] = await pictures.loaded(case.images, services)
        conversation_id = None
        if "conversation_id" in request:  # made only now: repeats share a request, but not a conversation
            conversation_id = case.fields["conversation_id"] = request["conversation_id"] or str(uuid4())
        start = partial(self._start, case)
        try:
            async with asyncio.timeout(self.limits.timeout):
                value, seconds = start() if self._is_async else await asyncio.to_thread(start)
                if inspect.isawaitable(value):
                    started = perf_counter()
                    value = await self._finish(value)
                    seconds += perf_counter() - started
        except TimeoutError:
            message = f"the function did not return within {self.limits.timeout:g} s"
            raise Fault("timeout", message, Remedy.FAIL, hint="Raise limits.timeout if it needs longer.") from None
        if isinstance(value, Fault):
            raise value
        answer = as_answer(value)
        answer.conversation_id = answer.conversation_id or conversation_id
        if answer.latency_ms is None:
            answer.latency_ms = round(seconds * 1000, 3)
        return answer

    def _start(self, case: Case) -> tuple[Any, float]:
        """Timed where it runs, so that a busy event loop adds no latency."""
        started = perf_counter()
        try:
            return self._loaded.call(case), perf_counter() - started
        except BaseException as error:  # such as sys.exit() in the function
            if self._is_async and isinstance(error, KeyboardInterrupt):
                raise
            return self._crash(error), 0

    async def _finish(self, pending: Awaitable[Any]) -> Any:
        try:
            return await pending
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise asyncio.CancelledError from None
            return self._crash(error)

    def _crash(self, error: BaseException) -> Fault:
        place = place_of(error, (self._folder / self.function.rpartition(":")[0]).resolve())
        if place is None:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = Location(frame.filename, frame.lineno)
        file = Path(place.path)
        if file.is_relative_to(self._folder.resolve()):
            place = Location(file.relative_to(self._folder.resolve()), place.line)
        said = traceback.format_exception_only(error)[-1].strip()
        return Fault("exception", f"{place}: {said[:MAX_MESSAGE]}", Remedy.FAIL)
