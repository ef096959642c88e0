from support.service import Reply, Service

HEAVY = """
import time
def score(case, answer):
    with open("scored.log", "a") as log:
        print(time.time(), file=log)
    end = time.thread_time() + 0.02
    while time.thread_time() < end:
        pass
    return True
"""


def test_heavy_scoring_waits_for_the_calls_to_end(project):
    project.cases([{"input": f"q{n}"} for n in range(40)])
    project.write("heavy.py", HEAVY)
    log = project.write("scored.log", "")
    scored_by_then = []

    def reply(call):
        scored_by_then.append(len(log.read_text().split()))
        return Reply("x", delay=0.03)

    with Service(reply) as service:
        metrics = {"heavy": {"scorer": "python", "function": "heavy.py:score"}}
        project.suite(targets={"m": service.target(limits={"concurrency": 1})}, metrics=metrics)
        run = project.cli("run", "suite.yaml", "--json").run
    assert 1 <= scored_by_then[-1] <= 4
    assert (run["metrics"]["heavy"]["scored"], len(log.read_text().split())) == (40, 40)


def test_slow_scoring_does_not_hold_up_the_calls(project):
    project.cases([{"input": f"q{n}"} for n in range(2600)])
    project.write(
        "app.py",
        """
        import threading
        asked, all_asked = set(), threading.Event()
        async def answer(case):
            asked.add(case.id)
            if len(asked) == 2600:
                all_asked.set()
            return "x"
        def score(case, answer):
            waited = all_asked.wait(30)
            all_asked.set()
            return waited
        """,
    )
    targets = {"app": {"provider": "python", "function": "app.py:answer"}}
    project.suite(targets=targets, metrics={"slow": {"scorer": "python", "function": "app.py:score"}})
    slow = project.cli("run", "suite.yaml", "--json").run["metrics"]["slow"]
    assert (slow["score"], slow["scored"]) == (100, 2600)
