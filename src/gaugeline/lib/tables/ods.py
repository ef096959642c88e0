"""OpenDocument sheets. The file holds the text that each cell shows, and its merges; Calamine gives neither."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from gaugeline.core.errors import InputError, Location
from gaugeline.lib.tables.sheets import Merge, SheetRow, check_extent, filled_down
from gaugeline.lib.tables.shown import check_exact
from gaugeline.lib.tables.table import MAX_COLUMNS

OFFICE, STYLE, TABLE, TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "style", "table", "text")
)
MAX_SPACES = 1_000  # in a row


class OpenDocument:
    def __init__(self, archive: ZipFile, path: Path) -> None:
        self._archive, self._path = archive, path
        self.sheets: dict[str, bool] = {}
        hidden_styles = set()
        for event, element in self._events():
            if event == "start" and element.tag == f"{TABLE}table":
                self.sheets[element.attrib[f"{TABLE}name"]] = element.get(f"{TABLE}style-name") not in hidden_styles
            elif event == "end" and element.find(f"{STYLE}table-properties[@{TABLE}display='false']") is not None:
                hidden_styles.add(element.get(f"{STYLE}name"))

    def rows(self, name: str) -> Iterator[SheetRow]:
        merges: list[Merge] = []
        return filled_down(self._rows(name, merges), merges)

    def _events(self) -> Iterator[tuple[str, Element]]:
        with self._archive.open("content.xml") as content:
            for event, element in iterparse(content, ("start", "end")):
                yield event, element
                if event == "end" and element.tag == f"{TABLE}table-row":
                    element.clear()

    def _rows(self, name: str, merges: list[Merge]) -> Iterator[SheetRow]:
        inside, number, extent = False, 1, 0
        for event, element in self._events():
            if element.tag == f"{TABLE}table":
                if inside:
                    return
                inside = event == "start" and element.get(f"{TABLE}name") == name
            elif inside and event == "end" and element.tag == f"{TABLE}table-row":
                repeats = int(element.get(f"{TABLE}number-rows-repeated", 1))
                if cells := _ods_cells(element, number, merges):
                    check_extent(extent := extent + repeats * len(cells), Location(self._path, name))
                    yield from ((number + copy, list(cells)) for copy in range(repeats))
                number += repeats


def _ods_cells(row: Element, number: int, merges: list[Merge]) -> list[str | InputError]:
    cells: list[str | InputError] = []
    column = 0
    for cell in row:
        repeats = min(int(cell.get(f"{TABLE}number-columns-repeated", 1)), MAX_COLUMNS + 1)
        if cell.tag == f"{TABLE}table-cell" and (value := _ods_cell(cell)) and len(cells) <= MAX_COLUMNS:
            cells += [""] * (column - len(cells)) + [value] * repeats
            if (spanned := int(cell.get(f"{TABLE}number-rows-spanned", 1))) > 1:
                merges.append(Merge(number, number + spanned - 1, column))
        column += repeats
    return cells


def _ods_cell(cell: Element) -> str | InputError:
    text = "\n".join(map(_ods_text, cell.findall(f"{TEXT}p")))
    if (number := cell.get(f"{OFFICE}value")) is None:
        return text
    try:
        check_exact(float(number))
    except InputError as error:
        return error
    return text.strip() if text.strip("#") and "E+" not in text else number


def _ods_text(element: Element) -> str:
    if element.tag == f"{TEXT}s":
        return " " * min(int(element.get(f"{TEXT}c", 1)), MAX_SPACES)
    own = {f"{TEXT}tab": "\t", f"{TEXT}line-break": "\n"}.get(element.tag, element.text or "")
    return own + "".join(_ods_text(child) + (child.tail or "") for child in element)
