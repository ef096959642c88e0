import pytest

from gaugeline.core.suite import DatasetSource
from gaugeline.datasets.sources import open_dataset
from gaugeline.db.database import Database
from gaugeline.db.store import Store


@pytest.fixture
def store(project):
    database = Database.in_folder(project.folder / ".gaugeline")
    yield Store(database)
    database.close()


@pytest.fixture
def opened(project, store):
    """Opens rows as JSONL, text as CSV, or with no content what the options name."""

    def opened(content=None, **options):
        if isinstance(content, list):
            project.cases(content, options.setdefault("file", "cases.jsonl"))
        elif content is not None:
            project.write(options.setdefault("file", "cases.csv"), content.encode())
        return open_dataset(DatasetSource(**options), project.folder, store)

    return opened


@pytest.fixture
def read(opened):
    def read(content=None, **options):
        with opened(content, **options) as dataset:
            return [case.fields for case in dataset.cases()]

    return read
