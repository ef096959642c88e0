"""The command's entry point. Slow imports are deferred, so that Ctrl-C works at once and `--help` is quick."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Sequence

from gaugeline.core.process import fit_address_space, is_out_of_resources, signals_as_interrupts

CLEAN_UP_SECONDS = 3  # after a second interrupt


def program() -> int:
    """Run `main` as the `gaugeline` program, with signal handling and tuning that apply to the whole process."""
    received: list[int] = []
    try:
        with signals_as_interrupts(on_second=_exit_soon) as received:
            # A run makes many objects and few cycles. At the default threshold, collecting takes a fifth of its time.
            gc.set_threshold(50_000, 20, 100)
            os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")  # else idle threads spin for 0.1 s when NumPy loads
            fit_address_space()
            return main()
    except BaseException as error:
        if received:  # a library that is interrupted while it loads may raise anything
            print("error: interrupted", file=sys.stderr)
        elif is_out_of_resources(error):
            hint = "Raise `ulimit -v`, or lower limits.concurrency. `gaugeline resume` continues an unfinished run."
            print(f"error: out of memory or threads\n  {hint}", file=sys.stderr)
        else:
            raise
        return 1  # as for `Stopped`, which may not be loaded yet
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        gc.freeze()  # nothing is worth collecting on the way out


def _exit_soon() -> None:
    """Exit shortly after a second interrupt, even if cleaning up blocks, as it may on a locked store."""

    def leave() -> None:
        try:
            os.write(2, b"error: interrupted\n")
        finally:
            os._exit(1)

    timer = threading.Timer(CLEAN_UP_SECONDS, leave)
    timer.daemon = True
    timer.start()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code."""
    from cyclopts import CycloptsError

    from gaugeline.cli.commands import application
    from gaugeline.core.errors import GaugelineError, InputError, Location, Stopped
    from gaugeline.core.messages import as_flag, naming_options
    from gaugeline.ui.output import show_error

    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            # On Windows a redirected stream has a legacy encoding, in which Chinese would fail.
            stream.reconfigure(errors="replace", **({} if stream.isatty() else {"encoding": "utf-8"}))
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        with naming_options(as_flag):
            return int(application(arguments)(arguments, exit_on_error=False) or 0)
    except CycloptsError:  # it has printed the cause
        return InputError.exit_code
    except GaugelineError as error:
        show_error(error)
        return error.exit_code
    except KeyboardInterrupt:
        show_error(Stopped("interrupted", code="interrupted"))
        return Stopped.exit_code
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Stopped.exit_code
    except OSError as error:
        if not error.filename:
            raise
        show_error(InputError("{cause}", code="os_error", cause=error.strerror, where=Location(error.filename)))
        return InputError.exit_code
