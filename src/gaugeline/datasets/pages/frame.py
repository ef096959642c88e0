"""What the pages of one dataset share."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import Depends, Request, Response

from gaugeline.auth.parameters import Place
from gaugeline.datasets.catalog import DatasetInfo
from gaugeline.datasets.editing import as_cell
from gaugeline.datasets.service.cases import describe_dataset
from gaugeline.datasets.service.drafts import draft_sizes
from gaugeline.ui.failures import Problem
from gaugeline.ui.rendering import render


def _version(workspace: Place, dataset: str) -> DatasetInfo:
    return describe_dataset(dataset, workspace=workspace)


Version = Annotated[DatasetInfo, Depends(_version)]


def tab(
    request: Request, name: str, version: DatasetInfo, problems: Sequence[Problem] = (), **values: object
) -> Response:
    drafted = draft_sizes(workspace=request.state.workspace).get(version.name, 0)
    shared = {"tab": name, "version": version, "drafted": drafted, "problems": problems, "cell": as_cell}
    return render(request, f"datasets/{name}.html", status=200, **shared, **values)
