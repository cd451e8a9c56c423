"""A real server that is stopped or loses a process, under `run` and `--follow` or alone."""

import json
import os
import re
import signal
import subprocess

import pytest

from tests.live.processes import is_alive, wait_until
from tests.real_vllm.server import TRIAGE, completion, environment, free_port, model, running, serve
from vllm_triage import analyze


@pytest.mark.parametrize("ending", ["killed-worker", "sigterm", "ctrl-c"])
def test_both_tell_a_crash_from_a_stop(ending, tmp_path):
    port, log, summary = free_port(), tmp_path / "server.log", tmp_path / "termination-log"
    verdicts = tmp_path / "verdicts.jsonl"
    command = [*TRIAGE, "run", "--termination-log", summary, "--", *serve(model(), port)]

    def outcomes():
        return [json.loads(line)["outcome"] for line in verdicts.read_text().splitlines()]

    with running(command, log, environment()) as wrapper, verdicts.open("w") as output:
        follower = subprocess.Popen([*TRIAGE, "--follow", "--format", "json", log], stdout=output)
        try:
            assert completion(wrapper, port, log).strip()
            wait_until(lambda: outcomes() == ["healthy"])
            pids = {
                name: int(pid) for name, pid in re.findall(r"\((\w+) pid=(\d+)\)", log.read_text())
            }
            if ending == "killed-worker":
                os.kill(pids.get("Worker") or pids["EngineCore"], signal.SIGKILL)
            elif ending == "sigterm":
                wrapper.terminate()
            else:
                os.killpg(wrapper.pid, signal.SIGINT)
            exit_code = wrapper.wait(120)
            if ending == "killed-worker":
                wait_until(lambda: len(outcomes()) > 1)
        finally:
            follower.terminate()
            follower.wait(30)

    assert not any(map(is_alive, pids.values()))
    if ending == "killed-worker":
        assert (exit_code, outcomes()) == (1, ["healthy", "runtime_crash"])
        assert summary.read_text().startswith("crashed while serving")
    else:
        assert (exit_code, outcomes()) == (0, ["healthy"])
        assert summary.read_text().startswith("healthy, ended by SIG")


@pytest.mark.parametrize(
    ("victim", "sent", "outcome"),
    [("EngineCore", signal.SIGKILL, "runtime_crash"), (None, signal.SIGTERM, "healthy")],
    ids=["killed-engine", "sigterm"],
)
@pytest.mark.parametrize("is_rust", [False, True], ids=["two-api-servers", "rust"])
def test_a_launchers_servers_are_signalled_either_way(is_rust, victim, sent, outcome, tmp_path):
    port, log = free_port(), tmp_path / "server.log"
    command = serve(model(), port, "" if is_rust else "--api-server-count 2")
    with running(command, log, environment(VLLM_USE_RUST_FRONTEND=str(int(is_rust)))) as launcher:
        assert completion(launcher, port, log).strip()
        wait_until(lambda: is_rust or log.read_text().count("Application startup complete") == 2)
        pid = re.search(rf"\({victim} pid=(\d+)\)", log.read_text())[1] if victim else launcher.pid
        os.kill(int(pid), sent)
        launcher.wait(120)
    assert analyze(log).outcome == outcome
