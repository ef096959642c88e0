"""One generation's cases on their way into a draft, and the count of what became of them."""

from collections import Counter, defaultdict
from datetime import UTC, datetime

from gaugeline.core.case import GENERATION_METHOD, Case
from gaugeline.core.dataset import Origin
from gaugeline.core.jsonio import Json, digest, dumps
from gaugeline.datasets.catalog import case_index
from gaugeline.datasets.models import MAX_EDITS, Edit
from gaugeline.datasets.queries import REPLIES, DatasetQueries, DraftQueries
from gaugeline.db.store import Store
from gaugeline.generation.marking import Unfit, asked, expects_something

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
