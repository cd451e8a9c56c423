"""Prefixes that no envelope knows."""

import re

import pytest

from tests.disguises import ENVELOPES, MARGINS, each_line
from tests.logs import NO_CACHE, cause, logged, record, start, traceback
from vllm_triage.read.header import line_start
from vllm_triage.repair.envelopes import Peeler
from vllm_triage.repair.margins import LoggingPrefix
from vllm_triage.session import Session

ALONE = traceback(NO_CACHE, "run_engine_core", "profile")


def peeled(text):
    peeler = Peeler()
    return [peeler.peel(line).text for line in text.splitlines()]


@pytest.mark.parametrize("margin", MARGINS)
@pytest.mark.parametrize("live", [False, True])
def test_a_traceback_alone_is_read_behind_any_prefix(margin, live):
    session = Session(live=live)
    session.feed(MARGINS[margin](ALONE).encode())
    assert session.finish().runs[-1].root_cause.message == NO_CACHE


def test_a_prefix_may_first_come_late_in_a_log():
    text = start() + "more\n" * 600 + MARGINS["loguru"](ALONE)
    assert cause(text).message == NO_CACHE


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("[stdout] ", "[stderr] "),
        ("[INFO ] app: ", "[ERROR] app: "),
        ("10:00:09 INFO     ", "10:00:10 WARNING  "),
        ("Mar 9 app[99]: ", "Apr 10 app[100]: "),
    ],
)
def test_a_prefix_may_vary(first, later):
    text = each_line(first + "{line}")(start()) + later + "  text"
    assert peeled(text)[-1] == "  text"


@pytest.mark.parametrize(
    "text",
    [
        "EngineCore hit an exception: Traceback (most recent call last):\n" * 3,
        'ValueError: {"message": "no"}\n' * 4,
        '  |   File "/vllm/a.py", line 1, in f\n' * 3,
        "Loading:  40%|##  | 2/5 (EngineCore pid=70) hello\n" * 3,
        "23.50 GiB is free\n",
        "INFO | hello\n",
    ],
)
def test_the_start_of_a_message_is_no_prefix(text):
    assert peeled(text) == text.splitlines()


def test_a_prefix_of_one_letter_takes_no_words_start():
    assert peeled(MARGINS["pytest"](ALONE) + "Exception: no")[-1] == "Exception: no"


def test_a_builds_indented_traceback_is_read():
    assert cause(ENVELOPES["buildkit"](each_line("      {line}")(ALONE))).message == NO_CACHE


@pytest.mark.parametrize("prefix", ["[prefill] ", "node1-"])
def test_a_logging_prefix_behind_the_process_leaves_each_record_its_process(prefix):
    text = start() + logged("Worker_TP1 pid=9", "WorkerProc failed to start.", NO_CACHE)
    prefixed = re.sub(r"(?=(?:INFO|ERROR) \d)", prefix, text)
    assert cause(prefixed) == cause(text)


@pytest.mark.parametrize(
    "unfinished", ["    raise", "Loading: 10%|# | 1/10", "Traceback (most recent call last):"]
)
def test_a_line_that_is_often_glued_to_a_record_is_no_logging_prefix(unfinished):
    line = f"(Worker pid=9) {unfinished}" + record(None, "Failed.", "ERROR")
    prefix = LoggingPrefix()
    assert [prefix.strip(line_start(line)) for _ in range(3)] == [line] * 3
