"""Writes the audit log, without slowing pages down or filling it with repeated reads."""

import logging
import re
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Lock
from weakref import WeakKeyDictionary

from gaugeline.auth.models import Event
from gaugeline.auth.queries import SECRET_PATTERN, AuditLogQueries, UserQueries
from gaugeline.core.jsonio import storable
from gaugeline.core.keys import KeyHider
from gaugeline.db.database import Database
from gaugeline.db.store import Store

QUIET_SECONDS = 300  # the same read or refusal is recorded once in this time
MAX_WAIT_SECONDS = 0.25  # for the record of a read, which on SQLite may be queued behind a large import
MAX_REMEMBERED = 10_000
MAX_SUBJECT = 200  # characters, for each of an event's subjects
MAX_SUBJECTS = 200

_recent: WeakKeyDictionary[Database, dict[str, float]] = WeakKeyDictionary()
_lock = Lock()
_writer = ThreadPoolExecutor(1, "audit")


def describe_subjects(subjects: Iterable[object]) -> str:
    """Return an event's subjects as one line, without secrets. A run object is skipped, since its lookup logs it."""
    texts = (str(each) for each in subjects if each is not None and not hasattr(each, "id"))
    hide = KeyHider()
    hidden = (re.sub(SECRET_PATTERN, "[a token]", hide(text)) for text in list(dict.fromkeys(texts))[:MAX_SUBJECTS])
    return ", ".join(" ".join(storable(text[:MAX_SUBJECT]).split()) for text in hidden if text)


def record(store: Store, event: Event, *, changes: bool) -> None:
    """Log an event. Changes are always logged; reads and refusals only where the store has accounts."""
    if not store.database.opened and event.outcome != "refused":  # the function worked on files alone
        return
    if store.database.read_only:  # it can still be read and exported
        return
    if changes:
        AuditLogQueries.of(store).add(event)
        return
    event_key = event.model_dump_json(exclude={"at"})
    repeatable = not (event.action.endswith(".export") and event.outcome == "done")
    # Reads are not logged on a single-user store.
    if not UserQueries.of(store).any() or (repeatable and not _is_first_recently(store.database, event_key)):
        return
    if not store.served:  # without the thread, which a forked process would wait for in vain
        _add(store, event, event_key)
        return
    with suppress(TimeoutError):  # it is written as soon as the store is free
        _writer.submit(_add, store, event, event_key).result(MAX_WAIT_SECONDS)


def _add(store: Store, event: Event, event_key: str) -> None:
    try:
        AuditLogQueries.of(store).add(event)
    except Exception:
        if store.served:  # the request may have finished already
            logging.getLogger("gaugeline").error("the audit log could not record %s by %s", event.action, event.actor)
        with _lock:
            _recent.get(store.database, {}).pop(event_key, None)
        raise


def _is_first_recently(database: Database, event_key: str) -> bool:
    now = time.monotonic()
    with _lock:
        recent = _recent.setdefault(database, {})
        if recent.get(event_key, now) > now:
            return False
        if len(recent) >= MAX_REMEMBERED:
            recent.clear()
        recent[event_key] = now + QUIET_SECONDS
    return True
