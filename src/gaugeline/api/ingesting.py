"""The verb behind the endpoints to which tracing SDKs report."""

from collections.abc import Callable

from gaugeline.api.workspace import Need, Workspace, opened
from gaugeline.traces.batches import Batch


def ingest(decode: Callable[[], Batch], *, workspace: Workspace | None = None) -> Batch:
    """All that was not rejected is stored when this returns."""
    with opened(workspace, Need.TRACE) as place:
        batch = decode()
        if batch.arrivals:
            place.store.traces.add(batch.arrivals)
        return batch
