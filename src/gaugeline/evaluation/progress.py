"""What `evaluate` shows while it works: a bar in a notebook or on a terminal, and little in a log."""

import inspect
import logging
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from html import escape
from importlib import import_module

from gaugeline.evaluation.models import resume_hint
from gaugeline.runs.preflight import Forecast
from gaugeline.runs.progress import Watcher
from gaugeline.runs.terminal import TerminalWatcher, repeating
from gaugeline.ui.notebook import as_block, in_notebook

NOTEBOOK_SECONDS = 0.25  # between two updates of the bar

_call_site: ContextVar[tuple[str, int]] = ContextVar("call_site", default=("gaugeline", 0))


class PythonWatcher(TerminalWatcher):
    """Unlike a command, it shares the process: it redirects no stream, and warns as Python libraries do."""

    def __init__(self, displays: ExitStack, *, progress: bool) -> None:
        super().__init__()
        self._displays = displays
        self._progress = progress

    def checked(self, forecast: Forecast) -> None:
        for warning in forecast.warnings:
            # Not `warn`, which stays silent when a cell is run again, and cannot see the caller of `aevaluate`.
            warnings.warn_explicit(str(warning), UserWarning, *_call_site.get(), module="gaugeline")
        if self._progress:
            self._displays.enter_context(self._display())

    def noted(self, message: str) -> None:
        if self._progress and (in_notebook() or _on_terminal()):
            super().noted(str(message))
        else:
            logging.getLogger("gaugeline").info(message)

    def warned(self, message: str) -> None:
        Watcher.warned(self, message)

    def _display(self) -> AbstractContextManager[object]:
        if in_notebook():
            return self._as_html()
        return self.as_bars(redirect_stderr=False) if _on_terminal() else self.as_lines(quiet_if_short=True)

    @contextmanager
    def _as_html(self) -> Iterator[None]:
        output = import_module("IPython.display").display(self._bars(), raw=True, display_id=True)
        try:
            with repeating(NOTEBOOK_SECONDS, lambda: output.update(self._bars(), raw=True)):
                yield
        finally:
            output.update(self._bars(), raw=True)

    def _bars(self) -> dict[str, str]:
        """Return the bars by media type. A console that shows no HTML takes the text."""
        lines = [(each.progress, f"{each.progress.run.target}: {each.status()}") for each in list(self.tracked)]
        bars = (
            f'<div><progress value="{progress.done}" max="{progress.total}"></progress> {escape(line)}</div>'
            for progress, line in lines
        )
        return {"text/html": as_block("".join(bars)), "text/plain": "\n".join(line for _, line in lines)}


def _on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def warning_at_caller() -> Iterator[None]:
    """Within the block, also on a thread that copies its context, warnings point at the user's line that led here."""
    token = _call_site.set(next(_users_lines(), _call_site.get()))
    try:
        yield
    finally:
        _call_site.reset(token)


def _users_lines() -> Iterator[tuple[str, int]]:
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in ("gaugeline", "asyncio", "concurrent", "contextlib", "threading"):
            yield frame.f_code.co_filename, line


@contextmanager
def watching(watcher: Watcher | None, *, progress: bool) -> Iterator[Watcher]:
    """Yield the caller's watcher, or else one that shows progress and says how to go on after an interrupt."""
    if watcher is not None:
        yield watcher
        return
    own = PythonWatcher(displays := ExitStack(), progress=progress)
    try:
        with displays:
            yield own
    except KeyboardInterrupt as interrupt:
        if runs := [each.progress.run for each in own.tracked]:
            own.warned(hint := resume_hint(runs))  # a cancelled `aevaluate` may end with no traceback
            interrupt.add_note(hint)
        raise
