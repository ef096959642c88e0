"""The commands `dataset generate` and `dataset perturb`."""

from typing import TYPE_CHECKING

from gaugeline.core.errors import counted
from gaugeline.core.parameters import command_options
from gaugeline.generation.options import GenerateOptions, PerturbOptions
from gaugeline.runs.terminal import show_progress
from gaugeline.traces.options import TraceFilter
from gaugeline.ui.output import AsJson, echo, parse_where, show_json, show_table, warn

if TYPE_CHECKING:
    from gaugeline.generation.models import Generated


@command_options
def generate(
    dataset: str | None = None,
    /,
    *,
    traces: bool = False,
    trace: list[str] | None = None,
    options: GenerateOptions,
    where: list[str] | None = None,
    filters: TraceFilter | None = None,
    json: AsJson = False,
) -> None:
    """Make hard variants of cases, or first cases from documents. They wait in a draft for approval.

    Args:
        dataset: Start from a stored dataset, or a file of cases.
        traces: Start from the traces that the filters select, or else those that went wrong. Personal data is masked.
        trace: Start from this trace. May be repeated.
        where: Only cases with FIELD=VALUE. May be repeated.
    """
    from gaugeline.generation.models import PartlyGenerated
    from gaugeline.generation.service import generate_cases

    selected = trace or ((filters or TraceFilter()).checked() if traces or filters else None)
    try:
        with show_progress() as watcher:
            result = generate_cases(
                dataset, options=options, traces=selected, where=parse_where(where), watcher=watcher
            )
    except PartlyGenerated as stop:
        _show(stop.result, json)
        raise
    _show(result, json)


def _show(result: "Generated", json: bool) -> None:
    warn((*result.warnings, *(f"skipped {file}: {why}" for file, why in result.skipped_files.items())))
    if json:
        show_json(result)
        return
    parents = f", with {counted(result.parents_added, 'parent')}" if result.parents_added else ""
    echo(f"Added {counted(result.added, 'case')} to the draft of {result.dataset}{parents}")
    rows = [
        (method, f"{made:,}", "; ".join(f"{n:,}: {why}" for why, n in result.not_made.get(method, {}).items()))
        for method, made in result.made.items()
    ]
    show_table(("Method", "Made", "Not made"), rows, empty="")
    if usage := result.usage:
        cost = f", {usage['cost']:.4g} {usage.get('currency') or ''}" if usage.get("cost") is not None else ""
        echo(f"Writing took {counted(usage['calls'], 'call')}{cost}".rstrip())
    if result.waiting:
        from gaugeline.ui.terminal import shell_argument

        name = shell_argument(result.dataset)
        echo(f"Next: `gaugeline dataset draft {name}`, then `gaugeline dataset commit {name}`")


@command_options
def perturb(dataset: str, /, *, options: PerturbOptions, json: AsJson = False) -> None:
    """Add variants with typos, colloquial wording, noise and mixed language, for the scorer `robustness`.

    Args:
        dataset: A stored dataset, or a file of cases.
    """
    from gaugeline.generation.service import perturb_dataset

    result = perturb_dataset(dataset, options=options)
    if json:
        show_json(result)
        return
    made = f"{counted(result.cases, 'case')} and {counted(result.variants, 'variant')}"
    echo(f"{'Stored' if result.version else 'Wrote'} {result.dataset}: {made} from {result.parent}, seed {result.seed}")
    echo(", ".join(f"{kind} {count:,}" for kind, count in result.kinds.items()))
    if result.replaced:
        echo(f"They replace {counted(result.replaced, 'earlier variant')}.")
    if result.short:
        echo(f"{counted(len(result.short), 'case')} had too little text to change for all variants; --json lists them.")
