from bisect import bisect_right
from typing import ClassVar

from pydantic import Field

from gaugeline.core.answer import Answer, Score
from gaugeline.core.case import Case
from gaugeline.lib.text.citations import Citation, document_key, find_citations
from gaugeline.lib.text.markdown import without_code
from gaugeline.lib.text.normalize import listed
from gaugeline.lib.text.sentences import sentence_spans
from gaugeline.scorers.base import Scorer, documents_for, scorer


@scorer("citations")
class Citations(Scorer):
    """Passes if the answer cites documents, and each of them exists."""

    version: ClassVar[int] = 2

    by_position: bool = False
    """`[2]` also names the second document, for an application that numbers documents which have ids."""
    min_coverage: float = Field(default=0, ge=0, le=1)
    """The share of statements that must carry a citation."""

    def score(self, case: Case, answer: Answer) -> Score:
        ids = [document.id for document in documents_for(case, answer)]
        known = set(map(document_key, ids))
        if self.by_position:
            known.update(map(str, range(1, len(ids) + 1)))
        prose = without_code(answer.output)
        citations = list(find_citations(prose, known))
        must_cite = case.kind != "negative"  # a right refusal need not, but may invent no source either
        if not citations:
            return Score.fails("no_citation") if must_cite else Score.passes("nothing_to_cite")
        if not ids:
            return Score.fails("no_documents", "the answer cites, but no document was retrieved or given as context")
        if unknown := dict.fromkeys(name for citation in citations for name in citation.names if name not in known):
            return Score.fails("unknown_document", f"cites {listed(list(unknown))}; the documents are {listed(ids)}")
        if self.min_coverage and must_cite:
            cited, statements = _coverage(prose, citations)
            if statements and cited / statements < self.min_coverage:
                return Score.fails("low_coverage", f"{cited} of {statements} statements carry a citation")
        return Score.passes("cited")


def _coverage(prose: str, citations: list[Citation]) -> tuple[int, int]:
    """A marker belongs to the last sentence that began before it, so it may follow the full stop."""
    characters = list(prose)
    for citation in citations:
        characters[citation.start : citation.end] = " " * (citation.end - citation.start)
    bare = "".join(characters)
    starts, statements = [], set()
    for number, (start, end) in enumerate(sentence_spans(bare)):
        sentence = bare[start:end].lstrip()
        starts.append(end - len(sentence))
        if not (sentence.startswith("#") or sentence.rstrip("* \r\n").endswith(("?", "？", ":", "："))):
            statements.add(number)
    cited = {max(bisect_right(starts, citation.start) - 1, 0) for citation in citations}
    return len(cited & statements), len(statements)
