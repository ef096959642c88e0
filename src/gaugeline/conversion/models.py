"""The result of a conversion, and what its steps hand to each other."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel

from gaugeline.conversion.source import Node
from gaugeline.core.jsonio import Json

Part = Literal["assertion", "prompt", "provider", "test", "setting"]


class Omission(BaseModel, frozen=True):
    """A part of the config that was left out, or that works differently in the suite."""

    file: str  # relative to the config's folder
    line: int | str | None
    part: Part
    name: str  # such as an assertion's type
    reason: str

    def __str__(self) -> str:
        return " ".join(f"{self.file}:{self.line}: {self.part} {self.name}: {self.reason}".split())


class Conversion(BaseModel):
    suite: str
    files: list[str]
    cases: int
    targets: list[str]
    metrics: list[str]
    not_converted: list[Omission]


class Omissions:
    """Collects omissions, each once, although `defaultTest` is met in every test."""

    def __init__(self) -> None:
        self.found: dict[Omission, None] = {}

    def add(self, node: Node, part: Part, name: object, reason: str) -> None:
        self.found[Omission(file=node.file, line=node.line, part=part, name=str(name)[:60], reason=reason)] = None

    def other_keys(self, node: Node, known: set[str]) -> None:
        for key, child in node.entries().items():
            if key not in known:
                self.add(child, "setting", key, "it has no equivalent, and was left out")


@dataclass
class Test:
    """One test, with `defaultTest` applied and one value for each variable."""

    node: Node
    variables: Json
    assertions: list[Node]
    options: dict[str, Node]
    threshold: float | None
    columns: Json = field(default_factory=dict)  # of its case, filled in step by step
