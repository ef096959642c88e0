"""How a conversion is printed."""

from collections.abc import Iterator

from gaugeline.conversion.models import Conversion
from gaugeline.core.errors import counted
from gaugeline.ui.terminal import shell_argument

MAX_SHOWN = 50


def describe_conversion(conversion: Conversion) -> Iterator[str]:
    yield from (f"Wrote {file}" for file in conversion.files)
    sizes = {"case": conversion.cases, "target": len(conversion.targets), "metric": len(conversion.metrics)}
    yield "Converted " + ", ".join(counted(count, noun) for noun, count in sizes.items())
    if omissions := conversion.not_converted:
        yield f"Not converted, or not exactly ({len(omissions):,}):"
        yield from (f"  {each}" for each in omissions[:MAX_SHOWN])
        if len(omissions) > MAX_SHOWN:
            yield f"  and {len(omissions) - MAX_SHOWN:,} more, at the top of {conversion.suite}"
    yield f"Next: gaugeline check {shell_argument(conversion.suite)}"
