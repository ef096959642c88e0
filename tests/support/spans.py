"""Puts ready-made spans into the store, for tests that are about what is done with traces afterwards."""

from gaugeline.auth.workspace import Need, opened
from gaugeline.traces.adding import add_traces


def add_spans(spans, *, workspace=None):
    """By trace id."""
    with opened(workspace, Need.TRACE) as place:
        add_traces(place.store, spans)
