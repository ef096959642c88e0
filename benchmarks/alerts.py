"""How often an alert on production scores is false, and how soon a true one comes, on simulated traffic."""

import numpy as np

from gaugeline.lib.stats.sequential import detect_drop, level_for

METRICS, DAYS, A_DAY = 5, 30, 240
chance = np.random.default_rng(1)


def alerts(rates, looks_a_day=1, graded=False):
    """The days on which one metric alerts, counted from the end of a month that came before."""
    rates = np.repeat(rates, A_DAY)
    values = chance.beta(4 * rates, 4 * (1 - rates)) if graded else (chance.random(len(rates)) < rates).astype(float)
    start, days, step = 0, [], A_DAY // looks_a_day
    for end in range(DAYS * A_DAY + step, len(values) + 1, step):
        if fall := detect_drop(values[start:end], level_for(1 / looks_a_day, METRICS)):
            start = end - fall.recent // 2
            days.append(end / A_DAY - DAYS)
    return days


def false_alarms(title, months, rates, **options):
    count = sum(len(alerts(rates(), **options)) for _ in range(months * METRICS))
    print(f"{title:44} {count / months:.3f} false alerts a month in {months} months (target: at most 0.1)")


def power(title, after, trials=200, before=0.9, **options):
    found = [alerts(np.append(np.full(DAYS, before), after), **options) for _ in range(trials)]
    first = np.array([each[0] if each else np.inf for each in found])
    caught = ", ".join(f"{np.mean(first <= days):.0%} in {days} d" for days in (1, 3, 7, 30))
    print(f"{title:44} caught {caught}; again in {np.mean([len(each) > 1 for each in found]):.0%}")


if __name__ == "__main__":
    print(f"{METRICS} metrics, {A_DAY} traces a day")
    for rate in (0.5, 0.9, 0.99):
        false_alarms(f"steady at {100 * rate:g}, scored daily", 100, lambda rate=rate: np.full(2 * DAYS, rate))
    false_alarms("steady at 90, scored hourly", 20, lambda: np.full(2 * DAYS, 0.9), looks_a_day=24)
    false_alarms("90, wobbling by 2 points from day to day", 100, lambda: chance.normal(0.9, 0.02, 2 * DAYS))
    for drop in (20, 10, 5, 3):
        power(f"90 falls by {drop}", np.full(DAYS, 0.9 - drop / 100))
    power("90 falls by 20, scored hourly", np.full(DAYS, 0.7), 30, looks_a_day=24)
    power("99 falls by 3", np.full(DAYS, 0.96), before=0.99)
    power("90 slides by 0.2 a day", 0.9 - 0.002 * np.arange(1, DAYS + 1))
    power("a graded 80 falls by 5", np.full(DAYS, 0.75), before=0.8, graded=True)
