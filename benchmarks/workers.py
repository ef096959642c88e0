"""Workers on one PostgreSQL: how they scale, whether limits hold, what a kill costs, and what they ask of the database.

python benchmarks/workers.py [scaling] [limits] [kills]

It starts a PostgreSQL server of its own, with the default settings, and takes about eight minutes. Linux only.
"""

import multiprocessing
import os
import random
import sys
import tempfile
import time
from bisect import bisect_left
from pathlib import Path

import psycopg

import gaugeline
from gaugeline.jobs.service import work

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.project import Project
from support.queue import Workers, own_postgres, queued_suite, register
from support.service import Reply, Service

CONCURRENCY, SECONDS_A_CALL = 8, 1
RPM, KILLS = 1200, 20


def submitted(project, service, cases, **limits):
    register(project, "app", service.target(limits=limits))
    return gaugeline.submit(queued_suite(project, cases, metrics={"correct": {"scorer": "contains"}})).id


def finish(job):
    ended = gaugeline.wait_for_job(job)
    assert ended.state == "done", ended.error
    return ended.runs[0]


def query(postgres, statement, *values):
    with psycopg.connect(postgres.url) as connection:
        return connection.execute(statement, values or None).fetchall()


def cpu_seconds(postgres):
    """Of the server and all its processes, also those that have ended."""
    pids = [postgres.pid, *Path(f"/proc/{postgres.pid}/task/{postgres.pid}/children").read_text().split()]
    try:
        states = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    except OSError:  # one ended just now
        return cpu_seconds(postgres)
    ticks = sum(int(count) for state in states for count in state[11:15])
    return ticks / os.sysconf("SC_CLK_TCK")


def scaling(project, postgres):
    cases, seconds = 1280, {}
    with (
        Service(lambda call: Reply(call.input, delay=SECONDS_A_CALL)) as service,
        Workers(project, "--concurrency", CONCURRENCY) as workers,
    ):
        for count in (1, 4):
            workers.start(count - len(workers.running))
            job = submitted(project, service, cases, concurrency=100, rpm=100_000)  # so both are booked in the store
            started, cpu = time.monotonic(), cpu_seconds(postgres)
            finish(job)
            seconds[count] = time.monotonic() - started
            first, last = service.calls[-cases].at - started, service.calls[-1].at + SECONDS_A_CALL - started
            least = cases * SECONDS_A_CALL / CONCURRENCY / count
            print(
                f"with {count}: calls from {first:.1f} to {last:.1f} s of {seconds[count]:.1f}; they need {least:.0f} s"
            )
        busy = (cpu_seconds(postgres) - cpu) / seconds[4] / 4
        clients = "SELECT count(*) - 1 FROM pg_stat_activity WHERE backend_type = 'client backend'"
        connections = query(postgres, clients)[0][0] / 4
        cpu = cpu_seconds(postgres)
        time.sleep(10)
        idle = (cpu_seconds(postgres) - cpu) / 10 / 4
    print(f"1 worker {seconds[1]:.1f} s, 4 workers {seconds[4]:.1f} s: {seconds[1] / seconds[4]:.2f}x (target 3.5x)")
    print(f"a worker at {cases / seconds[4] / 4:.0f} answers/s takes {busy:.1%} of a database core; idle {idle:.1%}")
    print(f"and {connections:.1f} connections. Half of each core carries {0.5 / busy:.0f} such workers,")
    print(f"and 80 of the default 100 connections carry {80 / connections:.0f}")


def limits(project, postgres):
    with Service(lambda call: Reply(call.input, delay=0.05)) as service, Workers(project) as workers:
        workers.start(4)
        finish(submitted(project, service, RPM * 7 // 6, concurrency=20, rpm=RPM))
        times = sorted(call.at for call in service.calls)
    for window in (60, 10):
        most = max(bisect_left(times, start + window) - index for index, start in enumerate(times))
        print(f"4 workers, busiest {window} s: {most} calls, {most / (RPM * window / 60) - 1:+.1%} (target under +5%)")


def kills(project, postgres):
    """These workers are forked from a process that has imported all they need, since so many are started."""
    forking = multiprocessing.get_context("forkserver")
    forking.set_forkserver_preload(["gaugeline.public", "gaugeline.jobs.worker", "scipy.special", "aiohttp"])

    def started():
        worker = forking.Process(target=work, kwargs={"concurrency": 4, "dead_after": 4}, daemon=True)
        worker.start()
        return worker

    def answered():
        return query(postgres, "SELECT count(*) FROM answers")[0][0]

    chance, cases, delay = random.Random(1), 1500, 1
    with Service(lambda call: Reply(f"{call.input} #{call.attempt}", delay=delay)) as service:
        job = submitted(project, service, cases, concurrency=100)
        living = [started() for _ in range(4)]
        try:
            for kill in range(KILLS):
                goal = answered() + chance.randint(10, 30)
                while answered() < goal:
                    assert len(service.calls) < cases, "the run ended before the kills did"
                    time.sleep(chance.uniform(0.1, 0.5))
                living.pop(chance.randrange(4)).kill()
                if kill == KILLS // 2:
                    postgres.stop()
                    time.sleep(2)
                    postgres.start()
                living.append(started())
            delay = 0.01  # the rest need not take long
            run = finish(job)
        finally:
            for worker in living:
                worker.kill()
    lines = project.answers(run.id)
    rows = [
        query(postgres, f"SELECT count(*) FROM {table} JOIN runs ON key = run_key WHERE id = %s", run.id)[0][0]
        for table in ("answers", "scores")
    ]
    own = {line["case_id"] for line in lines if line["output"].startswith(f"问题 {line['case_id'][1:]} #")}
    print(f"{KILLS} kills and a crash of PostgreSQL: {rows[0]} answers and {rows[1]} scores stored for {cases} cases,")
    print(f"{len(own)} cases have their own answer; {len(service.calls) - cases} calls were made again")
    assert rows == [cases, cases] and len(own) == cases


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, own_postgres() as server:
        os.environ["GAUGELINE_DB"] = server.url
        os.chdir(folder)
        for part in (scaling, limits, kills):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part(Project(Path(folder)), server)
                query(server, "DELETE FROM workers RETURNING id")  # the next part starts with none to wait for
                query(server, "DELETE FROM claims RETURNING worker")
