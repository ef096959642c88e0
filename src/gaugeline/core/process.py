"""Signals and memory limits of the process.

Ctrl-C, SIGTERM and SIGHUP all raise KeyboardInterrupt, so that paid work is stored whichever of them arrives.

Under a limit on the address space (`ulimit -v`), glibc's 64 MB for each thread soon use it up, although little of that
is ever touched. The OpenBLAS that SciPy loads then retries its own allocation for ever.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from time import monotonic

# Wrappers such as `timeout` deliver one signal twice: to the process, and to its group.
DUPLICATE_SECONDS = 0.1


@contextmanager
def signals_as_interrupts(on_second: Callable[[], None] | None = None) -> Iterator[list[int]]:
    """Raise KeyboardInterrupt on each stop signal within the block, and yield the list of those received.

    A signal that the program ignores or handles itself is left alone.
    """
    received: list[int] = []
    latest = 0.0

    def interrupt(number: int, _: object) -> None:
        nonlocal latest
        # A closed terminal may send several hang-ups, which do not count as a second request to stop.
        if received and (signal.Signals(number).name == "SIGHUP" or monotonic() - latest < DUPLICATE_SECONDS):
            return
        received.append(number)
        latest = monotonic()
        if on_second and len(received) == 2:
            on_second()
        raise KeyboardInterrupt

    replaced = {}
    try:
        if threading.current_thread() is threading.main_thread():
            for number in (each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")):
                if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                    replaced[number] = signal.signal(number, interrupt)
        yield received
    finally:
        for number, handler in replaced.items():
            signal.signal(number, handler)


NEEDED_MB = 350  # for NumPy, SciPy, our other libraries and a few threads
RESERVE_MB = 40  # for one more stack, and then for storing what has arrived and reporting the error
_M_ARENA_MAX = -8  # from glibc's malloc.h


def _address_space_is_limited() -> bool:
    if sys.platform != "linux":
        return False
    import resource

    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY


@cache
def fit_address_space() -> None:
    """Adapt to a limit on the address space, or raise MemoryError if it is too low. Call it before threads start."""
    if not _address_space_is_limited():
        return
    import ctypes

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # other C libraries have no arenas
        mallopt(_M_ARENA_MAX, 1)
    if "scipy.special" not in sys.modules:
        _require_free(NEEDED_MB, "start")
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # each of its threads takes 40 MB
        import_module("scipy.special")


def check_room_for_a_thread() -> None:
    """Raise MemoryError well before the address space is full, since an event loop that cannot allocate hangs."""
    if _address_space_is_limited():
        _require_free(RESERVE_MB, "start another thread")


def _require_free(megabytes: int, purpose: str) -> None:
    import mmap

    try:
        mmap.mmap(-1, megabytes * 2**20).close()
    except OSError:
        raise MemoryError(f"Gaugeline needs {megabytes} MB of free address space to {purpose}") from None


def is_out_of_resources(error: BaseException) -> bool:
    """Return whether an exception says that memory or threads ran out."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_out_of_resources, error.exceptions))
    return isinstance(error, MemoryError) or any(
        words in str(error) for words in ("can't start new thread", "failed to map segment", "Cannot allocate memory")
    )
