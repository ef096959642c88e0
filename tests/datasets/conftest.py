import pytest

from gaugeline.core.suite import DatasetSource, Suite
from gaugeline.datasets.sources import open_dataset
from gaugeline.db.database import Database
from gaugeline.db.store import Store


@pytest.fixture
def store(project):
    database = Database.in_folder(project.folder / ".gaugeline")
    yield Store(database)
    database.close()


@pytest.fixture
def suite(project):
    """A suite that only gives the folder of a dataset's file."""
    return Suite(name="test", targets={"logged": {"provider": "recorded"}}).with_source(project.folder / "suite.yaml")


@pytest.fixture
def opened(project, store, suite):
    """Opens rows as JSONL, text as CSV, or with no content what the options name."""

    def opened(content=None, **options):
        if isinstance(content, list):
            project.cases(content, options.setdefault("file", "cases.jsonl"))
        elif content is not None:
            project.write(options.setdefault("file", "cases.csv"), content.encode())
        return open_dataset(suite, None, DatasetSource(**options), store)

    return opened


@pytest.fixture
def read(opened):
    def read(content=None, **options):
        with opened(content, **options) as dataset:
            return [case.fields for case in dataset.cases()]

    return read
