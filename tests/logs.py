"""Sample logs, and small pieces from which tests build their own."""

import json
from http import HTTPStatus
from pathlib import Path

from vllm_triage import analyze_text
from vllm_triage.session import Session

ROOT = Path(__file__).resolve().parent.parent
SAMPLES = ROOT / "sample_logs"
CASES = {
    labels.parent / case["file"]: case
    for labels in sorted(SAMPLES.glob("*/cases.jsonl"))
    for case in map(json.loads, labels.read_text(encoding="utf-8").splitlines())
}

API, ENGINE = "APIServer pid=1", "EngineCore pid=70"
NO_CACHE = "ValueError: No available memory for the cache blocks."
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.00 GiB."
WRAPPER = (
    "RuntimeError: Engine core initialization failed. See root cause above. Failed core proc(s): {}"
)
ENGINE_DEAD = "vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue. See stack trace (above) for the root cause."
ENGINE_EXITED = "[shutdown] MPClient: engine core exited unexpectedly; starting cleanup"
DURING = "\nDuring handling of the above exception, another exception occurred:\n\n"
ANSWERED = f'({API}) INFO:     10.0.0.1:40000 - "POST /v1/completions HTTP/1.1" 200 OK\n'
READY = f"({API}) INFO:     Application startup complete.\n"


def sample_path(name):
    return next(path for path in CASES if path.stem == name)


def sample(name):
    return sample_path(name).read_bytes().decode()


def record(process, text, level="INFO", time="10:00:00", where="core.py:1"):
    prefix = f"({process}) " if process else ""
    return "".join(f"{prefix}{level} 03-02 {time} [{where}] {line}\n" for line in text.splitlines())


def raw(process, text):
    return "".join(f"({process}) {line}\n" for line in text.splitlines())


def by_rank(rank, text):
    return "".join(f"[rank{rank}]: {line}\n" for line in text.splitlines())


def traceback(error, *functions, package="vllm"):
    frames = "".join(
        f'  File "/venv/lib/python3.12/site-packages/{package}/mod.py", line {n}, in {function}\n    call()\n'
        for n, function in enumerate(functions or ["step_one"], 1)
    )
    return f"Traceback (most recent call last):\n{frames}{error}\n"


def stack(error, *frames, top=True):
    """Each frame is a path, a function and perhaps a statement. A bare word stands as it is."""
    lines = ["Traceback (most recent call last):"] if top else []
    for frame in frames:
        path, function, statement = (*frame.split(" ", 2), "call()", "")[:3]
        if "/" not in path:
            lines.append(frame)
            continue
        path = path if path.startswith("/") else f"/venv/lib/python3.12/site-packages/{path}"
        lines += [f'  File "{path}", line 7, in {function}', f"    {statement}"]
    return "\n".join([*lines, error, ""])


def logged(process, heading, error, *functions, time="10:00:30"):
    return record(process, f"{heading}\n{traceback(error, *functions)}", "ERROR", time, "core.py:9")


def start(time="10:00:00", arguments="", version="0.20.1"):
    return (
        record(API, f"vLLM server version {version}, serving model acme/m", time=time)
        + record(API, f"non-default args: {{'model_tag': 'acme/m'{arguments}}}", time=time)
        + record(
            ENGINE,
            f"Initializing a V1 LLM engine (v{version}) with config: model='acme/m'",
            time=time,
        )
        + record(ENGINE, "Starting to load model acme/m...", time=time)
    )


def failed_start(error=NO_CACHE, time="10:00:00", arguments=""):
    return (
        start(time, arguments)
        + logged(ENGINE, "EngineCore failed to start.", error, "run_engine_core", time=time)
        + raw(API, traceback(WRAPPER, "<module>", "run_server"))
    )


def crash(error=OOM, time="11:00:00"):
    return logged(
        ENGINE, "EngineCore encountered a fatal error.", error, "run_busy_loop", time=time
    ) + logged(API, "AsyncLLM output_handler failed.", ENGINE_DEAD, "output_handler", time=time)


def access(request, status, process=API):
    phrase = HTTPStatus(status).phrase
    line = f'INFO:     10.0.0.1:40000 - "{request} HTTP/1.1" {status} {phrase}'
    return raw(process, line) if process else f"{line}\n"


def statistics(tokens, running, waiting=0, time="11:00:20", queue="Waiting"):
    """Engine V0 calls its queue "Pending"."""
    rates = f"Avg prompt throughput: 0.0 tokens/s, Avg generation throughput: {tokens:.1f} tokens/s"
    return record(API, f"{rates}, Running: {running} reqs, {queue}: {waiting} reqs", time=time)


def last_run(text, *, explain=False, exit_code=None):
    session = Session(explain=explain)
    session.feed(text.encode(errors="replace"))
    return session.finish(exit_code).runs[-1]


def outcomes(text):
    return [run.outcome for run in analyze_text(text).runs]


def cause(text, **options):
    return last_run(text, **options).root_cause


SERVING = start() + READY + ANSWERED
OFFLINE = record(ENGINE, "Initializing a V1 LLM engine (v0.11.0) with config: model='m'") + record(
    ENGINE, "init engine (profile, create kv cache, warmup model) took 9 s"
)
