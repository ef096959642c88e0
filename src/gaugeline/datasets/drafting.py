"""Merges a draft's edits into the version that is current now, which need not be the one that they were made on."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel, Field

from gaugeline.core.case import Case
from gaugeline.core.dataset import DatasetVersion, Origin
from gaugeline.core.edit import Edit
from gaugeline.core.errors import InputError, Location, Problems
from gaugeline.core.jsonio import Json, digest, storable
from gaugeline.datasets.browsing import index_of
from gaugeline.datasets.deriving import assembled
from gaugeline.datasets.diff import FieldChange, changed_fields
from gaugeline.datasets.sources import find_version
from gaugeline.store import Store
from gaugeline.store.datasets import Overtaken

EDIT = "edit"


class Pending(BaseModel, defer_build=True):
    """What an edit would do to the current version."""

    edit: Edit
    case: str  # its id; empty for a new case with faults
    change: Literal["added", "removed", "changed"]
    input: str
    fields: dict[str, FieldChange] = Field(default_factory=dict)
    faults: list[str]
    conflict: Literal["changed", "removed"] | None = None  # what a newer version did to the same case and field
    result: Json | None = None


class Draft(BaseModel, defer_build=True):
    name: str
    base: str  # the current version, NAME@NUMBER
    revision: str  # changes with every edit
    ready: bool
    changes: list[Pending]


def draft_of(store: Store, base: DatasetVersion) -> Draft:
    edits = store.drafts.edits(base.name)
    known = index_of(store, base).positions if edits else {}
    positions = sorted({known[case_id] for case_id in map(_case_id, edits) if case_id in known})
    now = {case.id: case.fields for case in store.datasets.cases_at(base, positions)}
    changes = [_pending(edit, now.get(_case_id(edit))) for edit in edits]
    added: set[str] = set()
    for each in changes:
        if each.change == "added" and each.result:
            if each.case in added:
                each.faults.append(_taken(each.case))
            added.add(each.case)
    return Draft(
        name=base.name,
        base=str(base),
        revision=digest([dict(edit) for edit in edits])[:16],
        ready=bool(changes) and not any(each.faults or each.conflict for each in changes),
        changes=changes,
    )


def check_revision(draft: Draft, revision: str | None) -> None:
    if revision is not None and revision != draft.revision:
        raise InputError("the draft has changed since it was shown", hint="Look it over again.")


def commit(store: Store, name: str, revision: str | None, author: str, note: str) -> DatasetVersion:
    while True:
        base = find_version(name, store)
        draft = draft_of(store, base)
        check_revision(draft, revision)
        _check_ready(draft)
        origin = Origin(method=EDIT, parents=[str(base)], author=storable(author), note=storable(note))
        # Whoever overtook this commit has finished theirs, so the loop ends.
        with suppress(Overtaken), assembled(store, name, _cases(store, base, draft), base.columns, origin) as whole:
            stored, _ = store.datasets.add(whole.version(f"{EDIT} of {base}"), whole, origin, follows=base.number)
            store.drafts.drop(name, (each.edit for each in draft.changes))
            return stored


def insisted_on(pending: Pending, now: Json | None) -> Edit:
    """The edit as if it had been made on the case as it is now."""
    return pending.edit.model_copy(update={"before": now, "after": pending.result})


def _case_id(edit: Edit) -> str:
    return str((edit.before or edit.after or {}).get("id", ""))


def _taken(case_id: str) -> str:
    return f"another case has the id {case_id!r}, or asks the same; give this one an id of its own"


def _pending(edit: Edit, now: Json | None) -> Pending:
    before, after = edit.before, edit.after
    pending = Pending(
        edit=edit,
        case=_case_id(edit),
        change="removed" if edit.removes else "changed" if before else "added",
        input=str((after or (before or {}) | edit.typed).get("input", "")),
        faults=list(edit.faults),
        result=after,
    )
    if before is None:
        if after and now and changed_fields(now, after):
            pending.faults.append(_taken(pending.case))
    elif edit.removes:
        pending.conflict = "changed" if now and changed_fields(before, now) else None
    elif after:
        ours = changed_fields(before, after)
        theirs = changed_fields(before, now) if now else []
        merged = (now or before) | {name: after.get(name) for name in ours}
        pending.result = {name: value for name, value in merged.items() if value is not None}
        differing = changed_fields(now or before, pending.result)
        pending.fields = {
            name: FieldChange(before=(now or before).get(name), after=after.get(name)) for name in differing
        }
        pending.conflict = "removed" if now is None else "changed" if set(theirs) & set(differing) else None
    return pending


def _check_ready(draft: Draft) -> None:
    if not draft.changes:
        raise InputError(f"{draft.name} has no draft")
    problems = Problems()
    for each in draft.changes:
        where = Location(f"the draft of {draft.name}", f"case {each.case or each.edit.id}")
        for fault in each.faults:
            problems.add(InputError(fault), where)
        if each.conflict:
            hint = "Keep the edit all the same, or drop it."
            problems.add(InputError(f"the case was {each.conflict} since it was edited", hint=hint), where)
    problems.raise_any()


def _cases(store: Store, base: DatasetVersion, draft: Draft) -> Iterator[Case]:
    results = {each.case: each.result for each in draft.changes}
    for case in store.datasets.cases(base):
        if fields := results.pop(case.id, case.fields):
            yield Case(fields)
    yield from map(Case, filter(None, results.values()))
