"""The commands that list, delete and transfer stored runs, and manage baselines."""

from pathlib import Path
from typing import TYPE_CHECKING, cast

from gaugeline.core.errors import counted
from gaugeline.core.parameters import command_options
from gaugeline.evaluation.options import DeleteOptions, ServerOptions, TransferOptions
from gaugeline.evaluation.terminal import RunName, local_time, show, show_result
from gaugeline.ui.commands import CommandGroup
from gaugeline.ui.output import AsJson, echo, show_json, show_table

if TYPE_CHECKING:
    from gaugeline.evaluation.remote import RemoteRuns
    from gaugeline.evaluation.service.archives import Synced


@command_options
def list_runs(*, limit: int = 20, options: ServerOptions, json: AsJson = False) -> None:
    """List the newest runs.

    Args:
        limit: How many runs to list. By default 20.
    """
    result = _service(options).list_runs(limit=limit)
    if json:
        show_json(result)
        return
    rows = (
        (
            *(run.id, run.name or "", run.target, local_time(run.created_at), run.status),
            *(f"{run.cases:,}", f"{run.errors:,}", "–" if run.overall.score is None else f"{run.overall.score:.1f}"),
        )
        for run in result.runs
    )
    headers = ("id", "name", "target", "started", "status", "cases", "errors", "overall")
    show_table(headers, rows, empty="No runs yet. Start one with `gaugeline run SUITE`.")


@command_options
def show_run(run: RunName, /, *, options: ServerOptions, json: AsJson = False) -> None:
    """Show a run's figures."""
    show_result(_service(options).show_run(run), json)


def export_run(run: RunName, /, *, out: Path, json: AsJson = False) -> None:
    """Write a run to one file, with all that gating it on another machine needs.

    Args:
        out: The archive, such as `run.zip`.
    """
    from gaugeline.evaluation.service import archives

    result = archives.export_run(run, out)
    show(result, json, f"Wrote run {result.id}{_related_runs(result.carried)} to {result.file}")


def import_run(file: Path, /, *, json: AsJson = False) -> None:
    """Add an exported run to this store.

    Args:
        file: The archive.
    """
    from gaugeline.evaluation.service import archives

    result = archives.import_run(file)
    done = "Imported" if result.id in result.new else "Merged"
    show(result, json, f"{done} run {result.id}{_related_runs(result.carried)}")


@command_options
def delete_runs(*run: str, options: DeleteOptions, json: AsJson = False) -> None:
    """Delete runs, with their answers and scores. Verdicts, sign-offs, datasets and the audit stay.

    Args:
        run: A run's id or id prefix, its name, or `latest`.
    """
    from gaugeline.evaluation.service import deleting

    result = deleting.delete_runs(*run, options=options)
    done = "Would delete" if options.dry_run else "Deleted"
    lines = [f"Kept {each.title}: {each.why}" for each in result.kept]
    lines += [f"{done} {each.title}" for each in result.deleted]
    lines += [f"Baseline {name} is now {f'run {now}' if now else 'unset'}" for name, now in result.baselines.items()]
    if not result.deleted:
        lines.append("Nothing to delete")
    show(result, json, *lines)


def _service(options: ServerOptions) -> "RemoteRuns":
    """Return the functions of the named server, or else the local ones with the same names."""
    if options.server:
        from gaugeline.evaluation.remote import RemoteRuns

        return RemoteRuns(options.server, options.allow_http)
    from gaugeline.evaluation.service import runs as local

    return cast("RemoteRuns", local)


def _related_runs(others: list[str]) -> str:
    return f" and {counted(len(others), 'related run')}" if others else ""


@command_options
def set_baseline(
    name: str, run: RunName, /, *, strict: bool = False, options: ServerOptions, json: AsJson = False
) -> None:
    """Point a baseline at a run.

    Args:
        name: The baseline's name, such as `prod`.
        strict: Refuse a run that is partial or unfinished, or lacks scores: gates against it may only get `review`.
    """
    result = _service(options).set_baseline(name, run, strict=strict)
    if result.warning:
        echo(f"warning: {result.warning}", err=True)
    show(result, json, f"Baseline {result.name} is now run {result.run}")


@command_options
def remove_baseline(name: str, /, *, options: ServerOptions, json: AsJson = False) -> None:
    """Remove a baseline. Its run and its history stay.

    Args:
        name: The baseline's name.
    """
    result = _service(options).remove_baseline(name)
    show(result, json, f"Removed baseline {result.name}, which was run {result.run}")


@command_options
def list_baselines(*, options: ServerOptions, json: AsJson = False) -> None:
    """List the baselines."""
    result = _service(options).list_baselines()
    if json:
        show_json(result)
        return
    rows = (
        (each.name, each.run, each.run_name or "", local_time(each.set_at), each.set_by) for each in result.baselines
    )
    empty = "No baselines yet. Set one with `gaugeline baseline set NAME RUN`."
    show_table(("baseline", "run", "run's name", "set", "by"), rows, empty=empty)


def baseline_history(name: str, /, *, json: AsJson = False) -> None:
    """List every run that a baseline has pointed at, oldest first.

    Args:
        name: The baseline's name.
    """
    from gaugeline.evaluation.service import runs

    result = runs.baseline_history(name)
    if json:
        show_json(result)
        return
    events = []
    for each in result.history:
        signed = "signed off" if each.run in result.signed_off else ""
        current = "current" if each.run == result.current else ""
        events.append((each.set_at, each.run, each.run_name or "", each.set_by, signed, current))
    events += [(each.removed_at, "", "", each.removed_by, "", "removed") for each in result.removals]
    rows = ((local_time(at), *map(str, rest)) for at, *rest in sorted(events))
    show_table(("set", "run", "run's name", "by", "", ""), rows, empty="")


@command_options
def push(*name: str, options: TransferOptions, json: AsJson = False) -> None:
    """Send runs and datasets to a server.

    Sending one again adds only what the server lacks.

    Args:
        name: A run, or a dataset as NAME, NAME@NUMBER or NAME@TAG.
    """
    from gaugeline.evaluation.service import archives

    _show_synced(archives.push(*name, options=options), "Pushed", "there", json)


@command_options
def pull(*name: str, options: TransferOptions, json: AsJson = False) -> None:
    """Fetch baselines, runs and datasets from a server.

    Args:
        name: A baseline, a run, or a dataset as NAME, NAME@NUMBER or NAME@TAG.
    """
    from gaugeline.evaluation.service import archives

    _show_synced(archives.pull(*name, options=options), "Pulled", "here", json)


def _show_synced(result: "Synced", done: str, where: str, json: bool) -> None:
    if json:
        show_json(result)
        return
    for item in result.items:
        line = f"{done} {item.kind} {item.id}" + ("" if item.new else f", which was {where} already")
        if item.baseline:
            line += f"; it is the baseline {item.baseline}"
        if item.current not in (None, item.id):
            line += f"; the current version {where} stays {item.current}"
        if item.signoffs_left_out:
            line += f"; {counted(item.signoffs_left_out, 'sign-off')} not transferred: sign off on the server"
        echo(line)


RUNS = CommandGroup(
    "List, show, export, import and delete runs.",
    list=list_runs,
    show=show_run,
    export=export_run,
    import_=import_run,
    delete=delete_runs,
)
BASELINE = CommandGroup(
    "Name the run that others are compared with.",
    set=set_baseline,
    remove=remove_baseline,
    list=list_baselines,
    history=baseline_history,
)
