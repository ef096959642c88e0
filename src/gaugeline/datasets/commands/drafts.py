"""The commands that show and settle a dataset's draft."""

from gaugeline.core.errors import counted
from gaugeline.ui.options import conditions
from gaugeline.ui.output import AsJson, say, show_json, show_table


def draft(name: str, /, *, where: list[str] | None = None, full: bool = False, json: AsJson = False) -> None:
    """Show the changes that wait in a dataset's draft.

    Parameters
    ----------
    name
        The dataset.
    where
        Only cases with FIELD=VALUE, such as generation_method=paraphrase. May be repeated.
    full
        Show each case's input, documents and expectation whole.
    """
    from gaugeline.core.edit import METHOD, MODEL
    from gaugeline.datasets.editing import as_cell
    from gaugeline.datasets.service.drafts import show_draft

    found = show_draft(name, where=conditions(where))
    if json:
        show_json(found)
        return
    rows = []
    for each in found.changes:
        fields, text = each.result or {}, " ".join(each.input.split())
        how = [str(fields.get(key, "-")) for key in (METHOD, "parent", MODEL)]
        rows.append((each.case, each.change, *how, text if len(text) <= 50 else f"{text[:24]}…{text[-25:]}"))
    show_table(("Case", "Change", "Method", "Parent", "Model", "Input"), rows, empty=f"{found.name} has no draft.")
    for each in found.changes:
        shown = ("input", "context", "reference", "expected_calls", "checks") if full else ()
        lines = [f"{key}: {as_cell(key, value)}" for key in shown if (value := (each.result or {}).get(key))]
        lines += [f"failed {each.edit.failure}"] if full and each.edit.failure else []
        lines += [*each.faults, *([f"a newer version has {each.conflict} it"] if each.conflict else [])]
        if lines:
            say("\n  ".join([f"\n{each.case or each.edit.id}", *(line.replace("\n", "\n    ") for line in lines)]))


def commit(
    name: str, /, *, case: list[str] | None = None, where: list[str] | None = None, note: str = "", json: AsJson = False
) -> None:
    """Make a draft, or a part of it, the dataset's next version.

    Parameters
    ----------
    name
        The dataset.
    case
        Only this case. May be repeated.
    where
        Only cases with FIELD=VALUE. May be repeated.
    note
        What changed, and why.
    """
    from gaugeline.datasets.service.drafts import commit_draft, draft_sizes

    stored = commit_draft(name, note=note, cases=case or (), where=conditions(where))
    if json:
        show_json(stored)
        return
    left = draft_sizes().get(stored.name)
    say(f"Stored {stored.dataset}: {counted(stored.cases, 'case')}" + (f"; {left:,} left in the draft" if left else ""))
    say(f"To run them, a suite says `dataset: {stored.name}`. One that names a file goes on reading that file.")


def discard(
    name: str, /, *, case: list[str] | None = None, where: list[str] | None = None, json: AsJson = False
) -> None:
    """Drop a draft, or a part of it.

    Parameters
    ----------
    name
        The dataset.
    case
        Only this case. May be repeated.
    where
        Only cases with FIELD=VALUE. May be repeated.
    """
    from gaugeline.datasets.service.drafts import discard_draft

    left = discard_draft(name, cases=case or (), where=conditions(where))
    if json:
        show_json(left)
    else:
        say(f"{counted(len(left.changes), 'change')} left in the draft of {left.name}")
