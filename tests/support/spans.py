"""Puts ready-made spans into the store, for tests that are about what is done with traces afterwards."""

from gaugeline.auth.workspace import authorize
from gaugeline.core.permissions import Permission
from gaugeline.traces.formats.batches import add_traces


def add_spans(spans, *, workspace=None):
    """By trace id."""
    with authorize(workspace, Permission.TRACE) as place:
        add_traces(place.store, spans)
