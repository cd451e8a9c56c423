"""Start, question and stop a real vLLM."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest

TRIAGE = [sys.executable, "-m", "vllm_triage"]
START_SECONDS = 600
READY = rb"Application startup complete|OpenAI server is ready to accept"


def model(variable="VLLM_TRIAGE_REAL_MODEL"):
    if not os.environ.get(variable):
        pytest.fail(f"set {variable} to a model folder; see docs/real-vllm.md", pytrace=False)
    return str(Path(os.environ[variable]).resolve())


def environment(**changes):
    """Ours, with the chosen `vllm` first on the path. None removes a variable."""
    folder = Path(os.environ["VLLM_TRIAGE_REAL_VLLM"]).absolute().parent
    merged = {**os.environ, "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", **changes}
    return {
        name: value
        for name, value in merged.items()
        if value is not None and not name.startswith("VLLM_TRIAGE_")
    }


def path_without_compilers():
    """vLLM's own folder, and the one other program that its CPU backend needs."""
    Path("bin").mkdir()
    Path("bin/lscpu").symlink_to(shutil.which("lscpu"))
    return f"{environment()['PATH'].partition(':')[0]}:{Path('bin').absolute()}"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def serve(folder, port, flags=""):
    base = f"--host 127.0.0.1 --port {port} --dtype float32 --enforce-eager"
    return ["vllm", "serve", folder, *base.split(), *flags.split()]


@contextlib.contextmanager
def running(command, log, env, stdout=None):
    """The process, in a group that is gone afterwards. `log` gets stderr, or both streams."""
    with log.open("ab") as errors, (stdout or log).open("ab") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=errors, env=env, start_new_session=True
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(30)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def becomes_ready(process, log):
    """Wait until the server is ready or has exited."""
    deadline = time.monotonic() + START_SECONDS
    while not re.search(READY, log.read_bytes()):
        if process.poll() is not None:
            return False
        assert time.monotonic() < deadline, f"the start hangs; see {log}"
        time.sleep(0.5)
    return True


def completion(process, port, log, prompt="One, two, three,"):
    """Wait for the server, and give its answer to one prompt."""
    assert becomes_ready(process, log), log.read_text(errors="replace")[-3000:]
    time.sleep(1)  # The line comes just before the socket accepts.
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/v1/completions",
        json.dumps({"prompt": prompt, "max_tokens": 4, "temperature": 0}).encode(),
        {"Content-Type": "application/json"},
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(request, timeout=180) as response:
        return json.load(response)["choices"][0]["text"]
