"""Turns form input into edits, and merges a draft's edits into the dataset's current version.

The current version may be newer than the one that was edited, so edits are merged field by field and can conflict.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from gaugeline.core.case import FIELDS, GENERATION_METHOD, Case, Where
from gaugeline.core.dataset import DatasetVersion, Origin
from gaugeline.core.errors import InputError, Location, NotFound, Problems, suggest
from gaugeline.core.jsonio import Json, digest, parse_json, storable, write_json
from gaugeline.core.messages import msg
from gaugeline.datasets.catalog import case_index
from gaugeline.datasets.diff import changed_fields
from gaugeline.datasets.images import extract_images
from gaugeline.datasets.models import Draft, Edit, FieldChange, PendingChange
from gaugeline.datasets.parsing.columns import Columns, read_cases
from gaugeline.datasets.parsing.spool import question_id
from gaugeline.datasets.parsing.values import READERS
from gaugeline.datasets.queries import DatasetQueries, DraftQueries, VersionConflict
from gaugeline.datasets.sources import build_dataset, find_version
from gaugeline.db.store import Store
from gaugeline.lib.tables.table import Table

EDIT = "edit"
GENERATE = "generate"
_DRAFT_PATH = Path("draft")
_LABEL_FIELDS = ("tags", "failure_modes", "metrics")


def base_version(store: Store, name: str) -> DatasetVersion | None:
    """Return the current version, or None if there is only a draft. Raise NotFound if there is neither."""
    is_new = not DatasetQueries.of(store).current(storable(name)) and name in DraftQueries.of(store).sizes()
    return None if is_new else find_version(name, store)


def load_draft(store: Store, name: str, base: DatasetVersion | None) -> Draft:
    """Load the dataset's edits, and compute what each would change in `base`."""
    edits = DraftQueries.of(store).edits(name)
    known = case_index(store, base).positions if base and edits else {}
    positions = sorted({known[case_id] for case_id in map(_case_id, edits) if case_id in known})
    now = {case.id: case.fields for case in DatasetQueries.of(store).cases_at(base, positions)} if base else {}
    changes = [_pending_change(edit, now.get(_case_id(edit))) for edit in edits]
    added: set[str] = set()
    for each in changes:
        if each.change == "added" and each.result:
            if each.case in added:
                each.faults.append(_duplicate_id_message(each.case))
            added.add(each.case)
    return Draft(
        name=name,
        base=str(base) if base else None,
        revision=digest([dict(edit) | {"origin": None} for edit in edits])[:16],
        ready=bool(changes) and not any(each.faults or each.conflict for each in changes),
        changes=changes,
    )


def check_revision(draft: Draft, revision: str | None) -> None:
    """Refuse to go on if the draft has changed since the caller saw `revision`."""
    if revision is not None and revision != draft.revision:
        raise InputError("the draft has changed since it was shown", code="draft_changed", hint="Look it over again.")


def select_changes(draft: Draft, cases: Collection[str], where: Where) -> list[PendingChange]:
    """Return the changes to these cases that meet the conditions. With no cases and no conditions, return all."""
    known = {each.case for each in draft.changes}
    for unknown in (case for case in cases if case not in known):
        message = "the draft of {draft} has no case {unknown!r}"
        hint = suggest(unknown, known)
        raise NotFound(message, code="unknown_draft_case", draft=draft.name, unknown=unknown, hint=hint)
    named = (each for each in draft.changes if each.case in cases or not cases)
    found = [each for each in named if Case(each.result or each.edit.before or {}).matches(where)]
    if where and not found:
        message = "no case in the draft of {draft} meets the conditions"
        raise InputError(message, code="no_matching_draft_case", draft=draft.name)
    return found


def with_related(
    draft: Draft, some: list[PendingChange], relation: Literal["parents", "variants"]
) -> list[PendingChange]:
    """Add the new parents or the new variants of some changes. A variant is never stored without its parent."""
    added = {each.case: each for each in draft.changes if each.change == "added" and each.result}
    pairs = [(each, added.get((each.result or {}).get("parent", ""))) for each in added.values()]
    links = [(each.edit.id, parent.edit.id) for each, parent in pairs if parent]
    links = links if relation == "parents" else [link[::-1] for link in links]
    ids = {each.edit.id for each in some}
    while more := {other for one, other in links if one in ids} - ids:
        ids |= more
    return [each for each in draft.changes if each.edit.id in ids]


def commit_changes(
    store: Store, name: str, revision: str | None, author: str, note: str, cases: Collection[str], where: Where
) -> DatasetVersion:
    """Store the selected changes as a new version, and remove them from the draft."""
    while True:
        base = base_version(store, name)
        draft = load_draft(store, name, base)
        check_revision(draft, revision)
        changes = with_related(draft, select_changes(draft, cases, where), "parents")
        _check_ready(name, changes)
        origin = _commit_origin(base, changes).model_copy(update={"author": storable(author), "note": storable(note)})
        source = f"{origin.method} of {', '.join(origin.parents)}" if origin.parents else origin.method
        merged, columns = _merged_cases(store, base, changes), base.columns if base else []
        # A conflict means that another commit has finished, so retrying always makes progress.
        with suppress(VersionConflict), build_dataset(store, name, merged, columns, origin) as whole:
            stored, _ = DatasetQueries.of(store).add(
                whole.version(source), whole, origin, follows=base.number if base else 0
            )
            DraftQueries.of(store).drop(name, (each.edit for each in changes))
            return stored


def _commit_origin(base: DatasetVersion | None, changes: list[PendingChange]) -> Origin:
    """Build the new version's lineage record, which includes the settings of generated cases."""
    parents = [str(base)] if base else []
    made = list({origin.at: origin for each in changes if (origin := each.edit.origin)}.values())
    if not made:
        return Origin(method=EDIT, parents=parents)
    methods = Counter(
        fields[GENERATION_METHOD]
        for each in changes
        if each.edit.origin and GENERATION_METHOD in (fields := each.result or {})
    )
    return Origin(
        method=GENERATE,
        parents=list(dict.fromkeys([*parents, *(parent for origin in made for parent in origin.parents)])),
        sources=list(dict.fromkeys(source for origin in made for source in origin.sources)),
        settings={"cases": dict(methods), "generations": [origin.settings for origin in made]},
    )


def rebase_edit(pending: PendingChange, now: Json | None) -> Edit:
    """Return the edit as if it had been made on the current case, which resolves its conflict."""
    return pending.edit.model_copy(update={"before": now, "after": pending.result})


def _case_id(edit: Edit) -> str:
    return str((edit.before or edit.after or {}).get("id", ""))


def _duplicate_id_message(case_id: str) -> str:
    return f"another case has the id {case_id!r}, or asks the same; give this one an id of its own"


def _pending_change(edit: Edit, now: Json | None) -> PendingChange:
    """Merge an edit into the current case, `now`, and detect a conflict."""
    before, after = edit.before, edit.after
    pending = PendingChange(
        edit=edit,
        case=_case_id(edit),
        change="removed" if edit.removes else "changed" if before else "added",
        input=str((after or (before or {}) | edit.typed).get("input", "")),
        faults=list(edit.faults),
        result=after,
    )
    if before is None:
        if after and now and changed_fields(now, after):
            pending.faults.append(_duplicate_id_message(pending.case))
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


def _check_ready(name: str, changes: list[PendingChange]) -> None:
    if not changes:
        raise InputError("{name} has no draft", code="no_draft", name=name)
    problems = Problems()
    for each in changes:
        where = Location(f"the draft of {name}", f"case {each.case or each.edit.id}")
        for error in each.faults:
            problems.add(InputError("{cause}", code="invalid_draft_case", cause=error), where)
        if each.conflict:
            hint = "Keep your edit anyway, or drop it."
            change = msg("changed") if each.conflict == "changed" else msg("removed")
            message = "the case was {change} since it was edited"
            problems.add(InputError(message, code="draft_conflict", change=change, hint=hint), where)
    problems.raise_any()


def _merged_cases(store: Store, base: DatasetVersion | None, changes: list[PendingChange]) -> Iterator[Case]:
    results = {each.case: each.result for each in changes}
    for case in DatasetQueries.of(store).cases(base) if base else ():
        if fields := results.pop(case.id, case.fields):
            yield Case(fields)
    yield from map(Case, filter(None, results.values()))


def format_cell(name: str, value: Any) -> str:
    """Return the plainest text that an import reads back as the same value."""
    if value is None or isinstance(value, str):
        return value or ""
    if name in (*_LABEL_FIELDS, "context", "followups") and all(isinstance(item, str) for item in value):
        with suppress(InputError):
            if READERS[name](plain := ", ".join(value)) == value:
                return plain
    return write_json(value)


def apply_input(before: Json | None, typed: Json, problems: Problems) -> Json:
    """Apply form input to a case, by the rules of an import. Fields that were not typed stay exactly as they were.

    Text is read as a spreadsheet cell, and any other value as JSON.
    """
    case = dict(before or {})
    given = {name: value for name, value in typed.items() if name in FIELDS and name != "images"}
    row = {"input": case.get("input", ""), "kind": case.get("kind", "")} | given
    table = Table(iter([(1, row)]))
    read = next((fields for _, fields in read_cases(table, Columns({}), _DRAFT_PATH, problems)), None)
    if read is None and not problems:
        problems.add(InputError("the case has no input", code="case_without_input"))
    for name, value in typed.items():
        case[name] = (read or {}).get(name) if name in given else _parse_extra_column(value, case.get(name))
    case = {name: value for name, value in case.items() if value not in (None, "") and (value or name not in FIELDS)}
    if before and case.get("id") != before["id"]:
        message = "a case's id cannot be changed"
        problems.add(InputError(message, code="case_id_changed", hint="Remove it, and add another."))
    return {"id": case.get("id") or question_id(case)} | case


def prepare_images(images: Any, known: Collection[str], problems: Problems) -> tuple[list[str], dict[str, bytes]]:
    """Return the case's image references, and the new images' data by digest.

    Only the references in `known` may point to images that are already stored.
    """
    listed: list[str] = []
    with problems.caught():
        listed = READERS["images"](images)
    kept = [image for image in listed if image in known]
    with TemporaryDirectory(prefix="gaugeline-") as folder:
        rows = [(1, {"images": [image for image in listed if image not in known]})]
        [(_, fields)] = extract_images(rows, _DRAFT_PATH, Path(folder), problems, files=False)
        data = {file.name: file.read_bytes() for file in Path(folder).iterdir()}
    return (kept, {}) if problems else (kept + fields["images"], data)


def _parse_extra_column(value: Any, was: Any) -> Any:
    """Parse the text as JSON if the column held a number or a list before, so that it keeps its type."""
    if isinstance(value, str) and not isinstance(was, str | None):
        with suppress(InputError):
            return parse_json(value)
    return value
