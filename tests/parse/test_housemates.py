"""Servers that write to one log at once, with no label on their lines."""

import re
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.logs import (
    ANSWERED,
    API,
    ENGINE,
    NO_CACHE,
    OFFLINE,
    OOM,
    READY,
    WRAPPER,
    access,
    crash,
    failed_start,
    logged,
    record,
    stack,
    start,
    statistics,
)
from vllm_triage import analyze_text, limits
from vllm_triage.parse.parser import LogParser
from vllm_triage.session import Session

BAD_LENGTH = "ValueError: max_num_batched_tokens (1) is smaller than max_model_len (9)."
LAUNCH = ("/venv/bin/vllm <module>", "vllm/entrypoints/cli/serve.py cmd")
LISTENS = record(API, "Starting vLLM server on http://0.0.0.0:8000", time="10:00:40")
UP = LISTENS + READY + ANSWERED
WORKS = statistics(9, 1, time="12:00:00") + ANSWERED
OPENS = "".join(start().splitlines(keepends=True)[:2])
BUILDS = start().removeprefix(OPENS)
ENGINE_FAILS = logged(ENGINE, "EngineCore failed to start.", NO_CACHE, "run_engine_core")
FORMS = {
    "one-file": lambda server, pid, line: line,
    "journal": lambda server, pid, line: f"Mar 02 10:00:00 gpu-1 vllm[{pid}]: {line}",
    "journal-of-containers": lambda server, pid, line: (
        f"Mar 02 10:00:00 gpu-1 docker[{9_000 + server}]: "
        + re.sub(r"pid=(\d+)", lambda found: f"pid={int(found[1]) % 100}", line)
    ),
}
each_form = pytest.mark.parametrize("form", FORMS)


def shared(*turns, form="one-file", ports=(8000, 8001, 8002), models="mmm"):
    """Each turn is a server's number and its text, in which its pids are those of `tests.logs`."""
    lines = []
    for server, text in turns:
        base = 100 * (server + 1)
        text = re.sub(r"pid=(\d+)", lambda found, base=base: f"pid={base + int(found[1])}", text)
        text = text.replace("args: {", f"args: {{'port': {ports[server]}, ")
        for line in text.replace("acme/m", f"acme/{models[server]}").splitlines(keepends=True):
            pid = re.search(r"pid=(\d+)", line)
            lines.append(FORMS[form](server, pid[1] if pid else base + 1, line))
    return "".join(lines)


def verdicts(text, **options):
    session = Session(**options)
    session.feed(text.encode())
    runs = session.finish().runs
    return [(run.container, run.outcome, run.root_cause and run.root_cause.message) for run in runs]


def one_fails(victim, outcome, error):
    return [(f"port {8001 - victim}", "healthy", None), (f"port {8000 + victim}", outcome, error)]


@each_form
@pytest.mark.parametrize("victim", [0, 1])
@given(st.data())
@settings(max_examples=20, deadline=None)
def test_a_failed_start_is_found_however_two_starts_mix(form, victim, data):
    texts = {victim: failed_start(), 1 - victim: start() + UP}
    left = {server: text.splitlines(keepends=True) for server, text in texts.items()}
    turns = [(server, left[server].pop(0)) for server in (0, 1, 0, 1)]
    order = data.draw(st.permutations([server for server in left for _ in left[server]]))
    turns += [(server, left[server].pop(0)) for server in order]
    assert verdicts(shared(*turns, form=form)) == one_fails(victim, "startup_failure", NO_CACHE)


@each_form
@pytest.mark.parametrize("victim", [0, 1])
@pytest.mark.parametrize("gap", [1, 40], ids=["at-once", "past-the-hindsight"])
def test_a_crash_is_not_excused_by_the_other_servers_answers(monkeypatch, form, victim, gap):
    monkeypatch.setattr(limits, "HINDSIGHT_LINES", 30)
    # Nothing shows that the engines came up in the other order.
    starts = [(0, OPENS), (1, OPENS), (1, BUILDS), (0, BUILDS), (0, UP), (1, UP + ANSWERED * gap)]
    text = shared(*starts, (victim, crash()), (1 - victim, WORKS), form=form)
    assert verdicts(text) == one_fails(victim, "runtime_crash", OOM)


def test_an_engine_goes_to_the_server_whose_model_it_names():
    cache = record(ENGINE, "GPU KV cache size: 4,096 tokens")
    turns = [(0, OPENS), (1, OPENS), (1, BUILDS + cache), (0, UP), (1, UP)]
    runs = analyze_text(shared(*turns, models="ab")).runs
    assert [[process.pid for process in run.processes] for run in runs] == [[101], [201, 270]]


@each_form
@pytest.mark.parametrize("victim", [0, 1])
def test_a_traceback_without_a_prefix_is_of_the_server_that_fell_silent(form, victim):
    dies, lives = (victim, stack(BAD_LENGTH, *LAUNCH)), (1 - victim, BUILDS + UP)
    text = shared((0, OPENS), (1, OPENS), dies, lives, form=form)
    assert verdicts(text) == one_fails(victim, "startup_failure", BAD_LENGTH)


def test_a_traceback_without_a_prefix_stays_whole_between_another_servers_lines():
    lines = stack(WRAPPER, *LAUNCH).splitlines(keepends=True)
    chatter = [turn for line in lines for turn in ((0, line), (1, record(API, "Using max model")))]
    text = shared((0, OPENS), (1, OPENS), (0, BUILDS + ENGINE_FAILS), *chatter, (1, BUILDS + UP))
    assert verdicts(text) == one_fails(0, "startup_failure", NO_CACHE)


def test_an_answer_without_a_prefix_excuses_no_engines_last_word():
    last_word = logged(ENGINE, "Error in step.", OOM, "step", time="11:00:00")
    answer = access("POST /v1/completions", 200, None)
    turns = [(0, start() + UP), (1, start() + UP), (0, statistics(9, 1) + last_word), (1, answer)]
    assert verdicts(shared(*turns)) == one_fails(0, "runtime_crash", OOM)


def test_a_shells_notice_is_of_the_server_with_its_pid():
    notice = "run.sh: line 9: 101 Killed                  vllm serve acme/m"
    turns = [(0, OPENS), (1, start()), (0, BUILDS + UP), (1, UP + notice + "\n")]
    assert [v[:2] for v in verdicts(shared(*turns))] == [
        ("port 8001", "healthy"),
        ("port 8000", "runtime_crash"),
    ]


@each_form
def test_a_server_that_was_idle_for_long_can_still_crash(monkeypatch, form):
    monkeypatch.setattr(limits, "HINDSIGHT_LINES", 30)
    turns = [(0, start() + UP), (1, start() + UP + ANSWERED * 40), (0, crash()), (1, WORKS)]
    assert verdicts(shared(*turns, form=form))[-2:] == one_fails(0, "runtime_crash", OOM)


@each_form
def test_two_servers_are_told_apart_in_a_tail(form):
    turns = [(0, ANSWERED), (1, ANSWERED), (0, crash()), (1, WORKS)]
    assert [v[1:] for v in verdicts(shared(*turns, form=form))] == [
        ("healthy", None),
        ("runtime_crash", OOM),
    ]


@pytest.mark.parametrize(("port", "outcome"), [(8000, "healthy"), (8002, "runtime_crash")])
def test_only_a_start_on_its_port_replaces_one_of_several_servers(port, outcome):
    both = [(0, OPENS), (1, start() + UP), (0, BUILDS + UP + crash())]
    text = shared(*both, (2, start("11:30:00") + UP), (1, WORKS), ports=(8000, 8001, port))
    assert analyze_text(text).outcome == outcome


@each_form
@pytest.mark.parametrize("first", [OPENS, start(), start() + UP, failed_start()])
def test_a_server_that_never_writes_again_was_restarted(form, first):
    found = verdicts(shared((0, first), (1, start("11:00:00") + UP), form=form))
    assert ([container for container, _, _ in found], found[-1][1]) == ([None, None], "healthy")


@pytest.mark.parametrize(
    ("port", "time", "are_two"),
    [(8001, "10:01:00", True), (8000, "10:00:01", True), (8000, "10:01:00", False)],
)
def test_a_start_that_follows_at_once_or_soon_on_another_port_is_no_restart(port, time, are_two):
    text = shared((0, OPENS), (1, start(time) + UP), ports=(8000, port))
    assert analyze_text(text).outcome == ("incomplete" if are_two else "healthy")


def test_workers_that_meet_at_one_address_stay_together():
    meets = "world_size=2 rank={} local_rank=0 distributed_init_method=tcp://127.0.0.1:5647"
    workers = [f"Worker pid={pid}" for pid in (80, 81)]
    met = "".join(record(worker, meets.format(rank)) for rank, worker in enumerate(workers))
    fail = "".join(logged(w, "WorkerProc failed to start.", OOM, "worker_main") for w in workers)
    text = shared((0, OPENS), (1, OPENS), (0, met + fail), (1, BUILDS))
    runs = analyze_text(text).runs
    assert [(run.container, run.outcome) for run in runs] == [
        ("port 8001", "incomplete"),
        ("port 8000", "startup_failure"),
    ]


def test_an_engine_does_not_go_to_a_server_that_has_lost_its_own():
    other = BUILDS.replace("EngineCore", "EngineCore_DP0").replace("acme/m", "/cache/m")
    text = shared(
        (0, OPENS), (1, OPENS), (0, BUILDS + ENGINE_FAILS + record(API, "Bye")), (1, other)
    )
    assert [[p.pid for p in run.processes] for run in analyze_text(text).runs] == [
        [201, 270],
        [101, 170],
    ]


def test_an_engine_does_not_go_to_a_server_that_is_silent_since_a_death():
    dies, lives = (0, stack(BAD_LENGTH, *LAUNCH)), (1, record(API, "Using max model"))
    text = shared((0, OPENS), (1, OPENS), dies, lives, (1, BUILDS + READY.replace(f"({API}) ", "")))
    runs = analyze_text(text).runs
    assert [[p.pid for p in run.processes if p.pid] for run in runs] == [[201, 270], [101]]


@each_form
def test_a_snapshot_reads_the_held_lines_and_decides_nothing_for_good(form):
    turns = [(0, start() + UP), (1, start("10:30:00") + UP), (0, crash()), (1, WORKS)]
    session, outcomes = Session(live=True), []
    for turn in turns:
        session.feed(shared(turn, form=form).encode())
        outcomes.append([(run.container, run.outcome) for run in session.snapshot().runs])
    assert outcomes[1] == [(None, "healthy")] * 2
    assert outcomes[3] == [("port 8001", "healthy"), ("port 8000", "runtime_crash")]
    assert session.finish().runs == analyze_text(shared(*turns, form=form)).runs


def test_a_later_start_may_get_an_earlier_ones_pid():
    logo = record(API, " █     █", time="12:00:00")
    text = shared((0, start()), (1, start("11:00:00")), (0, logo + start("12:00:00") + READY))
    assert [v[:2] for v in verdicts(text)] == [*[(None, "incomplete")] * 2, (None, "healthy")]


def test_two_servers_that_are_pasted_twice_count_once():
    text = shared((0, OPENS), (1, OPENS), (0, BUILDS + UP), (1, BUILDS + UP), (0, crash()))
    assert verdicts(text + text) == one_fails(0, "runtime_crash", OOM)


def test_stderr_below_stdout_makes_no_second_server_of_a_restart():
    died = "".join(f"({API}) {line}\n" for line in stack(BAD_LENGTH, *LAUNCH).splitlines())
    text = shared((0, OPENS), (1, start("11:00:00") + LISTENS), (0, died), (1, READY))
    assert {container for container, _, _ in verdicts(text)} == {None}


def test_servers_that_want_one_port_are_called_by_their_pids():
    text = shared((0, OPENS), (1, start()), (0, BUILDS + UP), (1, UP), ports=(8000, 8000))
    assert [container for container, _, _ in verdicts(text)] == ["pid 101", "pid 201"]


def test_the_fixed_command_is_that_of_the_server_that_failed():
    turns = [(0, OPENS), (1, OPENS), (0, failed_start().removeprefix(OPENS)), (1, BUILDS + UP)]
    run = analyze_text(shared(*turns, models="ab")).runs[-1]
    assert next(fix.command for fix in run.fixes if fix.command).startswith(
        "vllm serve acme/a --port 8000"
    )


@each_form
def test_skipping_changes_no_servers_verdict(monkeypatch, form):
    monkeypatch.setattr(limits, "HINDSIGHT_LINES", 100)
    busy = [(number % 2, ANSWERED) for number in range(3_000)]
    turns = [(0, OPENS), (1, start() + UP), (0, BUILDS + UP), *busy, (0, crash())]
    text = shared(*turns, (1, ANSWERED * 900), form=form)
    expected = one_fails(0, "runtime_crash", OOM)
    assert verdicts(text, skipping="off") == verdicts(text, skipping="portable") == expected


@pytest.mark.parametrize("victim", [0, 1])
@pytest.mark.parametrize(("time", "outcome"), [("10:00:05", "startup_failure"), ("17:00:00", "healthy")])  # fmt: skip
def test_a_script_that_failed_is_not_saved_by_one_that_started_with_it(victim, time, outcome):
    opening, loaded = OFFLINE.splitlines(keepends=True)
    fails = ENGINE_FAILS + stack(WRAPPER, "/w/run.py <module>", "vllm/entrypoints/llm.py __init__")
    works = loaded + record(None, "Supported_tasks: ['generate']")
    turns = [(0, opening), (1, opening.replace("10:00:00", time)), (victim, fails)]
    assert analyze_text(shared(*turns, (1 - victim, works))).outcome == outcome


PIECES = [
    *(OPENS, BUILDS, UP, WORKS, ENGINE_FAILS, crash(), stack(WRAPPER, *LAUNCH), "Killed\n"),
    *("Process EngineCore:\n" + stack(OOM, "vllm/a.py f"), access("POST /v1/completions", 500, None)),
]  # fmt: skip


@each_form
@given(
    turns=st.lists(st.tuples(st.integers(0, 2), st.sampled_from(PIECES)), max_size=25),
    hindsight=st.sampled_from([1, 7, 10_000]),
    processes=st.sampled_from([4, 1_024]),
)
@settings(max_examples=60, deadline=None)
def test_every_line_is_read_once_and_in_order(form, turns, hindsight, processes):
    text, heard = shared(*turns, form=form), []
    observer = SimpleNamespace(line=lambda _run, _author, line: heard.append(line))
    with patch.multiple(limits, HINDSIGHT_LINES=hindsight, PROCESSES=processes):
        parser = LogParser("-", lambda _run: None, observer=observer)
        parser.feed(text.splitlines(), 1)
        parser.finish()
    bodies = re.sub(r"(?m)^(?:Mar .*?\]: )?(?:\(\w+ pid=\d+\) )?", "", text)
    # Lines of one length may be joined as wrapped ones.
    assert "".join("".join(heard).split()) == "".join(bodies.split())


@pytest.mark.parametrize("name", ["healthy", "two-servers"])
def test_a_journal_pid_that_is_new_on_each_line_names_no_server(name):
    logs = {
        "healthy": OPENS + BUILDS + UP,
        "two-servers": shared((0, OPENS + BUILDS), (1, OPENS), (0, UP), (1, BUILDS + ENGINE_FAILS)),
    }
    lines = enumerate(logs[name].splitlines(keepends=True), start=500)
    journal = "".join(f"Mar 02 10:00:00 gpu-1 vllm[{pid}]: {line}" for pid, line in lines)
    plain, relayed = (analyze_text(text).runs for text in (logs[name], journal))
    assert [run.outcome for run in relayed] == [run.outcome for run in plain]
