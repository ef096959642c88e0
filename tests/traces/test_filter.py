"""`TraceFilter` is declared once, and every interface takes each of its fields."""

from dataclasses import fields
from datetime import UTC, datetime
from importlib.resources import files

import pytest

from gaugeline import InputError, TraceFilter
from gaugeline.traces.routes import TraceQuery


def test_every_field_reaches_the_command_the_route_and_the_page(project):
    shown = project.cli("traces", "list", "--help").out
    page = files("gaugeline.traces").joinpath("templates/list.html").read_text(encoding="utf-8")
    for name in (each.name for each in fields(TraceFilter)):
        assert "--" + {"name": "trace_name"}.get(name, name).replace("_", "-") in shown
        assert name in TraceQuery.model_fields
        assert name == "text" or f'"{name}"' in page, f"templates/list.html needs an input named {name}"


def test_values_from_python_are_checked_and_a_time_without_a_zone_is_utc():
    assert TraceFilter(since="2027-01-02T09:00").since == datetime(2027, 1, 2, 9, tzinfo=UTC)
    with pytest.raises(InputError, match="rating"):
        TraceFilter(rating="awful")
