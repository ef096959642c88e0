"""The options of the dataset operations, each shared by its command, its Python function and its route."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gaugeline.core.errors import InputError
from gaugeline.core.parameters import option

Amount = int | str  # a number of cases, or a share of the sample such as "20%"


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How to read a file of cases."""

    map: Mapping[str, str] | None = option(None, "For each field, the column that holds it.")
    sheet: str | None = option(None, "The sheet of a workbook.")
    header_row: int | None = option(None, "The row that names the columns, counted from 1; 0 if there is none.")


AUTOMATIC = FileOptions()


@dataclass(frozen=True, kw_only=True)
class ImportOptions(FileOptions):
    tags: str | Sequence[str] = option((), "Also name the version NAME@TAG. A tag never moves.")
    note: str = option("", "What changed, and why.")
    author: str | None = option(None, "Who made the version. By default, you.")
    source: str | None = option(None, "Where the cases came from, in words. By default the file.")
    append: bool = option(False, "Add the cases to the current version, instead of replacing it.")
    corpus: str | Path | Sequence[str | Path] = option((), "Files or folders that the cases were written from.")
    connector: str | None = option(None, "Read from another system: sql, alldata, coze-loop or a plug-in.")


@dataclass(frozen=True)
class CaseFilter:
    """Which cases of a version to list. An empty value matches every case."""

    q: str = ""  # words that the case must all contain
    task: str = ""
    kind: str = ""
    source: str = ""
    tag: str = ""


@dataclass(frozen=True, kw_only=True)
class LintOptions(FileOptions):
    suite: str | Path | None = option(None, "Also check that the cases cover this suite's task tree and metrics.")
    policy: str | Path | None = option(None, "A YAML file that changes the default policy.")


@dataclass(frozen=True, kw_only=True)
class SampleOptions(FileOptions):
    size: int = option(description="How many cases to draw, not counting their variants.")
    seed: int = option(0, "The same seed draws the same cases. By default 0.")
    tasks: Mapping[str, Amount] | None = option(None, "The exact amount to draw from each of these tasks.")
    tags: Mapping[str, Amount] | None = option(None, "The least amount to draw with each of these tags.")
    mix: Mapping[str, Amount | float] | None = option(None, "Each source's share. If empty, the dataset's own mix.")
    intent: str | None = option(None, "The column that holds each case's intent. By default `intent`, if there is one.")
    cap: Amount | None = option(None, "At most this amount of any intent.")
    floor: Amount | None = option(None, "At least this amount of every intent.")
    valuable: Mapping[str, Amount] | None = option(None, "The least amount to draw from each of these intents.")

    def __post_init__(self) -> None:
        if not 1 <= self.size <= 10**9:
            raise InputError("{option.size} must be from 1 to 1,000,000,000", code="sample_size_out_of_range")


@dataclass(frozen=True, kw_only=True)
class OverlapOptions(FileOptions):
    name: str | None = option(None, "Store the tagged cases under this name. By default the dataset's own.")
    column: str = option("input", "What to look for, such as `context` or `reference`. By default `input`.")
    similarity: float = option(85, "How alike a near match must be, from 80 to 100. By default 85.")
    dry_run: bool = option(False, "Show the matches, and store nothing.")

    def __post_init__(self) -> None:
        if not 80 <= self.similarity <= 100:
            raise InputError("{option.similarity} must be from 80 to 100", code="similarity_out_of_range")
