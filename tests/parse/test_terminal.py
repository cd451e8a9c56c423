"""What a pasted terminal shows of a launch's end: a job that is done, or a prompt that is back."""

import io

import pytest

from tests.diagnose.test_absence import verdict
from tests.logs import (
    ANSWERED,
    OFFLINE,
    READY,
    SERVING,
    access,
    cause,
    last_run,
    record,
    start,
    traceback,
)
from vllm_triage import analyze_merged, analyze_text

PROMPT = "ann@gpu1:~$ "
LAUNCH = f"{PROMPT}vllm serve acme/m\n"
IN_DOCKER = (
    f"{PROMPT}docker run --gpus all \\\n  -p 8000:8000 \\\n  vllm/vllm-openai --model acme/m\n"
)
BACK = f"{PROMPT}\n"
FLOOD, AFTERWARDS = ANSWERED * 900, "a line that nothing knows\n" * 90
STOP = record("APIServer pid=1", "Shutting down FastAPI HTTP server.", time="10:05:00")
PLAIN_PROMPTS = ["$", "(vllm) $", "bash-5.2#", "/workspace#", "❯", "➜  work git:(main) ✗"]
DONE = [
    "[1]+  Done                    vllm serve m 2>&1 | tee log",
    "[1] +  Done                    vllm serve m 2>&1 | tee log &",
    "[1]  + done       vllm serve m",
    "[1]+  已完成               vllm serve m 2>&1 | tee log",
    "fish: Job 1, 'vllm serve m &' has ended",
]


@pytest.mark.parametrize(
    ("launch", "end"),
    [
        *(("", f"{line}\n") for line in DONE),
        (LAUNCH, BACK),
        (IN_DOCKER, f"{BACK}{PROMPT}nvidia-smi\n"),
        (f"{PROMPT}cd x && vllm serve acme/m 2>&1 | tee log\n", "ann@gpu1:~/x$\n"),
        ("(vllm) [ann@gpu1 work]$ vllm serve acme/m\n", "(vllm) [ann@gpu1 work]$\n"),
        ("ann@gpu1 ~> vllm serve acme/m\n", "ann@gpu1 ~>\n"),
        *((f"{prompt} vllm serve acme/m\n", f"{prompt} \n") for prompt in PLAIN_PROMPTS),
    ],
)
def test_a_launch_that_is_over_without_a_stop_is_gone(launch, end):
    gone = "gone-without-a-word"
    assert verdict(launch + start() + end) == ("startup_failure", gone)
    assert verdict(launch + SERVING + FLOOD + end + AFTERWARDS) == ("runtime_crash", gone)
    assert verdict(launch + SERVING + STOP + end) == ("healthy", None)


@pytest.mark.parametrize(("code", "ended_by"), [(137, "SIGKILL"), (1, None), (0, None)])
def test_the_code_that_is_asked_for_next_is_the_launchs(code, ended_by):
    asked = f"{PROMPT}echo $?\n{code}\n"
    run = last_run(IN_DOCKER + SERVING + FLOOD + asked + AFTERWARDS)
    assert (run.outcome, run.ended_by) == ("runtime_crash", ended_by)
    assert verdict(f"{LAUNCH}{SERVING}{PROMPT}curl localhost\n{asked}") == ("healthy", None)


def test_a_prompt_is_found_behind_an_open_bar():
    bar = "Capturing CUDA graph shapes:  40%|████      | 14/35 [00:07<00:10,  1.9it/s]"
    assert cause(IN_DOCKER + start() + bar + BACK).message == "the shell's prompt came back"


@pytest.mark.parametrize(
    ("launch", "end"),
    [
        pytest.param("", BACK, id="no launch"),
        pytest.param(f"{PROMPT}vllm serve acme/m &\n", BACK, id="background"),
        pytest.param(IN_DOCKER.replace("run", "run -itd"), BACK, id="detached"),
        pytest.param(f"{LAUNCH}{PROMPT}cat log\n", BACK, id="a file is shown"),
        pytest.param(LAUNCH, f"^Z\n{BACK}", id="suspended"),
        pytest.param(LAUNCH, f"[1]+  Stopped                 vllm serve acme/m\n{BACK}", id="stopped"),
        pytest.param(LAUNCH, f"^C\n{BACK}", id="interrupted"),
        pytest.param(LAUNCH, f"{PROMPT}curl localhost:8000/health\n{BACK}", id="second terminal"),
        pytest.param(LAUNCH, "ann@gpu12:~$\n", id="other host"),
        pytest.param(LAUNCH, "joann@gpu1:~$\n", id="other user"),
        pytest.param("$ vllm serve acme/m\n", "$ curl localhost:8000/health\n$\n", id="plain, second terminal"),
        pytest.param("bash-5.2# vllm serve acme/m\n", "$\n#\n", id="another plain prompt"),
        pytest.param(LAUNCH, BACK + ANSWERED, id="answers later"),
        pytest.param("", f"{PROMPT}vllm serve other\n{BACK}", id="a launch that logged nothing"),
        pytest.param("", "[2]+  Done                    vllm bench serve\n", id="a client is done"),
    ],
)  # fmt: skip
def test_a_server_that_may_still_run_is_not_gone(launch, end):
    assert verdict(launch + SERVING + FLOOD + end + AFTERWARDS) == ("healthy", None)


@pytest.mark.parametrize(
    "notice",
    [
        "^Z\n[1]+  Stopped                 vllm serve acme/m\n",
        "^Z\nzsh: suspended  vllm serve acme/m\n",
        "^Zfish: Job 1, 'vllm serve acme/m' has stopped\n",
        "[1]  + suspended (tty output)  vllm serve acme/m\n",
    ],
)
def test_a_suspended_launch_is_said_to_be_until_it_goes_on(notice):
    def is_noted(log):
        return any("suspended" in note for note in last_run(log).notes)

    assert is_noted(start() + notice)
    assert is_noted(SERVING + FLOOD + notice + AFTERWARDS)
    assert not is_noted(SERVING + notice + FLOOD)
    assert not is_noted(SERVING + notice + access("GET /health", 200) * 900 + AFTERWARDS)
    assert not is_noted(SERVING + notice + STOP)
    assert not is_noted(SERVING + notice + f"{PROMPT}bg\n[1]+ vllm serve acme/m &\n")
    assert not is_noted(notice + start())
    assert not is_noted(SERVING + notice.replace("vllm serve", "vllm chat"))


def test_a_command_that_returns_after_its_work_has_not_failed():
    assert last_run(IN_DOCKER + OFFLINE + BACK).outcome == "healthy"
    platform = record("", "Automatically detected platform cuda.")
    assert not last_run(f"{PROMPT}vllm serve --help\n{platform}{BACK}").failed


@pytest.mark.parametrize("notice", [DONE[0], "[1]+  Exit 1                  vllm serve m"])
def test_a_job_that_ended_above_a_start_is_the_launch_before(notice):
    assert last_run(f"{notice}\n{start()}").outcome == "incomplete"


def test_a_jobs_notice_is_no_part_of_the_message_above_it():
    log = start() + traceback("ValueError: bad", "<module>") + f"{DONE[0]}\n"
    assert cause(log).message == "ValueError: bad"


@pytest.mark.parametrize(
    ("state", "ended_by"), [("Killed", "SIGKILL"), ("Exit 137", "SIGKILL"), ("Exit 1", None)]
)
def test_a_jobs_end_counts_for_its_log_below(state, ended_by):
    notice = f"[1]+  {state}    nohup vllm serve acme/m >logs/m.log 2>&1\n{BACK}"
    shown = f"{notice}{PROMPT}tail -n 500 logs/m.log\n{SERVING}"
    merged = analyze_merged([io.BytesIO(shown.encode()), io.BytesIO(READY.encode())])
    for report in (analyze_text(shown), merged):
        assert [(run.outcome, run.ended_by) for run in report.runs] == [("runtime_crash", ended_by)]
    assert last_run(f"{notice}{PROMPT}cat other.log\n{SERVING}").outcome == "healthy"
    assert last_run(shown + LAUNCH + start("11:00:00") + READY).outcome == "healthy"


def test_the_output_of_nohup_is_a_jobs_log_unnamed():
    log = f"[1]+  Exit 1    nohup vllm serve acme/m\n{PROMPT}cat nohup.out\n{start()}"
    assert last_run(log).outcome == "startup_failure"
