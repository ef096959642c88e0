"""The descriptions of the public classes' fields, in the manual and in `help()`."""

import dataclasses
import pydoc
import runpy
from pathlib import Path

import pytest

from gaugeline import Case
from gaugeline.core.case import FIELDS
from gaugeline.core.field_docs import field_docs

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "write_fields_page.py"))


def test_the_page_is_current():
    assert SCRIPT["PAGE"].read_text("utf-8") == SCRIPT["page"](), "run `python scripts/write_fields_page.py`"


@pytest.mark.parametrize("owner", SCRIPT["CLASSES"])
def test_every_field_has_a_description_that_help_shows(owner):
    fields = FIELDS if owner is Case else [each.name for each in dataclasses.fields(owner)]
    properties = [name for name, member in vars(owner).items() if isinstance(member, property)]
    described = {each.name: each.description for each in field_docs(owner) if each.description}
    assert {*fields, *properties} - described.keys() == set()
    shown = " ".join(pydoc.render_doc(owner, renderer=pydoc.plaintext).replace("|", " ").split())
    assert [name for name, text in described.items() if text not in shown] == []
