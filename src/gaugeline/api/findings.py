"""Lint and diffs of stored versions. A version never changes, so each is worked out once and kept in the store."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from typing import TypeVar

from pydantic import BaseModel

from gaugeline.api.datasets import diff_datasets
from gaugeline.api.hygiene import Lint, lint_dataset
from gaugeline.api.workspace import Need, Workspace, opened
from gaugeline.datasets.diff import DatasetDiff
from gaugeline.datasets.sources import find_version
from gaugeline.store import Store
from gaugeline.store.views import Views

Found = TypeVar("Found", bound=BaseModel)

_release = cache(version)  # another release may find something else


def kept_lint(dataset: str, *, workspace: Workspace | None = None) -> Lint:
    with opened(workspace, Need.READ, "dataset.read", dataset) as place:
        pinned = str(find_version(dataset, place.store))
        return _kept(place.store, f"lint/{pinned}", Lint, lambda: lint_dataset(pinned, workspace=place))


def kept_diff(before: str, after: str, *, limit: int, workspace: Workspace | None = None) -> DatasetDiff:
    with opened(workspace, Need.READ, "dataset.read", before, after) as place:
        old, new = (str(find_version(each, place.store)) for each in (before, after))
        name = f"diff/{old}/{new}/{limit}"
        return _kept(place.store, name, DatasetDiff, lambda: diff_datasets(old, new, limit=limit, workspace=place))


def _kept(store: Store, name: str, shape: type[Found], work: Callable[[], Found]) -> Found:
    views, stamp = Views(store), _release("gaugeline")
    if kept := views.get(name, stamp):
        return shape.model_validate_json(kept[1])
    found = work()
    views.put(name, stamp, found.model_dump_json(), [])
    return found
