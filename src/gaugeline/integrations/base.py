"""What a connector is. It writes any of three methods, and its fields are its options."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from pydantic import PrivateAttr

from gaugeline.core.case import Case
from gaugeline.core.jsonio import Json
from gaugeline.core.options import Options
from gaugeline.core.plugins import Registry
from gaugeline.datasets.parsing.columns import Columns

Results = Mapping[str, Iterable[Json]]  # of one run: the rows of each table, which can be read again


class Connector(Options):
    """An option is secret if it is named like a key, or `headers`, or is a SecretStr. The others go into lineage."""

    address: str
    _columns: Columns = PrivateAttr(default_factory=lambda: Columns({}))

    def read(self) -> Iterator[Json]:
        """Rows by column, as a file of cases would have them. Dates, decimals and bytes may stay what they are."""
        raise NotImplementedError

    def write(self, runs: Iterator[Results]) -> None:
        """A run may come again, and then replaces what was written of it."""
        raise NotImplementedError

    @classmethod
    def export(cls, cases: Callable[[], Iterator[Case]], columns: list[str], path: Path) -> list[str]:
        """Writes a file for the other system, and gives warnings of what it lacks."""
        raise NotImplementedError

    def columns_of(self, row: Json) -> dict[str, str]:
        """Which of the row's columns holds each field of a case, by its name or by the user's `map`."""
        return self._columns.layout(tuple(row)).fields

    @classmethod
    def abilities(cls) -> list[str]:
        parents = cls.__mro__[: cls.__mro__.index(Connector)]
        return [name for name in ("read", "write", "export") if any(name in vars(each) for each in parents)]


connector: Registry[Connector] = Registry(
    "connector", package="gaugeline.integrations.builtin", group="gaugeline.connectors"
)
