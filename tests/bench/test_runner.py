"""Checking, interleaving and failures, with clocks that report made-up times."""

import hashlib
import os
import threading
import time

import pytest

from interop.bench import timing
from interop.bench.results import OURS, Row
from interop.bench.runner import measure, measure_all
from interop.bench.trials import Entry, Trial


def entry(statement, seconds=1.0, **names):
    def clock(loop, count):
        loop(count)
        return seconds * count

    return lambda: Entry(statement, names, lambda result: result == 42, clock)


def trial(**entries):
    return Trial(Row("compact", "test", 1, 1), lambda: entries)


def test_contenders_are_checked_first_and_then_take_turns():
    log = []
    entries = {name: entry(f"log.append({name!r}) or 42", log=log) for name in "abc"}
    measure(trial(**entries), seconds=0)
    assert "".join(log) == "abc" + "abc" + "bca" + "cab"


def test_short_calls_are_timed_in_bulk_and_reported_singly():
    log = []
    row = measure(trial(a=entry("log.append(0) or 42", seconds=1e-6, log=log)), seconds=0)
    assert row.timings["a"].seconds == pytest.approx([1e-6] * 3)
    assert len(log) > 3000


def test_a_contender_that_fails_is_recorded_and_the_others_go_on():
    row = measure(
        trial(
            wrong=entry("41"),
            raises=entry("1 / 0"),
            unbuilt=lambda: {}["data"],
            later=entry("answers.pop()", answers=[42, 42]),
            right=entry("42"),
        ),
        seconds=0,
    )
    assert list(row.timings) == ["right"]
    assert row.failures == {
        "wrong": "wrong result",
        "raises": "ZeroDivisionError: division by zero",
        "unbuilt": "KeyError: 'data'",
        "later": "IndexError: pop from empty list",
    }


def test_a_trial_that_cannot_be_set_up_counts_against_interop():
    row = measure(Trial(Row("compact", "test", 1, 1), lambda: 1 / 0), seconds=0)
    assert "ZeroDivisionError" in row.failures[OURS]


def test_a_budget_ends_the_run():
    trials = [trial(a=entry("sleep(0.01) or 42", sleep=time.sleep)) for _ in range(50)]
    assert len(list(measure_all(trials, seed=0, budget=0.1))) <= 3


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="needs Linux's list of threads")
def test_settling_waits_for_a_busy_thread(monkeypatch):
    monkeypatch.setattr(timing, "_LONGEST_SPIN", 30)
    # Hashing runs without the GIL.
    worker = threading.Thread(target=hashlib.pbkdf2_hmac, args=("sha256", b"", b"", 1_000_000))
    at_start = time.process_time()
    worker.start()
    time.sleep(0.01)
    timing.settle()
    settled = time.process_time()
    worker.join()
    assert time.process_time() - settled < settled - at_start
