"""Error lines of other loggers and of native code, which hold no exception."""

import pytest

from tests.diagnose.test_signs_of_life import ASKED, ENGINE_GONE, MAIN, bar
from tests.logs import (
    ANSWERED,
    API,
    ENGINE,
    OFFLINE,
    SERVING,
    WRAPPER,
    access,
    crash,
    last_run,
    raw,
    record,
    stack,
    start,
    traceback,
)

RAY = (
    "(raylet) [2026-03-02 10:04:00,123 E 10 10] (raylet) node_manager.cc:3069: {} Workers "
    "(tasks / actors) killed due to memory pressure (OOM), 1 Workers crashed due to other reasons\n"
)
TELLING = {
    "nccl": ("n1:70:99 [0] enqueue.cc:1556 NCCL WARN Cuda failure 'out of memory'\n", "gpu-memory"),
    "glog": ("E0302 10:04:00.123456  70 run.cc:28] RESOURCE_EXHAUSTED: no room\n", "gpu-memory"),
    "torch": (
        "[E302 10:04:00.1 ProcessGroupNCCL.cpp:681] [Rank 1] Some NCCL operations have "
        "failed or timed out.\n",
        "distributed",
    ),
    "deepep": (
        "DeepEP timeout check failed: rank = 0, thread = 1, value = 1024)\n",
        "kernel-fault",
    ),
    "ray": (RAY.format(1), "host-resources"),
    "logging": ("2026-03-02 10:04:00,953 - acme - ERROR - std::bad_alloc\n", "host-resources"),
}
UNTELLING = {
    "root-logger": raw(ENGINE, "ERROR:root:the widget is off"),
    "loguru": "2026-03-02 10:04:00.953 | CRITICAL | acme:main:40 - the widget is off\n",
    "runtime": "2026-Mar-02 10:04:00.362810   70:99  ERROR  NRT:acme   the widget is off\n",
    "rust": "thread '<unnamed>' panicked at src/lib.rs:10:5:\n",
    "ray-killed-none": RAY.format(0),
}
START_FAILED = raw(API, traceback(WRAPPER, "<module>", "run_server"))
telling = pytest.mark.parametrize(("line", "category"), TELLING.values(), ids=TELLING)
untelling = pytest.mark.parametrize("line", UNTELLING.values(), ids=UNTELLING)


def after(text):
    return text.count("\n") + 1


@telling
@pytest.mark.parametrize("before", [SERVING, OFFLINE], ids=["server", "script"])
def test_one_that_says_what_failed_is_a_last_word(before, line, category):
    run = last_run(before + line)
    cause = run.root_cause
    assert (run.outcome, cause.category, cause.confidence) == ("runtime_crash", category, "low")


@telling
@pytest.mark.parametrize(
    ("before", "echo"), [(start(), START_FAILED), (SERVING, ENGINE_GONE)], ids=["start", "serving"]
)
def test_it_is_the_root_where_only_echoes_follow(before, echo, line, category):
    cause = last_run(before + line + echo).root_cause
    assert (cause.category, cause.line) == (category, after(before))


@telling
def test_it_gives_way_to_the_engines_own_error(line, category):
    assert "widget" in last_run(SERVING + line + crash("ValueError: widget")).root_cause.message


@telling
@pytest.mark.parametrize("life", [ANSWERED, access("GET /health", 200), ASKED])
def test_a_server_may_outlive_it(line, category, life):
    assert last_run(SERVING + line + life).outcome == "healthy"


@telling
def test_it_ends_no_start_by_itself(line, category):
    assert last_run(start() + line).outcome == "incomplete"


@telling
def test_it_is_no_root_once_the_start_has_gone_on(line, category):
    went_on = record(ENGINE, "Model loading took 1.0 GiB memory and 2.0 seconds")
    assert last_run(start() + line + went_on + START_FAILED).root_cause.category == "missing-root"


def test_rays_count_explains_the_death_of_an_actor():
    died = "ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task."
    log = OFFLINE + stack(died, MAIN, "ray/_private/worker.py get") + RAY.format(1)
    assert last_run(log).root_cause.signature == "ray-node-out-of-ram"


def test_no_process_is_blamed_for_a_line_that_none_has_signed():
    events = last_run(SERVING + RAY.format(1)).events
    assert [event.process for event in events] == ["unknown process"]


@untelling
def test_one_that_says_little_is_quoted_as_the_last_that_was_heard(line):
    run = last_run(SERVING + line)
    assert run.outcome == "healthy"
    assert [note.partition(": ")[0] for note in run.notes] == [
        f"Nothing shows that vLLM worked after the error at line {after(SERVING)}"
    ]
    assert last_run(SERVING + line + ANSWERED).notes == []


@untelling
def test_it_is_quoted_where_the_cause_is_missing(line):
    run = last_run(start() + line + START_FAILED)
    assert run.root_cause.category == "missing-root"
    assert f"The cause may be the error at line {after(start())}" in run.notes[0]


def test_so_is_an_error_that_vllm_logged_as_it_started():
    run = last_run(start() + record(ENGINE, "the widget is off", "ERROR") + START_FAILED)
    assert run.notes[0].endswith(": “the widget is off”")


def test_the_quote_holds_no_key():
    key = "hf_" + "a1B2" * 9
    run = last_run(SERVING + f"ERROR:root:{'x ' * 105}{key}\n")
    assert "hf_a1B2" not in run.notes[0]


@pytest.mark.parametrize(
    "line",
    [
        "The model answered that the device gave an ERROR for being out of memory\n",
        "2026-03-02 10:04:00,953 - acme - INFO - ERROR count: 0, out of memory: 0\n",
        "LOG_LEVEL=ERROR\n",
        "E0000 00:00:1754600272.1  70 cuda_dnn.cc:8579] Unable to register cuDNN factory\n",
        '{"status": "ERROR", "answer": "out of memory"}\n',
        "W0302 10:04:00.123456  70 run.cc:28] RESOURCE_EXHAUSTED: trying a smaller size\n",
    ],
)
def test_a_line_that_only_holds_the_word_is_none(line):
    run = last_run(SERVING + line)
    assert (run.outcome, run.notes) == ("healthy", [])


def test_a_script_that_logs_vllms_refusal_has_failed_unless_it_goes_on():
    line = (
        "2026-03-02 10:04:00,953 - run - ERROR - The decoder prompt (length 5000) is longer than "
        "the maximum model length of 4096.\n"
    )
    assert last_run(OFFLINE + line).outcome == "runtime_crash"
    assert last_run(OFFLINE + line + bar(100)).outcome == "healthy"
    assert last_run(SERVING + line).outcome == "healthy"


@pytest.mark.parametrize("line", [*(line for line, _ in TELLING.values()), *UNTELLING.values()])
def test_a_flood_of_routine_lines_hides_none(line):
    run = last_run(SERVING + ANSWERED * 20_000 + line + access("GET /metrics", 200) * 20_000)
    assert run.failed or "Nothing shows that vLLM worked" in run.notes[0]
