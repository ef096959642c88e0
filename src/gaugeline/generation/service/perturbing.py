"""The verb that makes variants of cases."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from gaugeline.auth.workspace import Workspace, authorize
from gaugeline.core.dataset import DatasetVersion
from gaugeline.core.errors import InputError
from gaugeline.core.files import expand_user
from gaugeline.core.jsonio import storable
from gaugeline.core.permissions import Permission
from gaugeline.datasets.export import SUFFIXES, check_replaceable, export_cases
from gaugeline.datasets.sources import check_dataset_name, derive_version, open_reference
from gaugeline.db.blobs import BlobQueries
from gaugeline.generation.perturbing.variants import Perturbation
from gaugeline.lib.tables.writing import check_suffix


class Perturbed(BaseModel):
    dataset: str  # the new version, or the file
    version: DatasetVersion | None
    parent: str
    seed: int
    cases: int  # without their variants
    variants: int
    kinds: dict[str, int]
    replaced: int  # earlier perturbed variants
    short: list[str]  # the cases with fewer variants than were asked for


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
