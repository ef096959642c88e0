"""Why a score moved, in a few lines. The report and the JSON have the rest."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import median

from rich.cells import cell_len
from rich.columns import Columns
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from gaugeline.reports import excerpts, facts
from gaugeline.reports.facts import Statistic
from gaugeline.reports.sampling import largest
from gaugeline.reports.tradeoffs import MOST_COLUMNS
from gaugeline.ui import numbers
from gaugeline.ui.terminal import MAX_REASONS, MAX_ROWS, add_row, grid, plain, table
from gaugeline.verdicts.models import Explanation, Figure, Part, Setting
from gaugeline.verdicts.wording import around_difference

LONGEST_SETTING = 70
ONE_LINE = 50  # columns that an old and a new text may take together
_TITLES = {"models": "model version", "system": "system prompt", "user": "user prompt", "target": ""}


def show_causes(console: Console, explanation: Explanation) -> None:
    parts = explanation.parts
    splits = {
        "task": parts.tasks,
        "capability": parts.capabilities,
        "failure mode": parts.failure_modes,
        "reason": parts.reasons,
    }
    causes = grid()
    for title, split in splits.items():
        if any(part.name for part in split) and (len(split) > 1 or title != "capability"):
            add_row(causes, plain(f"  by {title}", "dim"), _largest(split))
    differing = grid()
    for setting in explanation.settings:
        add_row(differing, plain(f"  {setting_title(setting)}", "dim"), _setting(setting))
    for title, rows in (("Why it moved, in points of overall", causes), ("What differs", differing)):
        if rows.row_count:
            console.print(plain(title, "bold"))
            console.print(rows)
            console.print()


def show_layers(console: Console, explanation: Explanation) -> None:
    rows = grid()
    for group in explanation.layers:
        example = group.examples[0]
        lines = [
            plain(facts.top_reasons(group.reasons)),
            plain(f"{example.case_id}: ", "dim") + _changed(example.before, example.after),
            *(plain(str(sentence), "dim") for sentence in facts.also_changed(group)),
        ]
        add_row(rows, f"  {group.layer} ×{group.cases:,}", Text("\n").join(lines))
    if rows.row_count:
        console.print(plain("Where they went wrong, with an example", "bold"))
        console.print(rows)
        console.print()


def setting_title(setting: Setting) -> str:
    return f"{_TITLES.get(setting.kind, setting.kind)} {setting.name}".strip()


def _largest(parts: list[Part]) -> str:
    kept, rest = largest(parts, MAX_REASONS)
    shown = [f"{part.name or '(none)'} {numbers.points(part.points)}" for part in kept]
    if rest:
        shown.append(f"{len(rest):,} more {numbers.points(sum(part.points for part in rest))}")
    return ", ".join(shown)


def _setting(setting: Setting) -> Text:
    return _changed(*around_difference(setting.texts[0], setting.texts[1], LONGEST_SETTING))


def _changed(before: str, after: str) -> Text:
    sides = (
        Text().join(plain(piece.text, "bold underline" * piece.differs) for piece in pieces) or plain("(none)", "dim")
        for pieces in excerpts.marked(before, after)
    )
    return Text(" → " if cell_len(before + after) < ONE_LINE else "\n→ ").join(sides)


def show_statistics(console: Console, statistics: Iterable[Statistic]) -> None:
    shown = [plain(str(each.line), "yellow" * each.troubling) for each in statistics]
    console.print(Padding(Columns(shown, padding=(0, 3)), (0, 0, 0, 2), expand=False))


def show_breakdown(console: Console, runs: Sequence[str], scores: Mapping[str, Sequence[float | None]]) -> None:
    """Each part's score in each run. A few runs get a column each; of many, each part names its best and worst."""
    few = len(runs) <= MOST_COLUMNS
    rows = table("", *runs) if few else table("", "best", "run", "median", "worst", "run")
    for name, values in scores.items():
        known = {run: value for run, value in zip(runs, values, strict=True) if value is not None}
        if few or not known:
            add_row(rows, name, *map(numbers.score, values if few else [None]))
        else:
            best, worst = max(known, key=known.__getitem__), min(known, key=known.__getitem__)
            middle = numbers.score(median(known.values()))
            add_row(rows, name, numbers.score(known[best]), best, middle, numbers.score(known[worst]), worst)
    if rows.row_count:
        console.print(rows)
        console.print()


def scores_by_name(word: str, figures: Sequence[Mapping[str, Figure]]) -> dict[str, list[float | None]]:
    """Rows for `show_breakdown`, from each run's tasks or metrics."""
    names = list(dict.fromkeys(name for each in figures for name in each))
    rows = {f"{word} {name}": [each.get(name, Figure()).score for each in figures] for name in names[:MAX_ROWS]}
    return rows | ({f"and {len(names) - MAX_ROWS:,} more {word}s": [None] * len(figures)} if names[MAX_ROWS:] else {})
