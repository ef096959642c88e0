"""The service functions of `generation`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from pydantic import TypeAdapter

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.answer import total_usage
from gaugeline.core.case import Case
from gaugeline.core.dataset import DatasetVersion, Origin
from gaugeline.core.errors import InputError, Problems, Stopped, counted, suggest
from gaugeline.core.files import expand_user
from gaugeline.core.jsonio import storable
from gaugeline.core.options import as_conditions, as_list
from gaugeline.core.parameters import keyword_options
from gaugeline.core.permissions import Permission
from gaugeline.core.suite import Suite
from gaugeline.datasets.drafts import GENERATE
from gaugeline.datasets.export import SUFFIXES, check_replaceable, export_cases
from gaugeline.datasets.lineage import source_file
from gaugeline.datasets.queries import DatasetQueries, DraftQueries
from gaugeline.datasets.sources import check_dataset_name, derive_version, open_reference
from gaugeline.db.blobs import BlobQueries
from gaugeline.db.store import Store
from gaugeline.generation.failure_filter import Sieve
from gaugeline.generation.generator import Batch, Generation, Source
from gaugeline.generation.methods import methods_named
from gaugeline.generation.models import FROM_DOCUMENT, Generated, PartlyGenerated, Perturbed
from gaugeline.generation.options import GenerateOptions
from gaugeline.generation.perturbation import Perturbation
from gaugeline.generation.sources import from_traces, low_scoring, originals, passages
from gaugeline.lib.tables.writing import check_suffix
from gaugeline.runs.archive.importing import find_or_import_run
from gaugeline.runs.lookup import RunRef
from gaugeline.runs.preflight import load_suite_file
from gaugeline.runs.progress import Watcher
from gaugeline.runs.resources import Resources, build_budget, run_with_resources
from gaugeline.targets.base import Provider, provider
from gaugeline.targets.registry import RegistryQueries
from gaugeline.traces.options import TraceFilter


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
        settings = {"methods": used, "per_case": options.per_case, "seed": options.seed, "length": options.length}
        settings |= {"limit": options.limit, "run": run and run.id, "below": below, "where": as_conditions(where)}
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
        generation = Generation(batch, options, (writer, model) if writer and model else None)
        if documents is None:
            generation.from_cases(cases, used, _answer_columns(loaded or (run.suite if run else None)))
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


def perturb_dataset(
    dataset: str | Path | DatasetVersion,
    *,
    name: str | None = None,
    out: str | Path | None = None,
    seed: int = 0,
    kinds: Sequence[str] = (),
    per_case: int | None = None,
    workspace: Workspace | None = None,
) -> Perturbed:
    """Stores the cases and their variants under `name`, or writes them to `out`. By default one of each kind."""
    if (name is None) == (out is None):
        raise InputError("give either --name, to store a version, or --out, to write a file")
    if name is not None:
        check_dataset_name(name)
    path = expand_user(out or "")
    if out and path.resolve() == expand_user(str(dataset)).resolve():
        raise InputError("--out is the file that the cases come from", hint="Name another file.")
    if out is not None:
        check_suffix(path, SUFFIXES)
    recipe = Perturbation(seed, [kinds] if isinstance(kinds, str) else kinds, per_case)
    with (
        authorize(workspace, Permission.EDIT, "dataset.perturb", dataset, name) as place,
        open_reference(str(dataset), place.store) as pool,
    ):
        recipe.check(pool.cases())
        if out is not None:
            check_replaceable(path, place.store)
        # A file stays out of the store unless it becomes a parent, or its pictures are needed from there.
        saved = pool.save() if name or "images" in pool.columns else None
        version = None
        if name is None or saved is None:
            export_cases(lambda: recipe.applied(pool.cases()), pool.columns, path, BlobQueries.of(place.store).get)
        else:
            settings = {"seed": seed, "kinds": recipe.kinds, "per_case": recipe.per_case}
            cases = recipe.applied(pool.cases())
            version = derive_version(
                place.store, name, cases, parents=[saved], method="perturb", settings=settings, author=place.actor
            )
    return Perturbed(
        dataset=storable(str(version or path)),
        version=version,
        parent=storable(str(saved or dataset)),
        seed=seed,
        cases=recipe.parents,
        variants=recipe.made.total(),
        kinds={kind: recipe.made[kind] for kind in recipe.kinds},
        replaced=recipe.replaced,
        short=recipe.short,
    )
