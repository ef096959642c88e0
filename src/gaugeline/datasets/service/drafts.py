"""Service functions that edit single cases. Edits wait in the dataset's draft until it is committed as a version."""

import secrets
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.errors import InputError, NotFound, Problems
from gaugeline.core.jsonio import Json, digest, parse_json, storable, write_json
from gaugeline.core.options import as_conditions, as_list
from gaugeline.core.permissions import Permission
from gaugeline.datasets.catalog import case_index, dataset_info
from gaugeline.datasets.diff import changed_fields
from gaugeline.datasets.drafts import (
    apply_input,
    base_version,
    check_revision,
    commit_changes,
    load_draft,
    prepare_images,
    rebase_edit,
    select_changes,
    with_related,
)
from gaugeline.datasets.models import MAX_EDITS, DatasetInfo, Draft, Edit, PendingChange
from gaugeline.datasets.queries import REPLIES, DatasetQueries, DraftQueries
from gaugeline.datasets.service.versions import find_case
from gaugeline.datasets.sources import find_version
from gaugeline.db.store import Store


def show_draft(dataset: str, *, where: Mapping[str, object] | None = None, workspace: Workspace | None = None) -> Draft:
    """Return the changes in a dataset's draft. With `where`, return only cases whose fields have those values."""
    with authorize(workspace, Permission.READ) as workspace:
        draft = _draft(workspace.store, dataset)
        return draft.model_copy(update={"changes": select_changes(draft, (), as_conditions(where))})


def draft_sizes(*, workspace: Workspace | None = None) -> dict[str, int]:
    """Return the number of edits in each draft, by dataset."""
    with authorize(workspace, Permission.READ) as workspace:
        return DraftQueries.of(workspace.store).sizes()


def begin_edit(
    dataset: str, *, case: str | None = None, edit: str | None = None, workspace: Workspace | None = None
) -> Edit:
    """Return the draft's edit with this id or for this case, or else a new, empty edit. Nothing is stored."""
    with authorize(workspace, Permission.READ) as workspace:
        store = workspace.store
        edit_id = edit or (digest(case)[:16] if case else secrets.token_hex(8))
        if found := DraftQueries.of(store).get(storable(_name(dataset)), edit_id):
            # A generated case is edited as if someone had typed it.
            return found.model_copy(update={"typed": found.after}) if found.origin and not found.typed else found
        version = find_version(dataset, store)
        if edit:
            message = "there is no such edit in the draft of {version}"
            raise NotFound(message, code="unknown_draft_edit", version=version.name)
        before = find_case(store, version, case).fields if case else None
        return Edit(id=edit_id, before=before, after=before, author=workspace.actor, at=datetime.now(UTC))


def edit_case(
    dataset: str, fields: Json, *, case: str | None = None, edit: str | None = None, workspace: Workspace | None = None
) -> Edit:
    """Add an edit to the draft. An invalid edit is saved too, and blocks the commit until it is fixed or dropped.

    Args:
        fields: The new values. An empty value clears a field.
        case, edit: The id of the case, or of the earlier edit, to change. With neither, a new case is added.
    """
    with authorize(workspace, Permission.EDIT, "draft.edit", case) as workspace:
        problems = Problems()
        begun = begin_edit(dataset, case=case, edit=edit, workspace=workspace)
        typed: Json = begun.typed | parse_json(write_json(fields))  # within the limits of a file's JSON
        images: dict[str, bytes] = {}
        if "images" in fields:
            known = [*(begun.before or {}).get("images", ()), *begun.typed.get("images", ())]
            typed["images"], images = prepare_images(fields["images"], known, problems)
        after = apply_input(begun.before, typed, problems)
        faults = [each.message for each in problems.errors]
        made = begun.model_copy(update={"typed": typed, "after": None if faults else after, "faults": faults})
        return _put(workspace, dataset, made, images, removes=False)


def remove_case(dataset: str, case: str, *, workspace: Workspace | None = None) -> Edit:
    """Add the removal of a case, given by its id, to the dataset's draft."""
    with authorize(workspace, Permission.EDIT, "draft.remove", case) as workspace:
        if not case:
            raise InputError("name the case to remove", code="no_case_to_remove")
        begun = begin_edit(dataset, case=case, workspace=workspace)
        return _put(workspace, dataset, begun.model_copy(update={"after": None, "faults": []}), {}, removes=True)


def drop_edit(dataset: str, edit: str, *, workspace: Workspace | None = None) -> Draft:
    """Remove one edit, given by its id, from the draft, along with its new variants. Return what is left."""
    with authorize(workspace, Permission.EDIT, "draft.drop", edit) as workspace:
        found, draft = begin_edit(dataset, edit=edit, workspace=workspace), _draft(workspace.store, dataset)
        return _without(workspace.store, draft, [each for each in draft.changes if each.edit.id == found.id])


def keep_edit(dataset: str, edit: str, *, workspace: Workspace | None = None) -> Draft:
    """Resolve an edit's conflict with a newer version in favour of the edit, and return the draft."""
    with authorize(workspace, Permission.EDIT, "draft.keep", edit) as workspace:
        store, name = workspace.store, _name(dataset)
        base = find_version(name, store)
        for each in load_draft(store, name, base).changes:
            if each.edit.id == edit and each.conflict:
                still_there = each.case in case_index(store, base).positions
                now = find_case(store, base, each.case).fields if still_there else None
                DraftQueries.of(store).put(name, rebase_edit(each, now))
        return load_draft(store, name, base)


def commit_draft(
    dataset: str,
    *,
    note: str = "",
    revision: str | None = None,
    cases: str | Sequence[str] = (),
    where: Mapping[str, object] | None = None,
    workspace: Workspace | None = None,
) -> DatasetInfo:
    """Apply the draft to the current version, and store the result as a new version.

    Args:
        note: What changed, and why.
        revision: Commit only if the draft still has this revision, which `show_draft` returns.
        cases, where: Commit only the cases with these ids and field values, along with their new parents.
    """
    with authorize(workspace, Permission.EDIT, "dataset.commit") as workspace:
        which = set(as_list(cases)), as_conditions(where)
        version = commit_changes(workspace.store, _name(dataset), revision, workspace.actor, note, *which)
        return dataset_info(workspace.store, version)


def discard_draft(
    dataset: str,
    *,
    revision: str | None = None,
    cases: str | Sequence[str] = (),
    where: Mapping[str, object] | None = None,
    workspace: Workspace | None = None,
) -> Draft:
    """Drop a draft and return what is left. `revision`, `cases` and `where` work as in `commit_draft`.

    The new variants of a dropped case are dropped with it.
    """
    with authorize(workspace, Permission.EDIT, "draft.discard") as workspace:
        draft = _draft(workspace.store, dataset)
        check_revision(draft, revision)
        if not (cases or where):
            queries = DraftQueries.of(workspace.store)
            queries.drop(draft.name + REPLIES, queries.edits(draft.name + REPLIES))
        return _without(workspace.store, draft, select_changes(draft, set(as_list(cases)), as_conditions(where)))


def _name(dataset: str) -> str:
    return dataset.partition("@")[0]


def _draft(store: Store, dataset: str) -> Draft:
    return load_draft(store, _name(dataset), base_version(store, _name(dataset)))


def _without(store: Store, draft: Draft, changes: list[PendingChange]) -> Draft:
    DraftQueries.of(store).drop(draft.name, (each.edit for each in with_related(draft, changes, "variants")))
    return load_draft(store, draft.name, DatasetQueries.of(store).current(draft.name))


def _put(workspace: Workspace, dataset: str, edit: Edit, images: dict[str, bytes], *, removes: bool) -> Edit:
    """Save the edit in the draft, or drop it if it no longer changes anything."""
    drafts, name = DraftQueries.of(workspace.store), _name(dataset)
    DatasetQueries.of(workspace.store).refuse_copy(name)
    earlier = drafts.get(name, edit.id)
    edit = edit.model_copy(update={"removes": removes, "author": workspace.actor, "at": datetime.now(UTC)})
    if edit.before and edit.after and not changed_fields(edit.before, edit.after):
        drafts.drop(name, filter(None, [earlier]))
    elif not earlier and drafts.sizes().get(name, 0) >= MAX_EDITS:
        message = "a draft holds at most {limit:,} edits"
        raise InputError(message, code="draft_full", limit=MAX_EDITS, hint="Commit it, or import a file instead.")
    else:
        drafts.put(name, edit, images)
    return edit
