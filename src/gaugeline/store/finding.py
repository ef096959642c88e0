"""What a user may type for a run: `latest`, a baseline, a name, an id or its beginning, or the path of an archive.

They are tried in that order.
"""

import os
from pathlib import Path
from typing import Protocol

from gaugeline.core.errors import InputError, NotFound, suggest
from gaugeline.core.jsonio import storable
from gaugeline.core.paths import expanded
from gaugeline.core.run import Run
from gaugeline.store import Store

LATEST = "latest"
MAX_NAME_LENGTH = 200


class HasId(Protocol):
    @property
    def id(self) -> str: ...


RunRef = str | Path | HasId


def find_run(store: Store, reference: RunRef) -> Run:
    runs = find_runs(store, reference)
    if len(runs) > 1:
        names = ", ".join(run.label for run in runs)
        raise InputError(f"{reference!r} stands for {len(runs)} runs, one for each target", hint=f"Name one: {names}.")
    return runs[0]


def find_runs(store: Store, reference: RunRef) -> list[Run]:
    """A name that was given to several targets at once stands for all their runs."""
    runs = _look_up(store, reference)
    store.touch_runs(runs)
    return runs


def _look_up(store: Store, reference: RunRef) -> list[Run]:
    if isinstance(reference, Path):
        return [_from_archive(store, reference)]
    text = storable(reference) if isinstance(reference, str) else reference.id
    if store.blind:  # a name, a baseline or a hint at either would tell which version a run is
        if not (run := store.runs.get(text)):
            raise NotFound(f"there is no run with the id {text!r}")
        return [run]
    if text == LATEST:
        if not (newest := store.runs.newest(1)):
            raise NotFound("there are no runs yet", hint="Start one with `gaugeline run SUITE`.")
        return newest
    baselines = store.baselines.current()
    if text in baselines:
        return store.runs.with_id_prefix(baselines[text].run)
    names = store.runs.names(text)
    if called := [name for name in names if name == text or name.rpartition("/")[0] == text != ""]:
        runs = [store.runs.named(name)[0] for name in called]
        if called[0] == text:
            return runs[:1]
        return [run for run in reversed(runs) if run.created_at == runs[0].created_at]
    runs = store.runs.with_id_prefix(text) if text else []
    if len(runs) > 1:
        raise InputError(f"{len(runs)} run ids begin with {text!r}", hint="Type more of the id.")
    # Unlike Path.is_file, this never raises.
    if not (runs or store.served) and (os.path.isfile(text) or text.lower().endswith(".zip")):  # noqa: PTH113
        return [_from_archive(store, expanded(text))]
    if not runs:
        hint = suggest(text, [*baselines, *store.runs.names()]) or "`gaugeline runs list` shows the runs in this store."
        raise NotFound(f"there is no run or baseline {text!r}", hint=hint)
    return runs


def _from_archive(store: Store, path: Path) -> Run:
    from gaugeline.store.archive.reading import read_archive

    return read_archive(store, path, in_passing=True).run


def check_name(name: str | None) -> None:
    if name is None:
        return
    if name == LATEST:
        raise InputError(f"{LATEST!r} always means the newest run, so it cannot be a name")
    if not name.strip() or not name.isprintable() or len(name) > MAX_NAME_LENGTH:
        raise InputError(f"a name must be printable text of 1 to {MAX_NAME_LENGTH} characters")
