"""A death that only a script, or a launcher outside the table of endings, tells of."""

import pytest

from tests.diagnose.test_absence import GONE, verdict
from tests.diagnose.test_signs_of_life import ASKED, FINISHED, MAIN, UNDER_WAY, bar
from tests.logs import (
    ANSWERED,
    ENGINE,
    OFFLINE,
    READY,
    SERVING,
    access,
    crash,
    last_run,
    raw,
    stack,
    start,
    statistics,
)

HEALTHY = ("healthy", None)
UNEXPLAINED = "exited-without-error"
KILLS = {
    "Runner killed (SIGKILL), exit code: 137.": "SIGKILL",
    "worker exited with exit code 136": "SIGFPE",
    "ERROR: Job 1 failed with return code list: [137]": "SIGKILL",
    "[2026-03-02, 11:00:00 UTC] {runner.py:234} INFO - Task exited with return code -9": "SIGKILL",
    "[run.sh] vllm exited rc=139": "SIGSEGV",
    "EXIT_CODE=137": "SIGKILL",
    "exit status 134": "SIGABRT",
    "Command terminated by signal 9": "SIGKILL",
    "signal: killed": "SIGKILL",
    "Container terminated on signal 11.": "SIGSEGV",
    "vLLM crashed (exit 135)": "SIGBUS",
    "error: Recipe `serve` failed on line 2 with exit code 137": "SIGKILL",
    "nox > Command python eval.py failed with exit code -11": "SIGSEGV",
    'Script done on 2026-03-02 11:00:00+00:00 [COMMAND_EXIT_CODE="139"]': "SIGSEGV",
    "Command 'lm_eval --model vllm' returned non-zero exit status 137": "SIGKILL",
    "SERVER_EXIT_CODE=137": "SIGKILL",
    "Task returned non-zero exit status 137 after 5 s": "SIGKILL",
    "Command failed with exit code 137": "SIGKILL",
    "Pane is dead (signal 11, Sat Jan  2 09:20:20 2027)": "SIGSEGV",
    "\t(0) Abnormal termination (signal 9)": "SIGKILL",
    "[INFO  tini (1)] Main child exited with signal (with signal 'Segmentation fault')": "SIGSEGV",
    "Command 'pkill -f \"vllm serve\"; echo up; vllm serve m' died with <Signals.SIGBUS: 7>.": "SIGBUS",
    "DEBUG Command exited with signal: Some(9)": "SIGKILL",
    "The replica workerpool0-0 exited with a non-zero status of 137.": "SIGKILL",
    "/w/build.xml:1: exec returned: 139": "SIGSEGV",
    "up: exit -9 (0.11 seconds) /w> vllm serve /models/x --port 8000 pid=15716": "SIGKILL",
}
DEATHS = [
    "vLLM server exited with status 1",
    "[11:00:00] ERROR: vLLM process died. Check the log.",
    "Local Qwen vLLM server (pid 77) exited unexpectedly",
    "vllm exit code: 1",
    "VLLM_EXIT_CODE=1",
    "Error: Command 'vllm serve m' returned non-zero exit status 1",
    "vLLM is dead, giving up",
    "ERROR: vllm serve process died",
    "vllm serve exited unexpectedly",
    "vLLM returned non-zero exit status 1",
    "vLLM failed: [Errno 5] exit code 1",
    "[0] vllm serve /models/x --port 8000 exited with code 1",
    "Command failed: 'vllm serve /models/x' returned 1",
    "Error: Command failed: python -m vllm.entrypoints.openai.api_server --model m",
    "[watch] vLLM server is no longer running",
    "worker exited with exit code 1",
    "2026-03-02 11:00:00,123 - runner - INFO - Server process died",
]


@pytest.mark.parametrize(("line", "signal"), KILLS.items())
@pytest.mark.parametrize(
    ("before", "outcome"),
    [(start(), "startup_failure"), (SERVING, "runtime_crash"), (UNDER_WAY, "runtime_crash")],
    ids=["starting", "serving", "mid-batch"],
)
def test_a_last_line_that_tells_of_a_kill_names_the_signal(before, outcome, line, signal):
    run = last_run(f"{before}{line}\n")
    assert (run.outcome, run.ended_by, run.root_cause.confidence) == (outcome, signal, "low")
    assert run.root_cause.line == before.count("\n") + 1


@pytest.mark.parametrize("code", [2, 203, 256, 512])
def test_an_error_code_is_explained(code):
    cause = last_run(f"{SERVING}vLLM server exited with status {code}\n").root_cause
    assert f"exit code {code}" in cause.explanation


def test_a_kill_gets_the_advice_for_its_signal():
    assert verdict(f"{SERVING}EXIT_CODE=137\n") == ("runtime_crash", "ended-by-sigkill")


@pytest.mark.parametrize("line", DEATHS)
def test_a_server_that_is_called_dead_is_gone(line):
    signature = UNEXPLAINED if line.endswith("1") else GONE
    assert verdict(f"{SERVING}{line}\n") == ("runtime_crash", signature)
    assert verdict(f"{start()}{line}\n") == ("startup_failure", signature)
    assert verdict(f"{SERVING}{ANSWERED * 5_000}{line}\n{'epilogue' * 9}\n")[0] == "runtime_crash"


@pytest.mark.parametrize("line", [*KILLS, *DEATHS])
@pytest.mark.parametrize(
    "log",
    [
        SERVING + "LINE" + ANSWERED,
        SERVING + "LINE" + ANSWERED * 5_000,
        SERVING + "LINE" + access("GET /health", 200) * 5_000,
        SERVING + "LINE" + statistics(5, 1),
        SERVING + ASKED + "LINE",
        start() + "LINE" + READY,
        "LINE" + SERVING,
        UNDER_WAY + "LINE" + bar(100),
    ],
    ids=["answer", "flood", "checks", "record", "stopped", "ready", "next-start", "batch"],
)
def test_what_vllm_outlives_or_was_asked_for_is_no_death(log, line):
    assert verdict(log.replace("LINE", f"{line}\n")) == HEALTHY


@pytest.mark.parametrize(
    "line",
    [
        "vLLM server exited with status 0",
        "vLLM server exited with status 143",
        "vLLM exit code: 124",
        "vLLM server exited cleanly",
        "Worker was sent SIGTERM!",
        "vLLM benchmark exited with status 1",
        "the client of vLLM died",
        "my vLLM server died after an hour",
        "sandbox process exited with status 139",
        "redis server exited with status 1",
        "Checking if vLLM crashed",
        "vLLM is not running in eager mode",
        "vLLM is downloading an adapter",
        "The server is down.",
        "Process 4242 exited with return code -11",
        "Exit code: 1",
        "Response status 500",
        "vLLM returned 137 tokens",
        "Command failed with exit code 1",
        "BENCH_EXIT_CODE=137",
        "Command 'vllm serve m' returned non-zero exit status 143.",
        "make: *** [Makefile:4: bench] Error 1",
        "Program received signal SIGINT, Interrupt.",
        "The king died in 1547.",
        "The server failed with code 503",
        "FAILED: [code=137] moe_gemm.cuda.o",
        "Command 'timeout -s SIGKILL 600 vllm serve m' returned non-zero exit status 143.",
        "Command 'pgrep -f \"vllm serve\"' returned non-zero exit status 1.",
        "Command failed: vllm serve --help",
        "To retry: vllm serve m || echo 'vLLM exited with code 1'",
        "Next: timeout -s SIGKILL 600 vllm serve m",
        "vllm.entrypoints.chat_utils - WARNING - ffmpeg exited with code 1",
        raw(ENGINE, "Command terminated by signal 11").strip(),
    ],
)
def test_a_good_end_or_another_programs_is_no_death(line):
    assert verdict(f"{SERVING}{line}\n") == HEALTHY


@pytest.mark.parametrize(
    "end", ["died with <Signals.SIGKILL: 9>", "returned non-zero exit status 137"]
)
@pytest.mark.parametrize("flags", ["", ", '--trust-remote-code'" * 40], ids=["short", "long"])
def test_a_parents_error_names_the_signal_that_ended_vllms_command(end, flags):
    error = f"subprocess.CalledProcessError: Command '['vllm', 'serve', 'm'{flags}]' {end}."
    assert verdict(SERVING + stack(error, MAIN)) == ("runtime_crash", "ended-by-sigkill")


@pytest.mark.parametrize(
    ("error", "signal"),
    [
        ("sh.SignalException_SIGSEGV: \n\n  RAN: /bin/vllm serve m", "SIGSEGV"),
        ("sh.ErrorReturnCode_1: \n\n  RAN: /bin/vllm serve m", None),
        ("luigi.ExternalProgramRunError: Program failed with return code=-9:\nCOMMAND: vllm serve m", "SIGKILL"),
    ],
)  # fmt: skip
@pytest.mark.parametrize("top", [MAIN, "luigi/worker.py run"], ids=["uncaught", "caught"])
def test_a_parents_error_may_name_the_command_lines_below_its_status(error, signal, top):
    run = last_run(SERVING + ANSWERED + stack(error, top))
    assert (run.outcome, run.ended_by) == ("runtime_crash", signal)
    client = error.replace("vllm serve m", "vllm bench serve")
    assert last_run(SERVING + ANSWERED + stack(client, top)).outcome == "healthy"


RUNNERS = [
    "make: *** [Makefile:2: up] Error 1",
    "error: recipe `up` failed on line 2 with exit code 1",
    "error Command failed with exit code 1.",
    "Command exited with non-zero status 1",
    "[INFO  tini (1)] Main child exited normally (with status '1')",
    'task: Failed to run task "up": exit status 1',
]


@pytest.mark.parametrize("line", RUNNERS)
@pytest.mark.parametrize("echo", ["vllm serve m", "$ vllm serve m", "ann@gpu1:~$ time vllm serve m"])  # fmt: skip
@pytest.mark.parametrize("answers", [0, 5_000])
def test_the_code_that_follows_a_launch_in_the_foreground_is_vllms(echo, answers, line):
    log = f"{echo}\n{SERVING}{ANSWERED * answers}{line}\n"
    assert verdict(log) == ("runtime_crash", UNEXPLAINED)


@pytest.mark.parametrize("line", RUNNERS)
@pytest.mark.parametrize(
    ("echo", "between"),
    [
        pytest.param("vllm serve m &", "", id="background"),
        pytest.param("+ vllm serve m", "", id="a trace hides the &"),
        pytest.param("Running: vllm serve m", "", id="so may an announcement"),
        pytest.param("vllm serve m", "3 of 9 answers were wrong\n", id="a client has spoken"),
        pytest.param("vllm serve m", "an answer\n" * 5_000, id="at length"),
        pytest.param("vllm serve m", ASKED, id="stopped"),
    ],
)
def test_a_code_that_may_be_a_clients_is_not_vllms(echo, between, line):
    assert verdict(f"{echo}\n{SERVING}{ANSWERED}{between}{line}\n") == HEALTHY


def test_a_tool_that_fails_during_a_start_does_not_end_it():
    line = "Command '['git', 'describe']' returned non-zero exit status 1."
    assert last_run(f"{start()}{line}\n").outcome == "incomplete"


def test_an_unnamed_failure_counts_only_with_work_left():
    assert verdict(f"{UNDER_WAY}Exit code: 1\n") == ("runtime_crash", UNEXPLAINED)
    assert verdict(f"{FINISHED}Exit code: 1\n") == HEALTHY


def test_a_printed_answer_kills_nothing():
    assert verdict(f"{FINISHED}The engine died on the bridge.\n") == HEALTHY


def test_an_unnamed_kill_far_above_the_end_is_a_scripts_output():
    assert verdict(f"{FINISHED}Exit code: 137\n" + "an answer\n" * 50) == HEALTHY


def test_a_plain_exit_counts_where_a_stop_would_have_been_logged():
    assert verdict(f"{SERVING}vLLM process exited.\n") == ("runtime_crash", GONE)
    assert verdict(f"{FINISHED}vLLM process exited.\n") == HEALTHY


@pytest.mark.parametrize("line", ["vLLM process is not running", "vLLM is down, sorry"])
def test_a_server_that_is_not_running_may_have_yet_to_start(line):
    assert verdict(f"{SERVING}{ANSWERED * 5_000}{line}\n") == ("runtime_crash", GONE)
    assert last_run(f"{start()}{line}\n").outcome == "incomplete"
    assert last_run(f"{line}\n{start()}").outcome == "incomplete"


@pytest.mark.parametrize(
    ("error", "outcome"),
    [("KeyError: 'role'", "runtime_crash"), ("RuntimeError: ffmpeg failed:", "healthy")],
)
def test_a_kill_below_a_requests_error_is_not_its_message_unless_announced(error, outcome):
    failed = "ERROR:    Exception in ASGI application\n" + stack(error, "starlette/routing.py app")
    assert last_run(f"{SERVING}{failed}exit status 137\n").outcome == outcome


@pytest.mark.parametrize(
    ("above", "below", "outcome"),
    [
        ("ERROR: vLLM process died. Last 30 lines:", start(), "startup_failure"),
        ("vLLM exited", start(), "startup_failure"),
        ("vLLM server died, last lines:", ANSWERED + statistics(5, 1), "runtime_crash"),
        ("vLLM server died, restarting", start(), "incomplete"),
        ("vLLM server died", (ANSWERED + statistics(5, 1)) * 300, "healthy"),
        ("vLLM crashed yesterday, see below", start(), "incomplete"),
    ],
)
def test_a_launcher_may_print_the_log_below_its_line(above, below, outcome):
    assert last_run(f"{above}\n{below}").outcome == outcome


def test_a_shutdown_that_nobody_asked_for_does_not_excuse_an_error_code():
    tail = f"{ANSWERED}INFO:     Shutting down\n"
    assert verdict(f"{tail}vLLM server exited with status 1\n")[0] == "runtime_crash"
    assert verdict(f"{tail}vLLM server exited with status 137\n") == HEALTHY


def test_a_logged_cause_stays_the_root():
    run = last_run(f"{SERVING}{crash()}vLLM server exited with status 137\n")
    assert (run.root_cause.category, run.ended_by) == ("gpu-memory", None)


def test_a_requests_traceback_does_not_swallow_the_line():
    failed = stack("KeyError: 'a'", "uvicorn/h11_impl.py run_asgi", "vllm/entrypoints/serving.py f")
    assert last_run(f"{SERVING}{failed}vllm exited rc=137\n").outcome == "runtime_crash"


def test_a_message_keeps_the_exit_code_of_a_tool():
    error = stack("RuntimeError: the build failed\nReturn code: 1\nno such header", MAIN)
    assert "no such header" in last_run(start() + error).root_cause.message


@pytest.mark.parametrize(
    "line", ["[7] [CRITICAL] WORKER TIMEOUT (pid:12)", "INFO:     Child process [12] died"]
)
def test_the_worker_of_an_app_beside_vllms_own_server_is_not_vllm(line):
    assert verdict(f"{SERVING}{line}\n") == HEALTHY
    assert last_run(f"{OFFLINE}{line}\n").outcome == "runtime_crash"
