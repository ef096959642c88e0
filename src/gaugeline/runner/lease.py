"""Keeps two processes from paying for the same run."""

import asyncio
import secrets
import threading
from contextlib import suppress
from typing import Self

from gaugeline.core.errors import InputError, Stopped
from gaugeline.core.run import Run
from gaugeline.store import Store

BEAT_SECONDS = 0.5
SILENT_BEATS = 6  # a holder that misses this many is dead


class Lease:
    """A live holder is told by its heartbeat moving, which needs neither process ids nor clocks that agree."""

    def __init__(self, store: Store, run: Run) -> None:
        self._runs, self._run = store.runs, run
        self._token = secrets.token_hex(8)
        self._released = threading.Event()
        # A thread, so that a user's function that blocks the event loop does not look like a dead process.
        self._heart = threading.Thread(target=self._beat, daemon=True)
        self.lost = False

    async def __aenter__(self) -> Self:
        holder, beat = self._runs.worker(self._run)
        for _ in range(SILENT_BEATS if holder else 0):
            await asyncio.sleep(BEAT_SECONDS)
            if self._runs.worker(self._run) != (holder, beat):
                raise self._taken()
        if not self._runs.hand_over(self._run, holder, self._token):
            raise self._taken()
        self._heart.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._released.set()
        self._heart.join()
        with suppress(Stopped):  # a store that cannot be written to has been reported already
            self._runs.hand_over(self._run, self._token, None)

    def _beat(self) -> None:
        while not self.lost and not self._released.wait(BEAT_SECONDS):
            with suppress(Stopped):
                self.lost = not self._runs.hand_over(self._run, self._token, self._token)

    def _taken(self) -> InputError:
        return InputError(f"another process is working on run {self._run.label}", hint="Wait for it, or stop it.")
