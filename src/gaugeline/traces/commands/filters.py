"""The options by which every command selects traces."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Literal

from cyclopts import Parameter

from gaugeline.core.errors import InputError

if TYPE_CHECKING:
    from gaugeline.traces.models import TraceFilter


@Parameter(name="*", group="Which traces")
@dataclass(frozen=True, kw_only=True)
class Filters:
    """A trace must meet every condition that is given.

    Parameters
    ----------
    since
        Such as 2h, 7d, yesterday, 2027-01-02 or '2027/1/2 09:00', in this computer's zone.
    until
        Before this time.
    service
        The application's name.
    trace_name
        The name of the trace's first span.
    model
        The model that answered.
    session
        A conversation's id.
    failed
        Only those with an error.
    rating
        What their feedback comes to.
    failed_metric
        Only those that failed this metric, or `any`.
    text
        Words in the question or answer.
    """

    since: str | None = None
    until: str | None = None
    service: str | None = None
    trace_name: str | None = None
    model: str | None = None
    session: str | None = None
    failed: bool | None = None
    rating: Literal["good", "bad"] | None = None
    failed_metric: str | None = None
    text: str | None = None

    def parsed(self) -> "TraceFilter":
        from gaugeline.lib.times import typed_time
        from gaugeline.traces.models import TraceFilter

        given = asdict(self)
        given["name"] = given.pop("trace_name")
        since, until = (None if text is None else typed_time(text) for text in (self.since, self.until))
        if since and until and since >= until:
            raise InputError(f"--since {self.since} is not before --until {self.until}")
        return TraceFilter(**given | {"since": since, "until": until})


EVERY_TRACE = Filters()
