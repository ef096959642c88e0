"""The service functions that generate cases and perturbed variants."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from pydantic import TypeAdapter

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.answer import total_usage
from gaugeline.core.case import Case
from gaugeline.core.dataset import DatasetVersion, Origin
from gaugeline.core.errors import InputError, Problems, Stopped, suggest
from gaugeline.core.files import expand_user
from gaugeline.core.jsonio import Json, storable
from gaugeline.core.messages import N_, msg
from gaugeline.core.options import as_conditions, as_list
from gaugeline.core.parameters import keyword_options
from gaugeline.core.permissions import Permission
from gaugeline.core.suite import Suite
from gaugeline.datasets.export import SUFFIXES, check_replaceable, export_cases
from gaugeline.datasets.lineage import source_file
from gaugeline.datasets.models import GENERATE
from gaugeline.datasets.queries import DatasetQueries, DraftQueries
from gaugeline.datasets.sources import check_dataset_name, derive_version, open_reference
from gaugeline.db.blobs import BlobQueries
from gaugeline.db.store import Store
from gaugeline.generation.generator import DraftWriter, Generator, Source
from gaugeline.generation.methods import resolve_methods
from gaugeline.generation.models import FROM_DOCUMENT, Generated, PartlyGenerated, Perturbed
from gaugeline.generation.options import GenerateOptions, PerturbOptions
from gaugeline.generation.perturbation import Perturbation
from gaugeline.generation.sources import cases_from_traces, low_scoring_cases, original_cases, read_passages
from gaugeline.lib.tables.writing import check_suffix
from gaugeline.runs.archive.importing import find_or_import_run
from gaugeline.runs.lookup import RunRef
from gaugeline.runs.preflight import load_full_suite
from gaugeline.runs.progress import Watcher
from gaugeline.runs.resources import Resources, build_budget, run_with_resources
from gaugeline.targets.base import Provider, provider
from gaugeline.targets.registry import RegistryQueries
from gaugeline.traces.options import TraceFilter

_NO_EXPECTATION = N_("{count:# paraphrase has|# paraphrases have} no reference or check for a metric to test against")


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
    """Generate hard variants of cases, or first cases from documents, into a dataset's draft.

    Give exactly one of `dataset`, `failed_in`, `traces` and `documents`. Raises PartlyGenerated if the work stops.

    Args:
        dataset: Start from a stored dataset, or a file of cases.
        traces: Start from these traces: a filter, or their ids.
    """
    name, task, writer, suite = options.name, options.task, options.writer, options.suite
    documents, only_failing = options.documents, options.only_failing
    _check_sources(options, dataset=dataset, failed_in=failed_in, traces=traces)
    requested = as_list(options.methods or ())
    methods = resolve_methods(requested, has_model=bool(writer)) if documents is None else [FROM_DOCUMENT]

    with authorize(workspace, Permission.EDIT, "dataset.generate", name) as workspace, ExitStack() as files:
        store, problems = workspace.store, Problems()
        if store.served and (suite or documents is not None):
            message = "a server does not read suite files or folders"
            raise InputError(message, code="generation_path_on_server", hint="Name a registered model.")
        loaded_suite = load_full_suite(suite, store, problems) if suite else None
        problems.raise_any()
        writer_suite, model = _find_writer(store, loaded_suite, writer) if writer else (None, None)
        failure_filter = None
        if loaded_suite and only_failing:
            from gaugeline.generation.failure_filter import FailureFilter  # It loads the whole run pipeline.

            failure_filter = FailureFilter(loaded_suite, only_failing)
            if documents is not None or traces is not None:
                failure_filter.check_task(task)
        called: dict[str, Provider] = {msg("writer {name!r}", name=writer): model} if model else {}
        called |= failure_filter.called if failure_filter else {}
        budget = build_budget(called, options.max_cost, options.max_tokens)
        run = None if failed_in is None else find_or_import_run(store, failed_in)
        source = None if dataset is None else files.enter_context(open_reference(str(dataset), store))
        names = {source.name} if source else {each.name for each in run.datasets} if run else set()
        if name is None and len(names) != 1:
            raise InputError("set {option.name} to the dataset that the cases are for", code="generation_needs_name")
        check_dataset_name(name := names.pop() if name is None else name)
        DatasetQueries.of(store).refuse_copy(name)
        cases: Iterable[Case] = source.cases() if source else ()
        if run:
            cases = low_scoring_cases(store, run, options.below)
        if traces is not None:
            cases = cases_from_traces(store, traces, task)
        cases, skipped = original_cases(cases, as_conditions(options.where)), dict[str, str]()
        if documents is None:
            cases = _require_any(cases, None)
        else:
            texts = _require_any(read_passages(expand_user(documents), skipped), skipped)
        recorded = {"methods": methods, "run": run and run.id, "model": model and model.identity().get("model", writer)}
        origin = Origin(
            method=GENERATE,
            parents=list(map(str, [source.save()] if source else run.datasets if run else [])),
            sources=[] if documents is None else [source_file(expand_user(documents), "corpus")],
            settings=_origin_settings(options, traces, recorded),
            author=storable(workspace.actor),
        )
        draft = DraftWriter(store, name, origin, filtered=bool(failure_filter))
        generator = Generator(draft, options, model)
        if documents is None:
            generator.from_cases(cases, methods, _answer_columns(loaded_suite or (run.suite if run else None)))
        else:
            generator.from_passages(texts, task)

        async def work(resources: Resources) -> str | None:
            try:
                if failure_filter:
                    await failure_filter.probe(resources)
                await generator.call_writer(resources)
                if failure_filter:
                    await failure_filter.apply(resources, draft)
            except Stopped as stop:
                return resources.hide(stop.as_message())
            return None

        suites = filter(None, (loaded_suite, writer_suite))
        stop = run_with_resources(store, suites, watcher, work, budget) if writer or failure_filter else None
        warnings = list(source.warnings if source else ())
        if draft.is_full:
            warnings.append(msg("the draft is full: commit it, and generate again for the rest"))
        if generator.last_error and not stop:
            warnings.append(msg("a call of {writer} failed: {cause}", writer=writer, cause=generator.last_error))
        if count := draft.without_expectation:
            warnings.append(msg(_NO_EXPECTATION, count=count))
        result = Generated(
            dataset=name,
            sources=generator.sources,
            added=draft.made.total(),
            made={method: draft.made[method] for method in methods},
            not_made={method: dict(reasons) for method, reasons in draft.not_made.items() if reasons},
            parents_added=draft.parents_added,
            waiting=DraftQueries.of(store).sizes().get(name, 0),
            skipped_files=skipped,
            usage=total_usage(generator.usage),
            warnings=warnings,
        )
        if stop:
            raise PartlyGenerated(stop, result)
        return result


def _check_sources(options: GenerateOptions, *, dataset: object, failed_in: object, traces: object) -> None:
    """Check that there is exactly one source of cases, and that the options suit it."""
    documents = options.documents
    if sum(source is not None for source in (dataset, failed_in, traces, documents)) != 1:
        message = "name one source: a dataset or file, {option.failed_in}, {option.traces} or {option.documents}"
        raise InputError(message, code="generation_needs_one_source")
    if options.below is not None and failed_in is None:
        raise InputError("{option.below} works only with {option.failed_in}", code="below_needs_failed_in")
    if options.task and documents is None and traces is None:
        message = "{option.task} works only with {option.documents} or {option.traces}"
        raise InputError(message, code="task_needs_documents_or_traces")
    if documents is not None and (options.methods or options.where):
        message = "{option.methods} and {option.where} are for variants, and do not work with {option.documents}"
        raise InputError(message, code="variant_options_with_documents")
    if documents is not None and not options.writer:
        message = "{option.documents} needs {option.writer}: the model that writes the questions"
        raise InputError(message, code="documents_need_writer")
    if options.only_failing and not options.suite:
        message = "{option.only_failing} needs {option.suite}: the suite that has the target"
        raise InputError(message, code="only_failing_needs_suite")


def _origin_settings(options: GenerateOptions, traces: object, resolved: Json) -> Json:
    """Return the settings that the dataset's lineage records."""
    if isinstance(traces, TraceFilter):
        private = {"text", "session"}  # A search may be for a customer's number or name.
        traces = TypeAdapter(TraceFilter).dump_python(traces, mode="json", exclude_none=True, exclude=private)
    names = ("per_case", "seed", "length", "limit", "below", "only_failing")
    settings = resolved | {name: getattr(options, name) for name in names}
    settings |= {"where": as_conditions(options.where), "traces": traces}
    return {key: value for key, value in settings.items() if value is not None}


def _require_any(sources: Iterator[Source], skipped: dict[str, str] | None) -> Iterator[Source]:
    """Return an equivalent iterator, or raise InputError if it is empty. `skipped` is given for passages."""
    for first in sources:
        return chain([first], sources)
    if skipped is None:
        raise InputError("there is no case to generate from", code="no_source_cases")
    files = [msg("{file}: {reason}", file=file, reason=reason) for file, reason in list(skipped.items())[:20]]
    hint = msg("{files:lines}", files=files) if files else None
    raise InputError("there is no passage to generate from", code="no_passages", hint=hint)


def _find_writer(store: Store, suite: Suite | None, name: str) -> tuple[Suite, Provider]:
    """Return the writer's provider, and the suite that configures it."""
    if suite is None:
        entries = RegistryQueries.of(store).all("target") | RegistryQueries.of(store).all("judge")
        if name not in entries:
            hint = suggest(name[:200], entries) or "To use a suite's judge or target, set {option.suite}."
            message = "no judge or target is registered as {name!r}"
            raise InputError(message, code="unregistered_writer", name=name[:200], hint=hint)
        suite = Suite.model_validate({"name": name, "targets": {name: entries[name].settings}})
    if name not in (specs := suite.targets | suite.judges):
        message = "the suite has no judge or target {name!r}"
        raise InputError(message, code="unknown_writer", name=name, hint=suggest(name, specs))
    found = suite.configure(provider.get(specs[name].provider), "judges" if name in suite.judges else "targets", name)
    if found.answer_columns():
        raise InputError("{name!r} is recorded, so it cannot write cases", code="recorded_writer", name=name)
    found.check_keys()
    return suite, found


def _answer_columns(suite: Suite | None) -> tuple[str, ...]:
    """Return the case columns that the suite's metrics compare answers with."""
    options = [metric.options for metric in suite.metrics.values()] if suite else []
    return tuple(str(each["column"]) for each in options if each.get("column"))


@keyword_options
def perturb_dataset(
    dataset: str | Path | DatasetVersion, *, options: PerturbOptions, workspace: Workspace | None = None
) -> Perturbed:
    """Add variants with typos, colloquial wording, noise and mixed language to a dataset or a file of cases."""
    name, out, seed = options.name, options.out, options.seed
    if (name is None) == (out is None):
        message = "give either {option.name}, to store a version, or {option.out}, to write a file"
        raise InputError(message, code="perturb_needs_name_or_out")
    if name is not None:
        check_dataset_name(name)
    path = expand_user(out or "")
    if out and path.resolve() == expand_user(str(dataset)).resolve():
        message = "{option.out} is the file that the cases come from"
        raise InputError(message, code="perturb_overwrites_source", hint="Name another file.")
    if out is not None:
        check_suffix(path, SUFFIXES)
    perturbation = Perturbation(seed, as_list(options.kinds or ()), options.per_case)
    with (
        authorize(workspace, Permission.EDIT, "dataset.perturb", dataset, name) as workspace,
        open_reference(str(dataset), workspace.store) as source,
    ):
        store, author = workspace.store, workspace.actor
        perturbation.check(source.cases())
        if out is not None:
            check_replaceable(path, store)
        # A file stays out of the store unless it becomes a parent, or its pictures are needed from there.
        saved = source.save() if name or "images" in source.columns else None
        version = None
        if name is None or saved is None:
            export_cases(lambda: perturbation.apply(source.cases()), source.columns, path, BlobQueries.of(store).get)
        else:
            settings = {"seed": seed, "kinds": perturbation.kinds, "per_case": perturbation.per_case}
            cases = perturbation.apply(source.cases())
            version = derive_version(
                store, name, cases, parents=[saved], method="perturb", settings=settings, author=author
            )
    return Perturbed(
        dataset=storable(str(version or path)),
        version=version,
        parent=storable(str(saved or dataset)),
        seed=seed,
        cases=perturbation.parents,
        variants=perturbation.made.total(),
        kinds={kind: perturbation.made[kind] for kind in perturbation.kinds},
        replaced=perturbation.replaced,
        short=perturbation.short,
    )
