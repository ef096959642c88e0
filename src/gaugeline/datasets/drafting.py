"""Merges a draft's edits into the version that is current now, which need not be the one that they were made on."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel, Field

from gaugeline.core.case import Case, Where
from gaugeline.core.dataset import DatasetVersion, Origin
from gaugeline.core.edit import METHOD, Edit
from gaugeline.core.errors import InputError, Location, NotFound, Problems, suggest
from gaugeline.core.jsonio import Json, digest, storable
from gaugeline.datasets.browsing import index_of
from gaugeline.datasets.deriving import assembled
from gaugeline.datasets.diff import FieldChange, changed_fields
from gaugeline.datasets.queries.drafts import DraftQueries
from gaugeline.datasets.queries.versions import DatasetQueries, Overtaken
from gaugeline.datasets.sources import find_version
from gaugeline.db.store import Store

EDIT = "edit"
GENERATE = "generate"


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
    base: str | None  # the current version, NAME@NUMBER; None if the draft is to be the first
    revision: str  # changes with every edit
    ready: bool
    changes: list[Pending]


def base_of(store: Store, name: str) -> DatasetVersion | None:
    """Raises NotFound if the name has neither a version nor a draft."""
    is_new = not DatasetQueries.of(store).current(storable(name)) and name in DraftQueries.of(store).sizes()
    return None if is_new else find_version(name, store)


def draft_of(store: Store, name: str, base: DatasetVersion | None) -> Draft:
    edits = DraftQueries.of(store).edits(name)
    known = index_of(store, base).positions if base and edits else {}
    positions = sorted({known[case_id] for case_id in map(_case_id, edits) if case_id in known})
    now = {case.id: case.fields for case in DatasetQueries.of(store).cases_at(base, positions)} if base else {}
    changes = [_pending(edit, now.get(_case_id(edit))) for edit in edits]
    added: set[str] = set()
    for each in changes:
        if each.change == "added" and each.result:
            if each.case in added:
                each.faults.append(_taken(each.case))
            added.add(each.case)
    return Draft(
        name=name,
        base=str(base) if base else None,
        revision=digest([dict(edit) | {"origin": None} for edit in edits])[:16],
        ready=bool(changes) and not any(each.faults or each.conflict for each in changes),
        changes=changes,
    )


def check_revision(draft: Draft, revision: str | None) -> None:
    if revision is not None and revision != draft.revision:
        raise InputError("the draft has changed since it was shown", hint="Look it over again.")


def chosen(draft: Draft, cases: Collection[str], where: Where) -> list[Pending]:
    """The changes of these cases that meet the conditions. With neither, all."""
    known = {each.case for each in draft.changes}
    for unknown in (case for case in cases if case not in known):
        raise NotFound(f"the draft of {draft.name} has no case {unknown!r}", hint=suggest(unknown, known))
    named = (each for each in draft.changes if each.case in cases or not cases)
    found = [each for each in named if Case(each.result or each.edit.before or {}).matches(where)]
    if where and not found:
        raise InputError(f"no case in the draft of {draft.name} meets the conditions")
    return found


def with_kin(draft: Draft, some: list[Pending], kin: Literal["parents", "variants"]) -> list[Pending]:
    """A new variant and its new parent: the first cannot be approved, nor the second dropped, without the other."""
    added = {each.case: each for each in draft.changes if each.change == "added" and each.result}
    pairs = [(each, added.get((each.result or {}).get("parent", ""))) for each in added.values()]
    links = [(each.edit.id, parent.edit.id) for each, parent in pairs if parent]
    links = links if kin == "parents" else [link[::-1] for link in links]
    ids = {each.edit.id for each in some}
    while more := {other for one, other in links if one in ids} - ids:
        ids |= more
    return [each for each in draft.changes if each.edit.id in ids]


def commit(
    store: Store, name: str, revision: str | None, author: str, note: str, cases: Collection[str], where: Where
) -> DatasetVersion:
    while True:
        base = base_of(store, name)
        draft = draft_of(store, name, base)
        check_revision(draft, revision)
        changes = with_kin(draft, chosen(draft, cases, where), "parents")
        _check_ready(name, changes)
        origin = _origin(base, changes).model_copy(update={"author": storable(author), "note": storable(note)})
        source = f"{origin.method} of {', '.join(origin.parents)}" if origin.parents else origin.method
        merged, columns = _cases(store, base, changes), base.columns if base else []
        # Whoever overtook this commit has finished theirs, so the loop ends.
        with suppress(Overtaken), assembled(store, name, merged, columns, origin) as whole:
            stored, _ = DatasetQueries.of(store).add(
                whole.version(source), whole, origin, follows=base.number if base else 0
            )
            DraftQueries.of(store).drop(name, (each.edit for each in changes))
            return stored


def _origin(base: DatasetVersion | None, changes: list[Pending]) -> Origin:
    parents = [str(base)] if base else []
    made = list({origin.at: origin for each in changes if (origin := each.edit.origin)}.values())
    if not made:
        return Origin(method=EDIT, parents=parents)
    methods = Counter(
        fields[METHOD] for each in changes if each.edit.origin and METHOD in (fields := each.result or {})
    )
    return Origin(
        method=GENERATE,
        parents=list(dict.fromkeys([*parents, *(parent for origin in made for parent in origin.parents)])),
        sources=list(dict.fromkeys(source for origin in made for source in origin.sources)),
        settings={"cases": dict(methods), "generations": [origin.settings for origin in made]},
    )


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


def _check_ready(name: str, changes: list[Pending]) -> None:
    if not changes:
        raise InputError(f"{name} has no draft")
    problems = Problems()
    for each in changes:
        where = Location(f"the draft of {name}", f"case {each.case or each.edit.id}")
        for fault in each.faults:
            problems.add(InputError(fault), where)
        if each.conflict:
            hint = "Keep the edit all the same, or drop it."
            problems.add(InputError(f"the case was {each.conflict} since it was edited", hint=hint), where)
    problems.raise_any()


def _cases(store: Store, base: DatasetVersion | None, changes: list[Pending]) -> Iterator[Case]:
    results = {each.case: each.result for each in changes}
    for case in DatasetQueries.of(store).cases(base) if base else ():
        if fields := results.pop(case.id, case.fields):
            yield Case(fields)
    yield from map(Case, filter(None, results.values()))
