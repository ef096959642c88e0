"""Parse, call, show. Each command imports its verb when it runs, so that `--help` is quick."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from cyclopts import App, CycloptsError, Parameter

from gaugeline.cli import (
    admin,
    backflow,
    comparing,
    connectors,
    datasets,
    generating,
    hygiene,
    jobs,
    judges,
    notices,
    perturbing,
    production,
    prompts,
    releases,
    review,
    rubrics,
    running,
    runs,
    serving,
    starting,
    syncing,
    traces,
)
from gaugeline.cli.output import show_error
from gaugeline.core.errors import GaugelineError, InputError, Stopped


def _version() -> str:
    from importlib.metadata import version

    return version("gaugeline")


def _app() -> App:
    app = App(
        name="gaugeline",
        help="Tells you whether a new version of your LLM application may ship. Start with `gaugeline demo`.",
        version=_version,
        default_parameter=Parameter(negative=(), show_default=False),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    commands: tuple[Callable[..., object], ...] = (
        *(starting.demo, starting.init, starting.schema),
        *(running.check, running.run, running.resume, running.rescore),
        *(comparing.compare, comparing.gate, releases.signoff, comparing.report),
        serving.serve,
        *(syncing.push, syncing.pull),
        *(connectors.connectors, connectors.write_back),
        *(jobs.submit, jobs.worker),
    )
    for order, command in enumerate(commands):
        app.command(command, sort_key=order)
    dataset = App(name="dataset", help="Import, inspect and clean versions of cases.", sort_key=22)
    of_datasets = datasets.COMMANDS | hygiene.COMMANDS | perturbing.COMMANDS | generating.COMMANDS
    for order, (name, command) in enumerate(of_datasets.items()):
        dataset.command(command, name=name, sort_key=order)
    trace_group = App(name="traces", help="Search, import and rate what happened in production.", sort_key=23)
    for order, (name, command) in enumerate((traces.COMMANDS | backflow.COMMANDS | production.COMMANDS).items()):
        trace_group.command(command, name=name, sort_key=order)
    app.command(trace_group)
    for group in (runs.runs, runs.baseline, releases.releases, dataset, prompts.prompt, rubrics.rubric):
        app.command(group)
    app.command(review.review)
    app.command(judges.judge)
    app.command(jobs.jobs)
    app.command(jobs.schedule)
    app.command(notices.channel)
    app.command(admin.admin)
    return app


def program() -> int:
    """`main` in a process of its own, which may therefore be tuned."""
    # A run makes many objects and few cycles. At the default threshold, collecting takes a fifth of its time.
    gc.set_threshold(50_000, 20, 100)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")  # else idle threads spin for 0.1 s when NumPy loads
    code = main()
    gc.freeze()  # nothing is worth collecting on the way out
    return code


def main(arguments: Sequence[str] | None = None) -> int:
    """Gives the exit code."""
    try:
        with _as_a_command():
            return int(_app()(arguments, exit_on_error=False) or 0)
    except CycloptsError:  # it has printed the cause
        return InputError.exit_code
    except GaugelineError as error:
        show_error(error)
        return error.exit_code
    except KeyboardInterrupt:
        show_error(Stopped("interrupted"))
        return Stopped.exit_code
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Stopped.exit_code


@contextmanager
def _as_a_command() -> Iterator[None]:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            # On Windows a redirected stream has a legacy encoding, in which Chinese would fail.
            stream.reconfigure(errors="replace", **({} if stream.isatty() else {"encoding": "utf-8"}))
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    # CI cancels a job with SIGTERM, which should keep what was answered just as Ctrl-C does.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
