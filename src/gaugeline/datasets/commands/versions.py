"""The commands that store and show versions of datasets."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gaugeline.core.errors import counted
from gaugeline.ui.options import HeaderRow, Map, Sheet, With, mapping_of, options_of
from gaugeline.ui.output import AsJson, say, show_json, warn


def import_(
    file: str,
    /,
    *,
    name: str,
    map: Map = None,
    sheet: Sheet = None,
    header_row: HeaderRow = None,
    tag: list[str] | None = None,
    note: str = "",
    author: str | None = None,
    source: str | None = None,
    append: bool = False,
    corpus: list[Path] | None = None,
    connector: Annotated[str | None, Parameter(name="--from")] = None,
    options: With = None,
    json: AsJson = False,
) -> None:
    """Store a file of cases as a version. The same cases again make no new one.

    Parameters
    ----------
    file
        The file of cases; or, with --from, the address to read them from.
    name
        The dataset's name.
    tag
        Freeze the version as NAME@TAG. May be repeated.
    note
        What changed, and why.
    author
        By default, you.
    source
        Where the cases came from, in words. By default the file.
    append
        Add the cases to the current version, instead of replacing it.
    corpus
        A file or folder that the cases were written from, for `lineage`. May be repeated.
    connector
        Read from another system: sql, alldata, coze-loop or a plug-in.
    """
    from gaugeline.datasets.service import versions
    from gaugeline.datasets.terminal import show_imported

    result = versions.import_dataset(
        file,
        name=name,
        map=mapping_of(map),
        sheet=sheet,
        header_row=header_row,
        tags=tag or (),
        note=note,
        author=author,
        source=source,
        append=append,
        corpus=corpus or (),
        connector=connector,
        options=options_of(options),
    )
    warn(result.warnings)
    if json:
        show_json(result)
    else:
        show_imported(result, append)


def export(dataset: str, /, *, out: Path, to: str | None = None, json: AsJson = False) -> None:
    """Write a version's cases to a file.

    Parameters
    ----------
    dataset
        NAME, NAME@NUMBER or NAME@TAG.
    out
        The file to write. Its extension decides the format.
    to
        Write it as another system reads it: coze-loop or a plug-in.
    """
    from gaugeline.datasets.service import versions

    result = versions.export_dataset(dataset, out=out, connector=to)
    warn(result.warnings)
    if json:
        show_json(result)
    else:
        say(f"Wrote {counted(result.cases, 'case')} of {result.dataset} to {result.path}")


def list_(*, json: AsJson = False) -> None:
    """List the datasets."""
    from gaugeline.datasets.service import versions
    from gaugeline.datasets.terminal import show_list

    (show_json if json else show_list)(versions.list_datasets())


def show(dataset: str, /, *, json: AsJson = False) -> None:
    """Show a version's mix of cases, and the other versions.

    Parameters
    ----------
    dataset
        NAME, NAME@NUMBER or NAME@TAG.
    """
    from gaugeline.datasets.service import versions
    from gaugeline.datasets.terminal import show_details

    (show_json if json else show_details)(versions.show_dataset(dataset))


def diff(
    before: str,
    after: str,
    /,
    *,
    map: Map = None,
    sheet: Sheet = None,
    header_row: HeaderRow = None,
    limit: int = 20,
    json: AsJson = False,
) -> None:
    """Show the cases and fields that differ.

    Parameters
    ----------
    before
        NAME, NAME@NUMBER, NAME@TAG or a file.
    after
        Likewise.
    limit
        How many added, changed and removed cases to list, each. By default 20.
    """
    from gaugeline.datasets.service import versions
    from gaugeline.datasets.terminal import show_diff

    result = versions.diff_datasets(before, after, map=mapping_of(map), sheet=sheet, header_row=header_row, limit=limit)
    (show_json if json else show_diff)(result)


def tag(dataset: str, tag: str, /, *, json: AsJson = False) -> None:
    """Freeze a version under a tag, which never moves.

    Parameters
    ----------
    dataset
        NAME or NAME@NUMBER.
    tag
        Such as baseline_2027_01.
    """
    from gaugeline.datasets.service import versions

    result = versions.tag_dataset(dataset, tag)
    if json:
        show_json(result)
    else:
        say(f"{result.name}@{tag} is {result.dataset}")


def lineage(subject: str, /, *, json: AsJson = False) -> None:
    """Show what a run or dataset is built on, or what is stale since a file or corpus changed.

    Parameters
    ----------
    subject
        A dataset or version, a file or folder, or a run.
    """
    from gaugeline.datasets.service import versions
    from gaugeline.datasets.terminal import show_lineage

    (show_json if json else show_lineage)(versions.lineage(subject))
