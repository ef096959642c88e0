"""The controller of `concurrency: auto`, in virtual time. Runs are sized for an ideal time of 30 s."""

from statistics import median

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gaugeline.targets.capacity import CapacityEstimator
from support.simulation import p95, simulate, steady, tenfold

CAPACITIES = [(1, 0.1), (2, 0.1), (10, 0.1), (48, 0.1), (200, 1)]


@pytest.mark.parametrize(("capacity", "seconds"), CAPACITIES)
def test_it_fills_a_service_that_queues_and_counts_no_queueing_as_latency(capacity, seconds):
    outcome = simulate(round(30 * capacity / seconds), capacity, steady(seconds))
    assert outcome.seconds < 1.12 * 30 and outcome.inflation < 2.02
    assert p95(outcome.counted) < 1.15 * seconds and len(outcome.counted) > len(outcome.answers) / 2


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(("capacity", "seconds"), CAPACITIES[1:])
def test_answers_that_vary_tenfold_do_not_mislead_it(capacity, seconds, streamed):
    cases = round(30 * capacity / seconds)
    outcomes = [simulate(cases, capacity, tenfold(seconds), seed=seed, streamed=streamed) for seed in (101, 102, 103)]
    assert max(outcome.seconds for outcome in outcomes) < 1.3 * 30
    assert median(outcome.inflation for outcome in outcomes) < 2


@pytest.mark.parametrize(("capacity", "seconds"), [(1, 0.1), (2, 0.1), (10, 0.1), (200, 1)])
def test_no_luck_in_the_first_calls_leads_it_far_astray(capacity, seconds):
    for seed in range(300, 340):
        outcome = simulate(min(300 * capacity, 600), capacity, tenfold(seconds), seed=seed)
        assert min(capacity, 20) / 2 <= outcome.limits[-1][1] <= 4 * capacity, seed


def test_it_finds_the_capacity_of_a_service_that_slows_all_calls_alike():
    outcome = simulate(3000, 10, steady(0.1), overload="share")
    assert outcome.limit_between(5, 30) == 10 and p95(outcome.counted) < 0.11


@pytest.mark.parametrize("capacity", [1, 7, 40])
@pytest.mark.parametrize("work", [steady(0.1), tenfold(0.1)])
def test_it_stays_just_under_a_ceiling_of_refusals(capacity, work):
    outcome = simulate(300 * capacity, capacity, work, overload="refuse")
    assert outcome.seconds < 1.2 * 30
    assert outcome.refused < max(0.03 * 300 * capacity, 30)


def test_a_short_queue_under_a_ceiling_is_not_counted_as_latency():
    outcome = simulate(3000, 10, steady(0.1), overload="refuse", waiting=6)
    assert outcome.seconds < 1.1 * 30 and p95(outcome.counted) < 0.11


@pytest.mark.parametrize("overload", ["queue", "refuse"])
def test_it_follows_a_capacity_that_falls_and_rises(overload):
    outcome = simulate(20_000, lambda now: 8 if 15 < now < 30 else 40, steady(0.1), overload=overload)
    assert [outcome.limit_between(start, start + 5) for start in (10, 25, 40)] == pytest.approx([40, 8, 40], rel=0.1)


def test_a_service_that_becomes_slower_at_any_load_keeps_its_concurrency_and_shows_it():
    outcome = simulate(6000, 20, lambda rng, now: 0.1 if now < 10 else 0.3)
    assert outcome.limit_between(20, 40) == pytest.approx(20, abs=1)
    assert sum(latency > 0.29 for latency in outcome.counted) > 0.6 * 4000


@pytest.mark.parametrize("cases", [5, 20, 200, 2000])
def test_the_slow_answers_of_a_service_with_room_are_not_left_out(cases):
    outcomes = [
        simulate(cases, 10_000, lambda rng, now: 2 if rng.random() < 0.1 else 0.2, seed=seed) for seed in range(10)
    ]
    slow = [above for outcome in outcomes for _, work, above in outcome.answers if work == 2]
    assert sum(slow) < 0.1 * len(slow)


@pytest.mark.parametrize("others", [0.1, 0.4])
def test_an_answers_own_latency_does_not_decide_whether_it_is_left_out(others):
    def marked(own):
        controller, now, number = CapacityEstimator(512), 0.0, 0
        while True:
            limit = controller.limit
            last, *rest = [controller.start(number + each, limit, now) for each in range(limit)]
            number, now = number + limit, now + (others if limit == 20 else 0.1)
            for flight in rest:
                controller.answered(flight, now - flight.started, now - flight.started, now)
            if limit == 20:
                return controller.answered(last, own, own, now)
            controller.answered(last, 0.1, 0.1, now)

    assert [marked(0.1), marked(50)] == [others > 0.1] * 2


def test_chance_refusals_do_not_drive_it_down():
    outcome = simulate(14_400, 48, steady(0.1), refuses=lambda rng, now: rng.random() < 0.05)
    assert outcome.seconds < 1.5 * 30


def test_a_limit_per_minute_is_used_up_each_minute():
    used = {}

    def refuses(rng, now):
        used[now // 60] = used.get(now // 60, 0) + 1
        return used[now // 60] > 1000

    outcome = simulate(4000, 10_000, steady(1), refuses=refuses)
    assert outcome.seconds < 3 * 60 + 20
    assert outcome.refused < 3 * (512 + 100)  # a minute costs one round of refusals, and one for each quiet second


def test_it_does_not_grow_while_rpm_holds_calls_back():
    outcome = simulate(5000, 10_000, steady(1), gap=1 / 30)
    assert max(limit for _, limit in outcome.limits) <= 4 * 31
    assert outcome.seconds < 1.05 * 5000 / 30


def test_instant_calls_stay_in_parallel_though_our_own_loop_is_their_queue():
    outcome = simulate(20_000, 1, steady(0.0002))
    assert 20 <= outcome.limit_between(1, 4) <= 100


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.integers(1, 700),
    st.sampled_from([0, 0.001, 0.1, 30]),
    st.sampled_from([steady, tenfold]),
    st.sampled_from(["queue", "refuse", "share"]),
    st.sampled_from([0, 0.05, 0.5]),
    st.integers(0, 1000),
)
def test_whatever_happens_the_limit_stays_in_range_and_every_case_is_asked(capacity, seconds, work, overload, p, seed):
    options = {"seed": seed, "overload": overload, "refuses": lambda rng, now: rng.random() < p}
    outcome = simulate(400, capacity, work(seconds), **options)
    assert len(outcome.answers) == 400 and all(1 <= limit <= 512 for _, limit in outcome.limits)


@pytest.mark.parametrize("cases", [5, 10, 30, 100])
@pytest.mark.parametrize("seconds", [0.1, 1])
@pytest.mark.parametrize("capacity", [1, 2, 3, 4, 5, 8])
def test_starting_at_five_does_not_decide_the_p95_of_a_short_run(capacity, seconds, cases):
    assert p95(simulate(cases, capacity, steady(seconds)).counted) < 1.15 * seconds


def test_slow_first_answers_are_not_taken_for_a_queue():
    works = iter([0.1, 0.1, 1, 1, 1])
    assert p95(simulate(5, 100, lambda rng, now: next(works)).counted) == 1


def test_under_one_call_in_twenty_waits_on_two_slots():
    assert simulate(600, 2, steady(0.1)).inflation < 1.5


@pytest.mark.parametrize(("work", "overload"), [(tenfold, "queue"), (steady, "share")])
@pytest.mark.parametrize("capacity", [2, 3, 4, 6, 8])
def test_probing_that_shows_only_afterwards_does_not_decide_p95(capacity, work, overload):
    outcomes = [simulate(300, capacity, work(1), seed=seed, overload=overload) for seed in range(500, 510)]
    assert sum(p95(each.counted) > 1.25 * p95([answer[1] for answer in each.answers]) for each in outcomes) <= 1


@pytest.mark.parametrize("capacity", [8, 10_000])
@pytest.mark.parametrize("since", [2, 3, 5])
def test_a_service_of_even_answers_that_turns_slow_while_the_load_grows_shows_as_slow(since, capacity):
    def turning(rng, now):
        return steady(1 if now < since else 3)(rng, now)

    outcomes = [simulate(300, capacity, turning, seed=seed) for seed in range(5)]
    assert median(p95(each.counted) / p95([answer[1] for answer in each.answers]) for each in outcomes) > 0.8
