"""The verb that makes new cases, for a dataset's draft."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from itertools import chain
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.answer import total_usage
from gaugeline.core.case import Case
from gaugeline.core.dataset import DatasetVersion, Origin
from gaugeline.core.errors import InputError, Problems, Stopped, counted, suggest
from gaugeline.core.files import expand_user
from gaugeline.core.jsonio import Json, storable
from gaugeline.core.options import as_conditions, as_list
from gaugeline.core.parameters import keyword_options
from gaugeline.core.permissions import Permission
from gaugeline.core.suite import Suite
from gaugeline.datasets.drafts import GENERATE
from gaugeline.datasets.lineage import source_file
from gaugeline.datasets.queries import DatasetQueries, DraftQueries
from gaugeline.datasets.sources import check_dataset_name, open_reference
from gaugeline.db.store import Store
from gaugeline.generation.batch import Batch
from gaugeline.generation.generating import Generation, Source
from gaugeline.generation.marking import FROM_DOCUMENT
from gaugeline.generation.models import Recipe, methods_named
from gaugeline.generation.options import GenerateOptions
from gaugeline.generation.passages import passages
from gaugeline.generation.sources import from_traces, low_scoring, originals
from gaugeline.generation.trial import Sieve
from gaugeline.runs.archive.importing import find_or_import_run
from gaugeline.runs.lookup import RunRef
from gaugeline.runs.preflight import load_suite_file
from gaugeline.runs.progress import Watcher
from gaugeline.runs.resources import Resources, build_budget, run_with_resources
from gaugeline.targets.base import Provider, provider
from gaugeline.targets.registry import RegistryQueries
from gaugeline.traces.options import TraceFilter


class Generated(BaseModel, defer_build=True):
    dataset: str  # whose draft has the cases
    sources: int  # cases or passages that were looked at
    added: int
    made: dict[str, int]  # by method
    not_made: dict[str, dict[str, int]]  # by method and reason
    parents_added: int  # that the dataset did not have
    waiting: int  # all changes in the draft
    skipped_files: dict[str, str]  # and why
    usage: Json | None  # of the model that wrote
    warnings: list[str]


class PartlyGenerated(Stopped):
    def __init__(self, message: str, result: Generated) -> None:
        super().__init__(message, hint="What was made is kept. The same command goes on from there.")
        self.result = result


@keyword_options
def generate_cases(
    dataset: str | Path | DatasetVersion | None = None,
    *,
    traces: TraceFilter | Sequence[str] | None = None,
    options: GenerateOptions,
    failed_in: RunRef | None = None,
    watcher: Watcher | None = None,
    workspace: Workspace | None = None,
) -> Generated:
    """From one of `dataset`, `failed_in`, `traces` and `documents`, into the draft of `name`.

    `writer` is a judge or target of `suite`, or else a registered one. Raises PartlyGenerated if the work stops.
    """
    name, task, writer, suite = options.name, options.task, options.writer, options.suite
    documents, where, below, only_failing = options.documents, options.where, options.below, options.only_failing
    methods = options.methods or ()
    if sum(source is not None for source in (dataset, failed_in, traces, documents)) != 1:
        raise InputError("name one source: a dataset or file, --failed-in RUN, --traces or --documents FOLDER")
    for misplaced, message in (
        (below is not None and failed_in is None, "--below is for --failed-in"),
        (task and documents is None and traces is None, "--task is for --documents and --traces"),
        (documents is not None and (methods or where), "--methods and --where are for variants, not --documents"),
        (documents is not None and not writer, "--documents needs a --writer: the model that writes the questions"),
        (only_failing and not suite, "--only-failing needs the --suite that has the target"),
    ):
        if misplaced:
            raise InputError(message)
    used = [FROM_DOCUMENT] if documents is not None else methods_named(list(as_list(methods)), has_model=bool(writer))
    recipe = Recipe(used, options.per_case, options.seed, options.length, options.limit)
    with authorize(workspace, Permission.EDIT, "dataset.generate", name) as place, ExitStack() as files:
        store, problems = place.store, Problems()
        if store.served and (suite or documents is not None):
            raise InputError("a server opens no suite or folder", hint="Name a registered model.")
        loaded = load_suite_file(suite, store, problems) if suite else None
        problems.raise_any()
        home, model = _model(store, loaded, writer) if writer else (None, None)
        sieve = Sieve(loaded, only_failing) if loaded and only_failing else None
        if sieve and (documents is not None or traces is not None):
            sieve.check_task(task)
        called = ({f"writer {writer!r}": model} if model else {}) | (sieve.called if sieve else {})
        budget = build_budget(called, options.max_cost, options.max_tokens)
        run = None if failed_in is None else find_or_import_run(store, failed_in)
        pool = None if dataset is None else files.enter_context(open_reference(str(dataset), store))
        names = {pool.name} if pool else {each.name for each in run.datasets} if run else set()
        if name is None and len(names) != 1:
            raise InputError("say with --name which dataset the cases are for")
        check_dataset_name(name := names.pop() if name is None else name)
        DatasetQueries.of(store).refuse_copy(name)
        cases: Iterable[Case] = pool.cases() if pool else low_scoring(store, run, below) if run else ()
        if traces is not None:
            cases = from_traces(store, traces, task)
        cases, skipped = originals(cases, as_conditions(where)), dict[str, str]()
        if documents is None:
            cases = _some(cases, "case", skipped)
        else:
            texts = _some(passages(expand_user(documents), skipped), "passage", skipped)
        settings = asdict(recipe) | {"run": run and run.id, "below": below, "where": as_conditions(where)}
        settings |= {"model": model and model.identity().get("model", writer), "only_failing": only_failing}
        settings["traces"] = traces
        if isinstance(traces, TraceFilter):  # what was searched for may be a customer's number or name
            settings["traces"] = TypeAdapter(TraceFilter).dump_python(
                traces, mode="json", exclude_none=True, exclude={"text", "session"}
            )
        origin = Origin(
            method=GENERATE,
            parents=list(map(str, [pool.save()] if pool else run.datasets if run else [])),
            sources=[] if documents is None else [source_file(expand_user(documents), "corpus")],
            settings={key: value for key, value in settings.items() if value is not None},
            author=storable(place.actor),
        )
        batch = Batch(store, name, origin, to_try=bool(sieve))
        generation = Generation(batch, recipe, (writer, model) if writer and model else None)
        if documents is None:
            generation.from_cases(cases, _answer_columns(loaded or (run.suite if run else None)))
        else:
            generation.from_passages(texts, task)

        async def work(resources: Resources) -> str | None:
            try:
                if sieve:
                    await sieve.probe(resources)
                await generation.write(resources)
                if sieve:
                    await sieve.sift(resources, batch)
            except Stopped as stop:
                return resources.hide(str(stop))
            return None

        stop = (
            run_with_resources(store, filter(None, (loaded, home)), watcher, work, budget) if writer or sieve else None
        )
        failed = [f"a call of {writer} failed: {generation.last_error}"] if generation.last_error and not stop else []
        bare = f"{counted(batch.unguarded, 'paraphrase')} had a parent with no reference or check"
        unguarded = [f"{bare}: only a metric that needs none can fail them"] if batch.unguarded else []
        result = Generated(
            dataset=name,
            sources=generation.sources,
            added=batch.made.total(),
            made={method: batch.made[method] for method in used},
            not_made={method: dict(reasons) for method, reasons in batch.not_made.items() if reasons},
            parents_added=batch.parents_added,
            waiting=DraftQueries.of(store).sizes().get(name, 0),
            skipped_files=skipped,
            usage=total_usage(generation.usage),
            warnings=[*(pool.warnings if pool else ()), *generation.warnings, *failed, *unguarded],
        )
        if stop:
            raise PartlyGenerated(stop, result)
        return result


def _some(sources: Iterator[Source], noun: str, skipped: dict[str, str]) -> Iterator[Source]:
    """The same, unless there is none."""
    for first in sources:
        return chain([first], sources)
    why = "".join(f"\n  {file}: {reason}" for file, reason in list(skipped.items())[:20])
    raise InputError(f"there is no {noun} to generate from{why}")


def _model(store: Store, suite: Suite | None, name: str) -> tuple[Suite, Provider]:
    if suite is None:
        entries = RegistryQueries.of(store).all("target") | RegistryQueries.of(store).all("judge")
        if name not in entries:
            hint = suggest(name[:200], entries) or "To use a suite's judge or target, add --suite FILE."
            raise InputError(f"no judge or target is registered as {name[:200]!r}", hint=hint)
        suite = Suite.model_validate({"name": name, "targets": {name: entries[name].settings}})
    if name not in (specs := suite.targets | suite.judges):
        raise InputError(f"the suite has no judge or target {name!r}", hint=suggest(name, specs))
    found = suite.configure(provider.get(specs[name].provider), "judges" if name in suite.judges else "targets", name)
    if found.answer_columns():
        raise InputError(f"{name!r} is recorded, so it cannot write cases")
    found.check_keys()
    return suite, found


def _answer_columns(suite: Suite | None) -> tuple[str, ...]:
    options = [metric.options for metric in suite.metrics.values()] if suite else []
    return tuple(str(each["column"]) for each in options if each.get("column"))
