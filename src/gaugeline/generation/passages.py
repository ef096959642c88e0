"""A folder of documents, as passages that are short enough to ask about."""

import re
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path

from gaugeline.core.errors import InputError
from gaugeline.core.files import open_bytes, open_text, read_lines
from gaugeline.core.jsonio import storable
from gaugeline.datasets.lineage import corpus_files
from gaugeline.lib.text.tokens import sentence_spans, words

MAX_FILE_BYTES = 20 * 2**20
MAX_PASSAGE = 1_200  # characters
FEWEST_WORDS = 8
HTML = (".html", ".htm", ".xhtml")
SUFFIXES = (".md", ".markdown", ".mdx", ".txt", ".text", ".rst", *HTML)

_FRONT_MATTER = re.compile(r"\A---\n(?:[\w-]+:.*\n)(?:.*\n){0,50}?---\n")
_HEADING = re.compile(r"^(?=#{1,6} )", re.M)
_UNSEEN = {"script", "style", "title", "nav", "footer", "noscript", "template", "svg"}
_BLOCKS = {"p", "div", "br", "li", "tr", "dt", "dd", "pre", "section", "article", "blockquote", "table"}


def passages(folder: Path, skipped: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Each with a name such as `returns.md#2`. `skipped` gets each file that gives none, and why."""
    for path in corpus_files(folder):
        name = storable(path.relative_to(folder).as_posix() if folder.is_dir() else path.name)
        try:
            found = [text for text in _split(_text_of(path)) if len(words(text)) >= FEWEST_WORDS]
            if not found:
                raise InputError("it has too little text")
        except InputError as error:
            skipped[name] = error.message
        else:
            yield from ((f"{name}#{number}", text) for number, text in enumerate(found, 1))


def _text_of(path: Path) -> str:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError("it is not Markdown, text or HTML")
    with open_bytes(path) as file, open_text(file, path) as stream:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"it is larger than {MAX_FILE_BYTES >> 20} MB")
        text = "\n".join(line.rstrip() for line in read_lines(stream, path))
    if path.suffix.lower() not in HTML:
        return _FRONT_MATTER.sub("", text)
    page = _Page()
    page.feed(text)
    page.close()
    return "\n".join(filter(None, (line.strip(" |") for line in "".join(page.parts).split("\n"))))


def _split(text: str) -> Iterator[str]:
    """At headings, and in a long section between sentences. A section too short to stand alone leads the next."""
    held = ""
    for section in _HEADING.split(text):
        section, held = held + section, ""
        if len(words(section[:MAX_PASSAGE])) < FEWEST_WORDS and len(section) < MAX_PASSAGE:
            held = section
            continue
        start = end = 0
        for stop in [*(stop for _, stop in sentence_spans(section)), len(section)]:
            while stop - start > MAX_PASSAGE:
                end = end if end > start else start + MAX_PASSAGE
                yield section[start:end].strip()
                start = end
            end = stop
        yield section[start:].strip()


class _Page(HTMLParser):
    """The text that a reader sees, with headings marked as in Markdown."""

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._unseen = 0

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._unseen += tag in _UNSEEN
        if not self._unseen:
            is_heading = re.fullmatch("h[1-6]", tag)
            self.parts.append("\n# " if is_heading else "\n" if tag in _BLOCKS else " | " * (tag in ("td", "th")))

    def handle_endtag(self, tag: str) -> None:
        self._unseen = max(0, self._unseen - (tag in _UNSEEN))
        if tag in _BLOCKS or re.fullmatch("h[1-6]", tag):
            self.parts.append("\n")

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self.parts.append(re.sub(r"\s+", " ", data))
