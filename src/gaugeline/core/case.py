"""A test case, its fields, and the columns that record where a generated or a production case came from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from gaugeline.core.jsonio import Json, dumps

KINDS = ("positive", "negative", "boundary")
SOURCES = ("production", "backflow", "manual", "adversarial", "public", "synthetic")

# What is asked and what is expected. Runs are paired on these; the other fields only describe a case.
CONTENT_FIELDS = (
    *("input", "context", "history", "followups", "images", "tools"),
    *("reference", "expected_calls", "checks", "kind", "metrics"),
)
FIELDS = ("id", *CONTENT_FIELDS, "task", "source", "failure_modes", "tags", "parent")

# The columns that record how a generated case was made.
GENERATION_METHOD, GENERATION_MODEL = "generation_method", "generation_model"

# The columns and tags of a case that was made from a production trace.
TRACE_ID, TRACE_MODEL = "trace_id", "trace_model"
TRACE_FAILURE = "trace_fault"  # a `TraceFailure`; absent if nothing is known to have gone wrong
TRACE_OUTPUT, TRACE_CALLS, TRACE_COMPLAINT = "trace_said", "trace_calls", "trace_complaint"
# These were known only after production had answered, so they are never sent to a target.
TRACE_OUTCOME_COLUMNS = (TRACE_FAILURE, TRACE_OUTPUT, TRACE_CALLS, TRACE_COMPLAINT)
FAILED_TAG_PREFIX = "failed:"  # followed by the name of a metric that failed in production
UNCHECKED_TAG = "unchecked"  # the case has no expectation that an answer could fail

TraceFailure = Literal["refusal", "empty", "error", "answer"]
Where = Mapping[str, Sequence[str]]
Item = TypeVar("Item")


@dataclass(frozen=True, slots=True)
class Document:
    id: str
    text: str

    def __str__(self) -> str:
        return self.text

    @classmethod
    def many(cls, items: Sequence[Any]) -> list["Document"]:
        """Build documents from texts or `{id, text}`. The default id is the position, counted from 1."""
        documents = []
        for position, item in enumerate(items, 1):
            if isinstance(item, Mapping):
                documents.append(cls(str(item.get("id", position)), str(item.get("text", ""))))
            else:
                documents.append(item if isinstance(item, cls) else cls(str(position), str(item)))
        return documents


class _ListField(Generic[Item]):
    """An attribute of `Case` that gives a copy of the list with its name, or an empty list."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, case: "Case | None", owner: type) -> list[Item]:
        return [] if case is None else list(case.fields.get(self._name, ()))


class Case(Mapping[str, Any]):
    """A case as its dataset holds it. Fields and other columns read as `case.city` or `case["city"]`.

    `fields` is plain JSON in which empty fields are absent; the attributes supply their defaults.
    """

    __slots__ = ("fields",)

    history = _ListField[Json]()  # earlier turns as chat messages: `{role, content}`, `tool_calls`, `tool_call_id`
    followups = _ListField[str]()
    images = _ListField[str]()  # web addresses, or `blob:DIGEST` for a picture whose data URL is in the store
    tools = _ListField[Json]()  # each `{name, description, parameters}`, with an optional scripted `result`
    expected_calls = _ListField[Json]()  # each `{name, arguments}`
    checks = _ListField[Any]()
    metrics = _ListField[str]()
    failure_modes = _ListField[str]()
    tags = _ListField[str]()

    def __init__(self, fields: Json | None = None, **named: Any) -> None:
        """Make a case from a dict, or from keywords as in `Case(input="…", reference="…")`."""
        self.fields = (fields or {}) | named if named or fields is None else fields

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.fields)

    def __len__(self) -> int:
        return len(self.fields)

    def __getattr__(self, name: str) -> Any:
        if name != "fields" and name in self.fields:
            return self.fields[name]
        columns = "" if name == "fields" else ", ".join(self.fields)  # `fields` is unset while a copy is being made
        raise AttributeError(f"the case has no column {name!r}; it has {columns}")

    def __repr__(self) -> str:
        return f"Case({self.fields!r})"

    @property
    def id(self) -> str:
        return str(self.fields["id"])

    @property
    def input(self) -> str:
        return str(self.fields.get("input", ""))

    @property
    def context(self) -> list[Document]:
        return Document.many(self.fields.get("context", ()))

    @property
    def reference(self) -> str | list[str] | None:
        return self.fields.get("reference")

    @property
    def references(self) -> list[str]:
        """Every acceptable answer."""
        reference = self.fields.get("reference", [])
        return [reference] if isinstance(reference, str) else list(reference)

    @property
    def task(self) -> str | None:
        return self.fields.get("task")

    @property
    def kind(self) -> str:
        return str(self.fields.get("kind", "positive"))

    @property
    def source(self) -> str | None:
        return self.fields.get("source")

    @property
    def parent(self) -> str | None:
        return self.fields.get("parent")

    def without(self, *names: str) -> "Case":
        return Case({name: value for name, value in self.fields.items() if name not in names})

    def matches(self, where: Where) -> bool:
        """Return whether each field in `where` has one of the wanted values, ignoring letter case.

        A field that is a list matches if any of its items does.
        """
        for name, wanted in where.items():
            value = self.kind if name == "kind" else self.fields.get(name, "")
            present = {_comparable(item) for item in (value if isinstance(value, list) else [value])}
            if present.isdisjoint(map(_comparable, wanted)):
                return False
        return True


def _comparable(value: Any) -> str:
    return (value if isinstance(value, str) else dumps(value)).strip().casefold()


def expectations_of(case: Case) -> list[str]:
    """List the case's own expectations that an answer can fail, such as its reference or its checks."""
    own = [name for name in ("reference", "checks", "expected_calls") if case.get(name)]
    failure = "negative" if case.kind == "negative" else case.get(TRACE_FAILURE)
    return [*own, str(failure)] if failure else own
