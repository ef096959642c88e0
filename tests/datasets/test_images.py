import json
import tracemalloc
from base64 import b64encode
from contextlib import closing

import pytest

from gaugeline.core.errors import InputError
from gaugeline.core.jsonio import digest_bytes
from gaugeline.datasets.options import FileOptions
from gaugeline.datasets.parsing.reader import read_file

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
URL = b"data:image/png;base64," + b64encode(PNG)


def test_files_and_data_urls_become_blobs(project):
    project.write("data/pictures/a.jpg", PNG)
    images = ["pictures/a.jpg", "pictures\\a.jpg", URL.decode(), "https://example.com/a.png"]
    file = read_file(project.cases([{"input": "a", "images": images}], "data/cases.jsonl"), FileOptions())
    with closing(file.spool):
        assert json.loads(next(file.spool.bodies()))["images"] == [f"blob:{digest_bytes(URL)}"] * 3 + images[3:]
        assert list(file.blobs()) == [(digest_bytes(URL), URL)]


@pytest.mark.parametrize(
    ("image", "message"),
    [
        ("notes.png", "'notes.png' is not a PNG"),
        ("absent.png", "there is no image file 'absent.png'"),
        (".", "there is no image file"),
        ("blob:" + "0" * 32, "there is no image file"),
        ("x" * 5_000, "image"),
        ("data:image/png;base64,@@", "not base64"),
        ("data:text/plain;base64,aGk=", "is not a PNG"),
        ("large.png", "larger than 20 MB"),
    ],
    ids=lambda value: value[:20],
)
def test_only_an_image_is_taken(read, project, image, message):
    project.write("notes.png", "private notes")
    with project.write("large.png", PNG).open("ab") as file:
        file.truncate(20_000_001)
    with pytest.raises(InputError, match=f"cases.jsonl:1: .*{message}"):
        read([{"input": "a", "images": image}])


def test_memory_does_not_grow_with_the_images(project):
    for number in range(30):
        project.write(f"{number}.png", PNG + bytes([number]) * 1_000_000)
    path = project.cases([{"input": "a", "images": f"{number}.png"} for number in range(30)])
    tracemalloc.start()
    try:
        file = read_file(path, FileOptions())
        with closing(file.spool):
            assert sum(1 for _ in file.blobs()) == 30
        assert tracemalloc.get_traced_memory()[1] < 12_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".yaml"])
def test_the_commands_export_an_image_and_take_it_back(project, suffix):
    project.write("a.png", PNG + bytes(50_000))
    project.write("cases.csv", "问题,images\n这是什么？,a.png\n")
    assert project.cli("dataset", "import", "cases.csv", "--name", "a").code == 0
    (project.folder / "a.png").unlink()
    assert project.cli("dataset", "export", "a", "--out", f"out{suffix}").code == 0
    assert project.cli("dataset", "import", f"out{suffix}", "--name", "a").code == 0
    assert project.cli("dataset", "show", "a@1").code == 0
    assert project.cli("dataset", "show", "a@2").code == 2
