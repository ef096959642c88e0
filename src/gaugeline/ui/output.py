"""What all commands print the same way: JSON, errors and exit codes."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from gaugeline.core.errors import GaugelineError, InputErrors, more_problems
from gaugeline.core.messages import Renderer, as_flag

if TYPE_CHECKING:
    from pydantic import BaseModel
    from rich.console import Console

    from gaugeline.evaluation.models import Runs
    from gaugeline.verdicts.shapes import Comparison

AsJson = Annotated[bool, Parameter(name="--json", help="Print JSON instead of text.")]

VERDICT_EXIT_CODES = {None: 0, "pass": 0, "review": 3, "block": 4}
_CONTROLS = {code: "\ufffd" for code in (*range(32), *range(127, 160)) if chr(code) not in "\n\t"}


def exit_code(result: "Comparison | Runs") -> int:
    return 0 if result.may_ship else VERDICT_EXIT_CODES[result.verdict]


def terminal(*, errors: bool = False) -> "Console":
    """Users' text is never read as markup."""
    from rich.console import Console

    return Console(stderr=errors, markup=False, highlight=False, emoji=False)


def say(text: str, *, aside: bool = False) -> None:
    """One unwrapped line, so that commands and paths can be copied. An aside goes to standard error."""
    text = Renderer(as_flag).render(text)
    print(text.translate(_CONTROLS), file=sys.stderr if aside else sys.stdout, flush=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"warning: {Renderer(as_flag).render(warning)}", aside=True)


def show_json(value: "BaseModel | dict[str, Any]") -> None:
    data = value if isinstance(value, dict) else value.model_dump(mode="json")
    print(json.dumps(data, ensure_ascii=False, indent=2))


def show_error(error: GaugelineError) -> None:
    from gaugeline.core.keys import KeyHider

    hide = KeyHider()
    for each in error.errors if isinstance(error, InputErrors) else [error]:
        say(f"error: {Renderer(as_flag).render(hide(each.as_message()))}", aside=True)
    if isinstance(error, InputErrors) and error.left_out:
        say(more_problems(error.left_out), aside=True)


def show_table(headers: Sequence[str], rows: Iterable[Sequence[str]], *, empty: str) -> None:
    """Plain columns that are never cut short, so that ids can be copied and lines searched."""
    from rich.cells import cell_len, set_cell_size

    table = [headers, *rows]
    if len(table) == 1:
        say(empty)
        return
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for row in table:
        say("  ".join(map(set_cell_size, row, widths)).rstrip())
