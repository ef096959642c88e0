"""Lays a lineage out from top to bottom: sources, then versions in the order of descent, then runs."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import PureWindowsPath

from gaugeline.datasets.lineage import Lineage, VersionLink

WIDTH, HEIGHT, GAP_ACROSS, GAP_DOWN, MARGIN = 220, 52, 24, 36, 4
MAX_VERSIONS = 24


@dataclass(frozen=True)
class Step:
    link: VersionLink
    runs: int

    @property
    def sources(self) -> list[tuple[str, str]]:
        """Each one's role and name. Either kind of slash ends a folder, as the path may be another machine's."""
        read = [
            ("connector", str(each.settings["address"])) for each in self.link.origins if "address" in each.settings
        ]
        return list(dict.fromkeys(read + [(each.role, PureWindowsPath(each.path).name) for each in self.link.sources]))

    @property
    def made_from(self) -> list[str]:
        return [*self.link.parents, *(name for _, name in self.sources)]


@dataclass
class Box:
    kind: str  # a source's role, `version` or `runs`
    name: str
    step: Step
    row: int
    x: int = 0

    @property
    def y(self) -> int:
        return MARGIN + self.row * (HEIGHT + GAP_DOWN)


@dataclass(frozen=True)
class Picture:
    steps: list[Step]  # all of them
    drawn: list[Step]  # those nearest in time to the subject
    boxes: list[Box]
    arrows: list[str]  # as paths
    width: int
    height: int
    box: tuple[int, int] = (WIDTH, HEIGHT)


def draw(lineage: Lineage) -> Picture:
    runs = Counter(version for run in lineage.runs for version in set(run.datasets))
    steps = [Step(link, runs[link.dataset]) for link in lineage.datasets]
    at = [step.link.dataset for step in steps].index(lineage.subject)
    first = max(0, min(at - MAX_VERSIONS // 2, len(steps) - MAX_VERSIONS))
    drawn = steps[first : first + MAX_VERSIONS]
    versions: dict[str, Box] = {}
    others: list[Box] = []
    edges: list[tuple[Box, Box]] = []
    for step in drawn:
        parents = [versions[parent] for parent in step.link.parents if parent in versions]
        row = max([1 if step.sources else 0, *(parent.row + 1 for parent in parents)])
        box = versions[step.link.dataset] = Box("version", step.link.dataset, step, row)
        files = [Box(role, name, step, row - 1) for role, name in step.sources[:3]]
        used = [Box("runs", box.name, step, row + 1)] if step.runs else []
        others += files + used
        edges += [(above, box) for above in parents + files] + [(box, below) for below in used]
    boxes = [*versions.values(), *others]
    taken: dict[int, int] = defaultdict(int)
    for box in boxes:
        box.x = MARGIN + taken[box.row] * (WIDTH + GAP_ACROSS)
        taken[box.row] += 1
    width, height = max(box.x for box in boxes) + WIDTH, max(box.y for box in boxes) + HEIGHT
    return Picture(steps, drawn, boxes, [_arrow(*edge) for edge in edges], width + MARGIN, height + MARGIN)


def _arrow(above: Box, below: Box) -> str:
    start, end = above.x + WIDTH // 2, below.x + WIDTH // 2
    top, bottom = above.y + HEIGHT, below.y - 1
    return f"M{start} {top}C{start} {top + 22} {end} {bottom - 28} {end} {bottom - 6}v6m-4-5l4 5 4-5"
