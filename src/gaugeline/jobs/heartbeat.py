"""A worker's heartbeat, and taking over from those whose heartbeat has stopped."""

import logging
import secrets
import socket
import threading
import time
from collections.abc import Callable

from gaugeline.core.errors import Stopped
from gaugeline.targets.shared_limits import WorkerQueries

BEAT_SECONDS = 1.0

log = logging.getLogger(__name__)


class Heartbeat:
    """On a thread, so that a busy event loop does not look like a dead process."""

    def __init__(self, workers: WorkerQueries, dead_after: float, take_over: Callable[[str], object]) -> None:
        self.id = f"{socket.gethostname()}-{secrets.token_hex(4)}"
        self.life = 0  # counts up each time that it is taken for dead
        self._workers, self._dead_after, self._take_over = workers, dead_after, take_over
        self._last = self._steady_since = time.monotonic()
        self._joined = workers.join(self.id)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_beating, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(2 * BEAT_SECONDS)

    def lives(self, life: int) -> bool:
        """Whether the work that it took in that life is still its own. After a long silence, blocks until it knows."""
        while life == self.life and time.monotonic() - self._last > self._dead_after:
            time.sleep(0.1)
        return life == self.life

    def _keep_beating(self) -> None:
        failing = False
        while not self._stopping.wait(min(BEAT_SECONDS, self._dead_after / 4)):
            try:
                self._beat()
                self._bury()
                failing = False
            except Exception as error:
                self._steady_since = time.monotonic()
                if not failing:
                    log.warning("waiting for the database: %s", error, exc_info=not isinstance(error, Stopped))
                failing = True

    def _beat(self) -> None:
        started = time.monotonic()
        if self._joined and not self._workers.beat(self.id):
            log.warning("this worker was silent for so long that others took over its work")
            self.life, self._joined = self.life + 1, False
        self._joined = self._joined or self._workers.join(self.id)
        if time.monotonic() - self._last > self._dead_after:
            self._steady_since = time.monotonic()
        self._last = started

    def _bury(self) -> None:
        """Silence counts only while we could be heard ourselves: after an outage, everyone has been silent."""
        steady = time.monotonic() - self._steady_since
        for worker, silence in self._workers.silence().items():
            if silence is None or min(silence, steady) > self._dead_after:
                log.info("taking over from worker %s", worker)
                self._workers.leave(worker)
                self._take_over(worker)
                self._workers.forget(worker)
