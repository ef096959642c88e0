"""The addresses of runs, comparisons and their cases."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gaugeline.ui.rendering import url

MAX_PICTURES = 50  # of one case


@dataclass(frozen=True)
class Links:
    """Of one run, or of several. Called, it gives the address of a list of cases."""

    runs: Sequence[str]
    filters: dict[str, str] = field(default_factory=dict)
    release: str | None = None  # the id of the verdict that the overview shows, if not the newest

    def __call__(self, show: str | None = None, **filters: object) -> str:
        return self.below("cases", **self.filters | {"show": show} | filters)

    def within(self, **filters: str) -> "Links":
        return Links(self.runs, self.filters | filters)

    @property
    def of_base(self) -> "Links":
        return Links(self.runs[:1], self.filters)

    def case(self, case_id: str, dataset: int, **query: object) -> str:
        """An id is any text, so it goes in the query: a browser would tidy `..` out of a path."""
        return self.below("case", case=case_id, dataset=dataset or None, **self.filters | query)

    def below(self, *segments: str, **query: object) -> str:
        if len(self.runs) == 1:
            return url("/runs", self.runs[0], *segments, **query)
        return url("/compare", *segments, run=self.runs, release=None if segments else self.release, **query)


@dataclass(frozen=True)
class PictureLinks:
    """Stands in for a report's `Pictures`."""

    run: str
    case_id: str
    dataset: int

    def embedded(self, images: list[str]) -> list[str]:
        stored = min(sum(image.startswith("blob:") for image in images), MAX_PICTURES)
        return [url("/runs", self.run, "picture", n, case=self.case_id, dataset=self.dataset) for n in range(stored)]
