"""One generation's cases on their way into a draft, and the count of what became of them."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from random import Random
from typing import TypeVar

from gaugeline.core.answer import Answer
from gaugeline.core.case import GENERATION_METHOD, Case
from gaugeline.core.dataset import Origin
from gaugeline.core.errors import Stopped, counted
from gaugeline.core.jsonio import Json, digest, dumps, storable
from gaugeline.datasets.catalog import case_index
from gaugeline.datasets.models import MAX_EDITS, Edit
from gaugeline.datasets.queries import REPLIES, DatasetQueries, DraftQueries
from gaugeline.db.store import Store
from gaugeline.generation.methods import RULES, UNREADABLE, Material, Paraphrasing, Questioning, Writing, items_in
from gaugeline.generation.models import PARAPHRASE, Unfit, asked, expects_something, variant
from gaugeline.generation.options import GenerateOptions
from gaugeline.generation.texts import wording_for
from gaugeline.runs.resources import Resources
from gaugeline.scorers.judging.panel import usage_of
from gaugeline.targets.base import Provider
from gaugeline.targets.models import Question

MAX_CHARACTERS = 100_000_000  # in a draft, which is read whole


class Batch:
    """With `to_try`, cases reach the draft only through `settle`."""

    def __init__(self, store: Store, name: str, origin: Origin, *, to_try: bool) -> None:
        self._store, self._name, self._origin, self._to_try = store, name, origin, to_try
        self._base = DatasetQueries.of(store).current(name)
        edits = DraftQueries.of(store).edits(name)
        self._edited = {str((edit.before or edit.after or {}).get("id")): edit.after for edit in edits}
        self._positions = case_index(store, self._base).positions if self._base else {}
        self._asked = (
            {asked(case.fields) for case in DatasetQueries.of(store).cases(self._base)} if self._base else set()
        )
        self._asked.update(asked(edit.after) for edit in edits if edit.after)
        self.room = MAX_EDITS - len(edits)
        self._characters = sum(len(dumps(edit.after)) for edit in edits)
        self.parents: dict[str, Case] = {}
        self.waiting: dict[str, Edit] = {}  # by case
        self.made: Counter[str] = Counter()
        self.not_made: dict[str, Counter[str]] = defaultdict(Counter)
        self.parents_added = self.unguarded = 0

    def holds(self, case_id: str) -> bool:
        return case_id in self._positions or case_id in self._edited or case_id in self.waiting

    def as_parent(self, case: Case) -> Case | None:
        """The dataset's own copy, whose reference may have been mended since. Otherwise the case will be added."""
        if case.id in self._edited:
            own = self._edited[case.id]
        elif self._base and case.id in self._positions:
            own = DatasetQueries.of(self._store).case(self._base, self._positions[case.id]).fields
        else:
            return case if not case.parent or self.holds(case.parent) else case.without("parent")
        return Case(own) if own and own.get("input", "") == case.input else None

    def reserve(self, parent: Case | None, count: int) -> bool:
        """Whether the draft has room for so many, and for their parent."""
        count += bool(parent and parent.id not in self.parents and not self.holds(parent.id))
        if count > self.room or self._characters > MAX_CHARACTERS:
            return False
        self.room -= count
        if parent:
            self.parents[parent.id] = parent
        return True

    def kept_reply(self, key: str) -> Json | None:
        edit = DraftQueries.of(self._store).get(self._name + REPLIES, digest(key)[:16])
        return edit.after if edit else None

    def keep_reply(self, key: str, reply: Json) -> None:
        DraftQueries.of(self._store).add(self._name + REPLIES, [self._edit(reply | {"id": key})])

    def check_new(self, fields: Json) -> None:
        if (mark := asked(fields)) in self._asked:
            raise Unfit("the same question is there already")
        self._asked.add(mark)

    def add(self, fields: Json) -> None:
        self.waiting[fields["id"]] = self._edit(fields)
        self._characters += len(dumps(fields))

    def flush(self) -> None:
        if not self._to_try:
            self.settle(dict.fromkeys(self.waiting, ""))

    def settle(self, kept: dict[str, str]) -> None:
        """`kept` has, by case, how the target failed it."""
        edits = []
        for case_id, failure in kept.items():
            edit = self.waiting.pop(case_id)
            fields = edit.after or {}
            if (parent := fields.get("parent")) and not self.holds(parent):
                self._edited[parent] = self.parents[parent].fields
                edits.append(self._edit(self.parents[parent].fields))
                self.parents_added += 1
            self._edited[case_id] = fields
            edits.append(edit.model_copy(update={"failure": failure}))
            self.made[fields[GENERATION_METHOD]] += 1
            self.unguarded += not expects_something(Case(fields))
        DraftQueries.of(self._store).add(self._name, edits)

    def _edit(self, fields: Json) -> Edit:
        author, now = self._origin.author, datetime.now(UTC)
        return Edit(id=digest(fields["id"])[:16], after=fields, origin=self._origin, author=author, at=now)


TRIES = 5  # for each variant, before a rule is taken to have no more
ERRORS_IN_A_ROW = 10

Source = TypeVar("Source")


@dataclass(frozen=True)
class _Call:
    writing: Writing
    ids: list[str]
    request: Json
    key: str  # of its reply in the store


class Generation:
    """Each case has numbered places for a method's variants, and only free places are filled. So a second generation
    adds no twins and, as every reply is kept, pays for nothing twice."""

    def __init__(self, batch: Batch, options: GenerateOptions, model: tuple[str, Provider] | None) -> None:
        self._batch, self._options, self._model = batch, options, model
        self._calls: list[_Call] = []
        self._errors = 0
        self._is_full = False
        self.sources = 0  # cases or passages that were looked at
        self.usage: list[Json | None] = []
        self.warnings: list[str] = []
        self.last_error: str | None = None

    def from_cases(self, cases: Iterable[Case], methods: list[str], answer_columns: tuple[str, ...]) -> None:
        for case in self._limited(cases):
            parent = self._batch.as_parent(case)
            for method in methods:
                try:
                    if parent is None:
                        raise Unfit("the dataset has another question under that id, or its draft removes it")
                    ids = self._free(f"{parent.id}~{method}", method)
                    if method == PARAPHRASE:
                        self._plan(Paraphrasing(parent), ids)
                    else:
                        self._by_rule(parent, method, ids, answer_columns)
                except Unfit as unfit:
                    self._batch.not_made[method][str(unfit)] += 1
        self._batch.flush()

    def from_passages(self, passages: Iterable[tuple[str, str]], task: str | None) -> None:
        seen = set()
        for name, text in self._limited(passages):
            if (stem := f"doc-{digest(text)[:12]}-") not in seen:
                seen.add(stem)
                self._plan(Questioning(name, text, task), self._free(stem, Questioning.method))
        self._batch.flush()

    def _limited(self, sources: Iterable[Source]) -> Iterator[Source]:
        """Only those that take room count towards the limit, so the next generation goes on from there."""
        used = 0
        for source in sources:
            room = self._batch.room
            self.sources += 1
            yield source
            used += self._batch.room < room
            if self._is_full:
                self.warnings.append("the draft is full: commit it, and generate again for the rest")
            if self._is_full or used == self._options.limit:
                return

    def _free(self, stem: str, method: str) -> list[str]:
        ids = [f"{stem}{number}" for number in range(1, self._options.per_case + 1)]
        free = [each for each in ids if not self._batch.holds(each)]
        if held := len(ids) - len(free):
            self._batch.not_made[method]["made before"] += held
        return free

    def _reserve(self, parent: Case | None, count: int) -> bool:
        self._is_full = self._is_full or not self._batch.reserve(parent, count)
        return not self._is_full

    def _by_rule(self, parent: Case, method: str, ids: list[str], answer_columns: tuple[str, ...]) -> None:
        if not (wording := wording_for(parent)):
            raise Unfit("neither Chinese nor English")
        for case_id in ids:
            given = Material(
                parent, wording, Random(f"{self._options.seed}:{case_id}"), self._options.length, answer_columns
            )
            for left in reversed(range(TRIES)):
                try:
                    fields = variant(parent, RULES[method](given), case_id, method)
                    self._batch.check_new(fields)
                    break
                except Unfit:
                    if not left:
                        raise
            if self._reserve(parent, 1):
                self._batch.add(fields)

    def _plan(self, writing: Writing, ids: list[str]) -> None:
        assert self._model
        if ids:
            text = writing.prompt(self._options.per_case)
            request = self._model[1].request(Question(Case({"id": "generate", "input": text}), user=text))
            call = _Call(writing, ids, request, digest([self._model[1].identity(), request, self._options.seed]))
            room = self._batch.room
            if not self._reserve(writing.parent, len(ids)):
                return
            if kept := self._batch.kept_reply(call.key):
                self._use(call, kept)
                if not self._batch.holds(ids[0]):  # nothing came of it, so `--limit` goes on past it
                    self._batch.room = room
            else:
                self._calls.append(call)

    async def write(self, resources: Resources) -> None:
        """Each reply's cases are stored as it comes. After a stop, the calls under way are still heard out."""
        if not (self._model and self._calls):
            return
        (name, provider), calls = self._model, iter(self._calls)
        stops: list[Stopped] = []
        workers: set[asyncio.Task[None]] = set()

        async def ask(call: _Call) -> None:
            try:
                reply = await provider.ask(call.request, resources.services)
                if reply.error and reply.error.retry_later:
                    reply = await provider.ask(call.request, resources.services, last_retry=True)
                self._read(call, reply, resources)
            except Stopped as stop:
                stops.append(stop)

        provider.window(resources.services)
        await provider.probe(resources.services)
        resources.watcher.noted(f"{name}: {counted(len(self._calls), 'call')} to write cases")
        async with asyncio.TaskGroup() as group:
            for call in calls:
                while len(workers) >= provider.window(resources.services):
                    _, workers = await asyncio.wait(workers, return_when=asyncio.FIRST_COMPLETED)
                if stops:
                    break
                workers.add(group.create_task(ask(call)))
        if stops:
            raise stops[0]
        if not self.usage:
            raise Stopped(f"every call of {name} failed: {self.last_error}")

    def _read(self, call: _Call, reply: Answer, resources: Resources) -> None:
        assert self._model
        name, provider = self._model
        self._errors = self._errors + 1 if reply.error else 0
        if reply.error:
            self._batch.not_made[call.writing.method]["the call failed"] += len(call.ids)
            self.last_error = resources.hide(reply.error.message)
            if self._errors >= ERRORS_IN_A_ROW:
                raise Stopped(f"{self._errors} calls of {name} failed in a row: {self.last_error}")
            return
        self.usage.append(usage_of(reply, provider))
        model = reply.model or provider.identity().get("model") or name
        kept = {
            "text": storable(resources.hide(reply.output)),
            "is_cut": reply.finish_reason == "length",
            "model": model,
        }
        self._batch.keep_reply(call.key, kept)
        self._use(call, kept)
        self._batch.flush()

    def _use(self, call: _Call, reply: Json) -> None:
        batch, ids, rejected, is_cut = self._batch, list(call.ids), [], reply["is_cut"]
        for item in items_in(reply["text"], is_cut=is_cut)[: 3 * self._options.per_case]:
            try:
                fields = call.writing.case(item, ids[0], reply["model"])
                batch.check_new(fields)
            except Unfit as unfit:
                rejected.append(str(unfit))
                continue
            batch.add(fields)
            if not (ids := ids[1:]):
                break
        cut = "the reply was cut off: raise the model's max_tokens" if is_cut else None
        lacking = cut or ("the model wrote too few" if rejected or ids != call.ids else UNREADABLE)
        batch.not_made[call.writing.method].update([*rejected, *[lacking] * len(ids)][: len(ids)])
