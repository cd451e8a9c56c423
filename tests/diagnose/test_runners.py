"""A script that runs under a process pool, a notebook's runner or pytest."""

import pytest

from tests.diagnose.test_signs_of_life import (
    CHILD,
    FINISHED,
    GENERATE,
    ILLEGAL,
    MAIN,
    UNDER_WAY,
    bar,
)
from tests.logs import (
    ANSWERED,
    ENGINE,
    ENGINE_EXITED,
    NO_CACHE,
    OFFLINE,
    SERVING,
    cause,
    last_run,
    outcomes,
    raw,
    record,
    stack,
)

LOADING = OFFLINE.splitlines(keepends=True)[0]
SPAWN = "torch.multiprocessing.spawn.ProcessExitedException: process 0 terminated with signal"
LOST_CHILDREN = {
    f"{SPAWN} SIGKILL": "ended-by-sigkill",
    f"{SPAWN} SIGTERM": "stopped-by-signal",
    f"{SPAWN} SIGSEGV": "ended-by-native-crash",
    "billiard.exceptions.WorkerLostError: Worker exited prematurely: signal 9 (SIGKILL) Job: 0.": "ended-by-sigkill",
    "subprocess.CalledProcessError: Command '['python', 'job.py']' died with <Signals.SIGSEGV: 11>.": "ended-by-native-crash",
    "RuntimeError: DataLoader worker (pid 77) is killed by signal: Killed. ": "ended-by-sigkill",
    "concurrent.futures.process.BrokenProcessPool: A process in the process pool was terminated abruptly": "only-echoes",
    "joblib.externals.loky.process_executor.TerminatedWorkerError: A worker process managed by the executor": "only-echoes",
    "pebble.common.types.ProcessExpired: Abnormal termination": "only-echoes",
    "distributed.scheduler.KilledWorker: Attempted to run task 'job' on 4 different workers": "only-echoes",
    "RuntimeError: One of the subprocesses has abruptly died during map operation.": "only-echoes",
    "RuntimeError: Worker-0 died unexpectedly": "only-echoes",
    "nbclient.exceptions.DeadKernelError: Kernel died": "only-echoes",
}  # fmt: skip


@pytest.mark.parametrize(
    ("before", "outcome"), [(LOADING, "startup_failure"), (FINISHED, "runtime_crash")]
)
@pytest.mark.parametrize(("error", "signature"), LOST_CHILDREN.items())
def test_a_parent_that_lost_its_child_is_advised_by_the_signal(before, outcome, error, signature):
    run = last_run(before + stack(error, MAIN))
    assert (run.outcome, run.root_cause.signature) == (outcome, signature)


@pytest.mark.parametrize("error", LOST_CHILDREN)
def test_a_clients_lost_child_is_not_a_living_servers(error):
    assert last_run(SERVING + stack(error, MAIN) + ANSWERED).outcome == "healthy"


def test_a_scripts_own_error_that_speaks_of_dying_is_still_its_own():
    error = "ValueError: row 7 of the data set says that the worker died in 1970"
    assert last_run(FINISHED + stack(error, MAIN)).outcome == "healthy"


@pytest.mark.parametrize(
    ("banner", "signal", "signature"),
    [
        ("*** SIGSEGV received at time=1 on cpu 0 ***", "SIGSEGV", "segfault-while-serving"),
        ("*** SIGSEGV (@0x0) received by PID 12 (TID 0x7f)", "SIGSEGV", "segfault-while-serving"),
        ("*** SIGABRT received at time=1 on cpu 0 ***", "SIGABRT", "process-aborted"),
        ("*** SIGFPE received at time=1 on cpu 0 ***", "SIGFPE", "process-aborted"),
        ("Fatal Python error: Floating-point exception", "SIGFPE", "process-aborted"),
        ("[n1:12 :0:12] Caught signal 7 (Bus error: nonexistent address)", "SIGBUS", "bus-error"),
        ("[n1:00012] Signal: Aborted (6)", "SIGABRT", "process-aborted"),
    ],
)
def test_every_handlers_words_name_the_signal(banner, signal, signature):
    run = last_run(f"{SERVING}{banner}\n")
    assert (run.ended_by, run.root_cause.signature) == (signal, signature)


@pytest.mark.parametrize(("dumped_by", "is_located"), [(50, True), (51, False)])
def test_of_two_handlers_in_one_process_the_one_with_frames_is_quoted(dumped_by, is_located):
    banner = raw("Rollout pid=50", "*** SIGSEGV received at time=1 on cpu 0 ***")
    dump = (
        "Fatal Python error: Segmentation fault\n\nStack (most recent call first):\n"
        '  File "/venv/lib/python3.12/site-packages/vllm/_custom_ops.py", line 3 in rms_norm'
    )
    root = cause(UNDER_WAY + banner + raw(f"Rollout pid={dumped_by}", dump))
    assert (root.location is not None) == is_located


@pytest.mark.parametrize(
    ("frames", "is_offered"),
    [((MAIN,), False), ((MAIN, "vllm/executor/ray_utils.py execute_model"), True)],
)
def test_only_vllms_own_use_of_ray_can_be_switched_off(frames, is_offered):
    died = "ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task."
    run = last_run(UNDER_WAY + stack(died, *frames, "ray/_private/worker.py get"))
    assert any("--distributed-executor-backend" in fix.set for fix in run.fixes) == is_offered


def test_a_cells_error_stands_below_the_runners():
    rule = "-" * 75
    runner = stack("papermill.exceptions.PapermillExecutionError: ", MAIN, "papermill/cli.py run")
    cell = (
        f'{rule}\nException encountered at "In [2]":\n{rule}\n'
        "ValueError                                Traceback (most recent call last)\n"
        "File /venv/lib/python3.12/site-packages/vllm/entrypoints/llm.py:350, in LLM.__init__(self)\n"
        f"--> 350 self.llm_engine = build()\n\n{NO_CACHE}\n"
    )
    assert cause(LOADING + runner + cell).message == NO_CACHE


def test_what_pytest_captured_came_before_its_traceback():
    captured = f"{'-' * 29} Captured stdout call {'-' * 29}\n"
    summary = "FAILED test_a.py::test_b - RuntimeError: CUDA error: an ille...\n"
    text = stack(ILLEGAL, MAIN, GENERATE) + captured + UNDER_WAY + summary
    assert (outcomes(text), cause(text).message) == (["runtime_crash"], ILLEGAL)


def test_the_line_that_names_the_signal_is_quoted_with_a_launchers_echo():
    told = "E0302 10:05:00.1 5 api.py:1002] failed (exitcode: -9) local_rank: 0 (pid: 10)"
    echo = stack("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ", MAIN)
    root = cause(f"{UNDER_WAY.rstrip()}{told}\n{echo}")
    assert root.signature == "ended-by-sigkill"
    assert root.message.splitlines()[-1] == told


def test_a_script_that_misses_its_signalled_engine_was_not_signalled_itself():
    signalled = record(ENGINE, "[shutdown] EngineCore: trigger received signal=SIGTERM")
    lost = record("MainProcess pid=5", ENGINE_EXITED, "WARNING", "10:00:04")
    assert cause(UNDER_WAY + signalled + lost).signature == "engine-stopped-alone"


@pytest.mark.parametrize(
    "line",
    [
        "[W 2027-01-04 13:11:00,123] Trial 0 failed with value None.",
        "Uncaught exception. Entering post mortem debugging",
    ],
)
def test_a_runners_next_line_is_no_part_of_the_message(line):
    assert cause(f"{UNDER_WAY}{stack(ILLEGAL, MAIN, GENERATE)}{line}\n").message == ILLEGAL


STEP = ("/app/run.py work", GENERATE, "vllm/v1/engine/core.py step")
BUILD = ("/app/run.py load", "vllm/entrypoints/llm.py __init__")
WARNINGS = [
    lambda text: f"2026-03-02 10:05:00,123 - app - WARNING - batch failed: {text}",
    lambda text: record(None, text, "WARNING", "10:05:00", "run.py:9"),
]


@pytest.mark.parametrize("warning", WARNINGS, ids=["own-logger", "vllms-logger"])
@pytest.mark.parametrize(
    ("before", "frames", "after", "outcome"),
    [
        (FINISHED, STEP, "", "runtime_crash"),
        (LOADING, BUILD, "", "startup_failure"),
        (FINISHED, STEP, bar(0) + bar(100), "healthy"),
        (FINISHED, STEP[:2], "", "healthy"),
        (FINISHED, STEP[1:], "", "healthy"),
    ],
    ids=["step", "build", "worked-on", "outside-the-step", "vllm-caught-it"],
)
def test_a_broken_step_is_no_milder_for_an_apps_warning(warning, before, frames, after, outcome):
    text = before + warning(stack("RuntimeError: odd shapes", *frames)) + after
    assert last_run(text).outcome == outcome


def test_gunicorns_guess_is_about_the_hosts_memory():
    told = "[2026-03-02 10:05:01 +0000] [7] [ERROR] Worker (pid:12) was sent SIGKILL! Perhaps out of memory?"
    assert cause(f"{FINISHED}{told}\n").signature == "ended-by-sigkill"


FIRST, SECOND = "SpawnProcess-1 pid=7", "SpawnProcess-2 pid=8"
FIRST_DIES = "Process SpawnProcess-1:\n" + stack(NO_CACHE, CHILD, *BUILD)


def launch(process):
    return record(process, "non-default args: {'model': 'm'}")


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        (launch(FIRST) + launch(SECOND) + FIRST_DIES, "startup_failure"),
        (launch(FIRST) + FIRST_DIES + launch(SECOND), "healthy"),
        (launch("SpawnProcess-9 pid=3") + launch(FIRST) + FIRST_DIES + launch(SECOND), "healthy"),
    ],
    ids=["beside-it", "after-it", "after-two"],
)
def test_another_process_makes_up_for_a_failed_start_only_as_a_retry(text, outcome):
    loads = record(SECOND, "Starting to load model m...")
    up = record(SECOND, "init engine (profile, create kv cache, warmup model) took 9 s")
    assert last_run(text + loads + up + bar(100)).outcome == outcome


def test_a_siblings_finished_batch_does_not_make_a_killed_engine_a_stopped_one():
    missed = record(FIRST, ENGINE_EXITED, "WARNING", "10:05:00")
    assert last_run(FINISHED + missed + bar(0) + bar(100)).outcome == "runtime_crash"
    assert last_run(FINISHED + missed).outcome == "healthy"
