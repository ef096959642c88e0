"""The commands that make new cases and variants."""

from typing import TYPE_CHECKING

from gaugeline.core.errors import counted
from gaugeline.traces.commands.filters import EVERY_TRACE, Filters
from gaugeline.ui.options import MaxCost, MaxTokens, conditions
from gaugeline.ui.output import AsJson, say, show_json, show_table, warn
from gaugeline.ui.progress import shown_progress

if TYPE_CHECKING:
    from gaugeline.generation.service.generating import Generated


def generate(
    dataset: str | None = None,
    /,
    *,
    failed_in: str | None = None,
    below: float | None = None,
    traces: bool = False,
    trace: list[str] | None = None,
    documents: str | None = None,
    where: list[str] | None = None,
    name: str | None = None,
    task: str | None = None,
    methods: list[str] | None = None,
    per_case: int = 1,
    limit: int | None = None,
    seed: int = 0,
    length: int = 8_000,
    suite: str | None = None,
    writer: str | None = None,
    only_failing: str | None = None,
    max_cost: MaxCost = None,
    max_tokens: MaxTokens = None,
    filters: Filters = EVERY_TRACE,
    json: AsJson = False,
) -> None:
    """Make hard variants of cases, or first cases from documents. They wait in a draft for approval.

    Parameters
    ----------
    dataset
        Start from a stored dataset, or a file of cases.
    failed_in
        Start from the cases that failed in this run, worst first.
    below
        With --failed-in: those whose mean score is under this, of 100, instead.
    traces
        Start from traces, masked: those that the filters select, or else those that went wrong.
    trace
        Start from this trace. May be repeated.
    documents
        Write questions on this folder of Markdown, text and HTML.
    where
        Only cases with FIELD=VALUE. May be repeated.
    name
        The dataset whose draft gets the cases. By default the one that they come from.
    task
        The task of cases from documents or traces.
    methods
        Some of paraphrase, conflicting_instructions, planted_instruction, broken_json, look_alike_fields,
        contradictory_documents, long_input, empty_input. By default all; a paraphrase needs --writer.
    per_case
        How many variants by each method, or questions on each passage. By default 1.
    limit
        Start from at most so many cases or passages.
    seed
        The same seed makes the same variants. By default 0.
    length
        The characters in an over-long input. By default 8000.
    suite
        The suite that --writer and --only-failing refer to.
    writer
        The judge or target that writes. Without --suite, a registered one.
    only_failing
        Keep only the cases that this target fails.
    """
    from gaugeline.generation.service.generating import PartlyGenerated, generate_cases

    try:
        with shown_progress() as watcher:
            result = generate_cases(
                dataset,
                failed_in=failed_in,
                below=below,
                traces=trace or (filters.parsed() if traces or filters != EVERY_TRACE else None),
                documents=documents,
                where=conditions(where),
                name=name,
                task=task,
                methods=methods or (),
                per_case=per_case,
                limit=limit,
                seed=seed,
                length=length,
                suite=suite,
                writer=writer,
                only_failing=only_failing,
                max_cost=max_cost,
                max_tokens=max_tokens,
                watcher=watcher,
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
    say(f"Added {counted(result.added, 'case')} to the draft of {result.dataset}{parents}")
    rows = [
        (method, f"{made:,}", "; ".join(f"{n:,}: {why}" for why, n in result.not_made.get(method, {}).items()))
        for method, made in result.made.items()
    ]
    show_table(("Method", "Made", "Not made"), rows, empty="")
    if usage := result.usage:
        cost = f", {usage['cost']:.4g} {usage.get('currency') or ''}" if usage.get("cost") is not None else ""
        say(f"Writing took {counted(usage['calls'], 'call')}{cost}".rstrip())
    if result.waiting:
        from gaugeline.ui.terminal import argument

        name = argument(result.dataset)
        say(f"Next: `gaugeline dataset draft {name}`, then `gaugeline dataset commit {name}`")


def perturb(
    dataset: str,
    /,
    *,
    name: str | None = None,
    out: str | None = None,
    seed: int = 0,
    kinds: list[str] | None = None,
    per_case: int | None = None,
    json: AsJson = False,
) -> None:
    """Add variants with typos, colloquial wording, noise and mixed language, for the scorer `robustness`.

    Parameters
    ----------
    dataset
        A stored dataset, or a file of cases.
    name
        Store the cases and their variants under this name.
    out
        Write them to this file instead.
    seed
        The same seed makes the same variants. By default 0.
    kinds
        Some of typo,colloquial,noise,mixed. By default all.
    per_case
        How many variants of each case. By default as many as there are kinds.
    """
    from gaugeline.generation.service.perturbing import perturb_dataset

    result = perturb_dataset(dataset, name=name, out=out, seed=seed, kinds=kinds or (), per_case=per_case)
    if json:
        show_json(result)
        return
    made = f"{counted(result.cases, 'case')} and {counted(result.variants, 'variant')}"
    say(f"{'Stored' if result.version else 'Wrote'} {result.dataset}: {made} from {result.parent}, seed {result.seed}")
    say(", ".join(f"{kind} {count:,}" for kind, count in result.kinds.items()))
    if result.replaced:
        say(f"They replace {counted(result.replaced, 'earlier variant')}.")
    if result.short:
        say(f"Too little can be changed in {counted(len(result.short), 'case')} for all variants; --json lists them.")
