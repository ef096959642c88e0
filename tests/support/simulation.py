"""A service and a runner in virtual time, around the real controller of `concurrency: auto`."""

import heapq
import random
from collections import deque
from dataclasses import dataclass, field
from itertools import count

from gaugeline.targets.capacity import CapacityEstimator
from gaugeline.targets.overload import OverloadDetector


def steady(seconds):
    return lambda rng, now: seconds * rng.uniform(0.99, 1.01)


def tenfold(seconds):
    """Log-uniform, with that mean."""
    return lambda rng, now: seconds * 10 ** rng.random() / 3.909


def p95(values):
    return sorted(values)[int(0.95 * len(values))]


@dataclass
class Outcome:
    seconds: float = 0
    refused: int = 0
    answers: list = field(default_factory=list)  # of (latency, time at work, above capacity)
    limits: list = field(default_factory=list)  # of (time, limit)

    @property
    def inflation(self):
        """Of P95 over all answers, marked or not."""
        return p95([each[0] for each in self.answers]) / p95([each[1] for each in self.answers])

    @property
    def counted(self):
        return [latency for latency, _, above in self.answers if not above]

    def limit_between(self, start, end):
        limits = sorted(limit for at, limit in self.limits if start <= at < end)
        return limits[len(limits) // 2]


def simulate(cases, capacity, work, *, seed=0, overload="queue", streamed=False, refuses=None, gap=0, waiting=0):
    """`overload` is queue, share, or refuse (once so many are `waiting`).

    `refuses(rng, now)` adds 429s, and `gap` spaces our calls as `rpm` would.
    """
    rng, controller, outcome = random.Random(seed), CapacityEstimator(512), Outcome()
    detector = OverloadDetector()
    room = capacity if callable(capacity) else lambda now: capacity
    events, order, numbers, queue = [], count(), count(), deque()
    now = next_call = in_flight = at_work = 0

    def later(seconds, action, *arguments):
        heapq.heappush(events, (now + seconds, next(order), action, arguments))

    def send():
        nonlocal cases, in_flight, next_call
        while cases and in_flight < controller.limit and now >= next_call:
            cases, in_flight = cases - 1, in_flight + 1
            flight = controller.start(next(numbers), in_flight, now)
            if (refuses and refuses(rng, now)) or (
                overload == "refuse" and at_work + len(queue) >= room(now) + waiting
            ):
                later(0.002, refuse, flight)
            else:
                queue.append(flight)
                serve()
            if gap:
                next_call = now + gap
                later(gap, send)

    def serve():
        nonlocal at_work
        while queue and (overload == "share" or at_work < room(now)):
            at_work += 1
            seconds = work(rng, now)
            taken = seconds * max(at_work / room(now), 1) if overload == "share" else seconds
            later(taken, finish, queue.popleft(), seconds, taken)

    def finish(flight, seconds, taken):
        nonlocal at_work, in_flight
        at_work, in_flight = at_work - 1, in_flight - 1
        latency = now - flight.started
        first_token = latency - taken + min(taken, 0.02) if streamed else latency
        above = controller.answered(flight, first_token, latency, now)
        detector.add(len(outcome.answers), flight.concurrency, latency, above, now)
        outcome.answers.append((latency, seconds, above))
        outcome.limits.append((now, controller.limit))
        outcome.seconds = now
        serve()

    def refuse(flight):
        nonlocal in_flight
        in_flight -= 1
        outcome.refused += 1
        controller.dropped(flight)
        if controller.refused(flight, in_flight) and not in_flight:
            close(1)
        later(0.5, retry)

    def close(seconds):
        nonlocal next_call
        next_call = now + seconds
        later(seconds, send)

    def retry():
        nonlocal cases
        cases += 1

    send()
    while events:
        now, _, action, arguments = heapq.heappop(events)
        action(*arguments)
        send()
    for index in detector.overloaded():
        outcome.answers[index] = (*outcome.answers[index][:2], True)
    return outcome
